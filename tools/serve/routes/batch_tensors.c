/* Joins and cuts the tensors of a batch. */
#include "batch_tensors.h"

#include <stdlib.h>
#include <string.h>

#include "serve/protocol/datatypes.h"

static bool bytes_equal(const void *one, const void *other, int64_t length) {
    return !length || memcmp(one, other, (size_t)length) == 0;
}

static bool elements_equal(const oph_tensor *one, const oph_tensor *other) {
    if (one->dtype != OPH_STRING) return bytes_equal(one->data, other->data, oph_bytes(one));
    for (int64_t i = 0, count = oph_count(one); i < count; i++) {
        oph_string ours = oph_strings(one)[i], theirs = oph_strings(other)[i];
        if (ours.length != theirs.length || !bytes_equal(ours.data, theirs.data, ours.length))
            return false;
    }
    return true;
}

bool batch_can_join(const inference_job *one, const inference_job *other) {
    if (one->request.input_count != other->request.input_count) return false;
    for (int64_t i = 0; i < one->request.input_count; i++) {
        const oph_tensor *ours = one->request.inputs[i];
        const oph_tensor *theirs = job_find_input(other, one->request.input_names[i]);
        if (!theirs || ours->dtype != theirs->dtype || ours->rank != theirs->rank) return false;
        bool is_joined = job_has_batch_axis(one, i);
        for (int32_t axis = is_joined; axis < ours->rank; axis++)
            if (ours->shape[axis] != theirs->shape[axis]) return false;
        if (!is_joined && !elements_equal(ours, theirs)) return false;
    }
    return true;
}

static tensor_rows *resize(const oph_tensor *tensor, int64_t rows, tensor_rows *out_rows) {
    out_rows->view = *tensor;
    out_rows->view.shape = memcpy(out_rows->shape, tensor->shape, tensor->rank * sizeof(int64_t));
    out_rows->shape[0] = rows;
    return out_rows;
}

static void concatenate(const inference_job *const *jobs, int64_t count, const char *name,
                        char *to) {
    for (int64_t i = 0; i < count; i++) {
        const oph_tensor *part = job_find_input(jobs[i], name);
        if (oph_bytes(part)) to = mempcpy(to, part->data, (size_t)oph_bytes(part));
    }
}

/* The bytes of strings are copied too, since a request may be gone before the run ends. */
static oph_value *join_input(const inference_job *const *jobs, int64_t count, int64_t rows,
                             int64_t input, joined_inputs *inputs) {
    const char *name = jobs[0]->request.input_names[input];
    oph_host *host = repository_host(jobs[0]->exchange->repository);
    oph_tensor *whole = &resize(jobs[0]->request.inputs[input], rows, &(tensor_rows){0})->view;
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++) bytes += tensor_memory(job_find_input(jobs[i], name));
    if (whole->dtype == OPH_STRING) bytes *= 2;
    if (!budget_take(inputs->budget, bytes, &jobs[0]->exchange->why)) return NULL;
    inputs->bytes += bytes;

    oph_value *value = NULL;
    if (whole->dtype != OPH_STRING) {
        oph_error_release(oph_value_create(host, whole->dtype, whole->rank, whole->shape, &value));
        if (value) concatenate(jobs, count, name, oph_value_tensor(value)->data);
    } else if ((whole->data = malloc(bytes + 1))) {
        concatenate(jobs, count, name, whole->data);
        oph_error_release(oph_value_copy(host, whole, NULL, &value));
        free(whole->data);
    }
    return value;
}

bool batch_join(const inference_job *const *jobs, int64_t count, int64_t rows,
                joined_inputs *out_inputs) {
    input_list given = job_inputs(jobs[0]);
    *out_inputs = (joined_inputs){
        .list = {given.names, calloc((size_t)given.count, sizeof(oph_tensor *)), 0},
        .values = calloc((size_t)given.count, sizeof(oph_value *)),
        .budget = jobs[0]->exchange->account.budget,
    };
    if (!out_inputs->list.tensors || !out_inputs->values) return false;
    for (int64_t i = 0; i < given.count; i++) {
        oph_value **value = &out_inputs->values[i];
        if (job_has_batch_axis(jobs[0], i) &&
            !(*value = join_input(jobs, count, rows, i, out_inputs)))
            return false;
        out_inputs->list.tensors[out_inputs->list.count++] =
            *value ? oph_value_tensor(*value) : given.tensors[i];
    }
    return true;
}

void batch_release_inputs(joined_inputs *inputs) {
    for (int64_t i = 0; i < inputs->list.count; i++) oph_value_release(inputs->values[i]);
    free(inputs->values);
    free(inputs->list.tensors);
    if (inputs->bytes) budget_give(inputs->budget, inputs->bytes);
}

const oph_tensor *batch_slice(const oph_tensor *tensor, int64_t first, int64_t count,
                              tensor_rows *out_rows) {
    if (tensor->dtype == OPH_HANDLE) return tensor;
    oph_tensor *view = &resize(tensor, count, out_rows)->view;
    if (oph_bytes(tensor))
        view->data = (char *)tensor->data + first * (oph_bytes(tensor) / tensor->shape[0]);
    return view;
}
