/* Making an oph_call from a request, and a reply from what the callback did. */
#include "worker/program/callbacks.h"

#include "op/library.h"
#include "worker/program/crash.h"

/* What the token of a state points to. In the host's process a node's attributes last as long as
 * its state, which may therefore point into them. */
struct state {
    struct arena arena;
    void *pointer; /* the plugin's */
    const oph_attribute **attributes;
    int64_t attribute_count;
};

/* What the token of a prepared input points to. */
struct prepared_input {
    oph_value *value;
    void *blob;
};

struct node {
    const oph_op *op; /* NULL for one of the host's process */
    const oph_kernel *kernel;
    struct state *state;
};

static void need(oph_error *error) {
    if (error) crash_with_cause("it ran out of memory");
}

static void *allocate(const struct job *job, size_t bytes) {
    void *memory = host_allocate(job->host, bytes);
    if (!memory) crash_with_cause("it ran out of memory");
    return memory;
}

static struct node get_node(struct job *job) {
    struct message *message = &job->message;
    oph_call *call = &job->call;
    struct node node = {0};
    oph_library *library = object_of(get_number(message));
    int64_t index = get_number(message);
    if (library) job->tally = &library->allocated;
    if (library) node.op = &CONTAINER_OF(library->info.ops[index], struct op, info)->descriptor;
    library = object_of(get_number(message));
    index = get_number(message);
    if (library) job->tally = &library->allocated;
    if (library) node.kernel = library->info.kernels[index];
    call->user_data = node.kernel && node.kernel->user_data ? node.kernel->user_data
                      : node.op                             ? node.op->user_data
                                                            : NULL;
    call->input_count = get_number(message);
    call->output_count = get_number(message);
    call->thread_count = get_number(message);
    node.state = object_of(get_number(message));
    if (node.state) {
        call->attributes = node.state->attributes;
        call->attribute_count = node.state->attribute_count;
    } else {
        call->attributes = get_attributes(message, &call->attribute_count);
    }
    job->inputs = message_allocate(message, call->input_count, sizeof *job->inputs);
    job->outputs = message_allocate(message, call->output_count, sizeof *job->outputs);
    job_check(job);
    if (!node.op && !node.kernel) crash_with_cause("a request names no op");
    return node;
}

/* For the callbacks that only an op has. */
static struct node get_op_node(struct job *job) {
    struct node node = get_node(job);
    if (!node.op) crash_with_cause("a request names no op");
    return node;
}

/* ---- Shapes ---- */

void callbacks_get_type(struct job *job, struct argument_slot *slot) {
    struct message *message = &job->message;
    if (!(slot->is_present = get_number(message))) return;
    oph_dtype dtype = (oph_dtype)get_number(message);
    get_shape(message, &slot->shape);
    slot->type = type_make(dtype, slot->shape.rank, slot->shape.dims);
    slot->type.resource_type = get_string(message);
}

void callbacks_infer(struct job *job) {
    struct node node = get_op_node(job);
    bool defines = get_number(&job->message);
    job->call.values_wanted = get_number(&job->message);
    for (int64_t i = 0; i < job->call.input_count; i++) callbacks_get_type(job, &job->inputs[i]);
    for (int64_t i = 0; i < job->call.output_count; i++) callbacks_get_type(job, &job->outputs[i]);
    job_check(job);
    const char *text = NULL;
    oph_code code = defines ? node.op->define(&job->call, &text) : node.op->infer(&job->call);
    put_string(job_reply(job, code), code == OPH_OK ? text : NULL);
}

/* ---- State and prepared inputs ---- */

static void free_state(struct state *state) {
    arena_free(&state->arena);
    host_free(state);
}

void callbacks_create(struct job *job) {
    struct node node = get_op_node(job);
    oph_call *call = &job->call;
    struct state *state = allocate(job, sizeof *state);
    state->arena.host = job->host;
    state->attribute_count = call->attribute_count;
    oph_attribute **copies = ARENA_NEW(&state->arena, oph_attribute *, call->attribute_count);
    if (!copies) crash_with_cause("it ran out of memory");
    for (int64_t i = 0; i < call->attribute_count; i++)
        if (call->attributes[i])
            need(attribute_copy(&state->arena, call->attributes[i], &copies[i]));
    call->attributes = state->attributes = (const oph_attribute **)copies;

    oph_code code = node.op->create(call, &state->pointer);
    if (code == OPH_OK && job->was_refused && node.op->destroy)
        node.op->destroy(call, state->pointer);
    put_number(job_reply(job, code), token_of(state));
    if (code != OPH_OK || job->was_refused) free_state(state);
}

void callbacks_destroy(struct job *job) {
    struct node node = get_op_node(job);
    if (node.op->destroy) node.op->destroy(&job->call, node.state->pointer);
    free_state(node.state);
    job_reply(job, OPH_OK);
}

static void free_prepared(struct prepared_input *prepared) {
    host_free(prepared->blob);
    oph_value_release(prepared->value);
    host_free(prepared);
}

void callbacks_prepare(struct job *job) {
    struct node node = get_op_node(job);
    int64_t input = get_number(&job->message);
    const oph_tensor *value = get_tensor(&job->message);
    job_check(job);
    struct prepared_input *prepared = allocate(job, sizeof *prepared);
    oph_error *error = value_copy(job->host, value, &prepared->value);
    oph_error_release(error);
    job->was_refused = error != NULL;
    job->blob = &prepared->blob;
    job->call.state = node.state ? node.state->pointer : NULL;
    oph_code code = error ? OPH_OK : node.op->prepare(&job->call, input, &prepared->value->tensor);
    put_number(job_reply(job, code), token_of(prepared));
    if (code != OPH_OK || job->was_refused) free_prepared(prepared);
}

void callbacks_free_prepared(struct job *job) {
    struct prepared_input *prepared = object_of(get_number(&job->message));
    job_check(job);
    free_prepared(prepared);
    job_reply(job, OPH_OK);
}

/* ---- Kernels ---- */

const oph_tensor *callbacks_view_handle(struct argument_slot *slot, int64_t handle) {
    slot->handle = handle;
    slot->tensor =
        (oph_tensor){.data = &slot->handle, .device_type = OPH_DEVICE_CPU, .dtype = OPH_HANDLE};
    return &slot->tensor;
}

static oph_tensor *get_without_data(struct message *message, struct argument_slot *slot) {
    oph_dtype dtype = (oph_dtype)get_number(message);
    get_shape(message, &slot->shape);
    slot->tensor = (oph_tensor){.device_type = OPH_DEVICE_CPU,
                                .rank = slot->shape.rank,
                                .dtype = dtype,
                                .shape = slot->shape.dims};
    return &slot->tensor;
}

static const oph_tensor *get_input(struct job *job, int64_t input, const void **out_blob) {
    struct message *message = &job->message;
    switch (get_number(message)) {
    case FORM_DATA: return get_tensor(message);
    case FORM_NO_DATA: return get_without_data(message, &job->inputs[input]);
    case FORM_HANDLE: return callbacks_view_handle(&job->inputs[input], get_number(message));
    case FORM_PREPARED: {
        const struct prepared_input *prepared = object_of(get_number(message));
        job_check(job);
        *out_blob = prepared->blob;
        return &prepared->value->tensor;
    }
    default: return NULL;
    }
}

const oph_tensor *callbacks_get_output(struct job *job, int64_t output) {
    struct message *message = &job->message;
    struct argument_slot *slot = &job->outputs[output];
    int64_t form = get_number(message);
    if (form == FORM_ABSENT) return NULL;
    oph_tensor *tensor = get_without_data(message, slot);
    slot->is_present = form == FORM_DATA;
    if (form == FORM_ALIAS) tensor->data = job->call.inputs[0]->data;
    if (form != FORM_DATA) return tensor;
    if (tensor->dtype == OPH_HANDLE) {
        tensor->data = &slot->handle;
    } else if (tensor->dtype != OPH_STRING) {
        tensor->data = get_room(message, (size_t)oph_bytes(tensor));
    } else if ((tensor->data = message_allocate(message, oph_count(tensor), sizeof(oph_string)))) {
        for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
            oph_strings(tensor)[i] = (oph_string){"", 0};
    }
    return tensor;
}

static void put_output(struct message *message, const struct argument_slot *slot) {
    const oph_tensor *tensor = &slot->tensor;
    if (tensor->dtype == OPH_HANDLE) put_number(message, handle_id(slot->handle));
    if (tensor->dtype != OPH_STRING) return;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        put_bytes(message, oph_strings(tensor)[i].data, oph_strings(tensor)[i].length);
}

void callbacks_compute(struct job *job) {
    struct node node = get_node(job);
    struct message *message = &job->message;
    oph_call *call = &job->call;
    const oph_tensor **inputs = message_allocate(message, call->input_count, sizeof(void *));
    const oph_tensor **outputs = message_allocate(message, call->output_count, sizeof(void *));
    const void **blobs = message_allocate(message, call->input_count, sizeof *blobs);
    job_check(job);
    call->inputs = inputs;
    call->outputs = outputs;
    call->prepared = blobs;
    call->state = node.state ? node.state->pointer : NULL;
    for (int64_t i = 0; i < call->input_count; i++) inputs[i] = get_input(job, i, &blobs[i]);
    for (int64_t i = 0; i < call->output_count; i++) {
        outputs[i] = callbacks_get_output(job, i);
        job->outputs[i].was_inferred = outputs[i] && outputs[i]->data;
    }
    job_check(job);

    oph_code code = (node.kernel ? node.kernel->compute : node.op->compute)(call);
    job_reply(job, code);
    for (int64_t i = 0; code == OPH_OK && !job->was_refused && i < call->output_count; i++)
        if (job->outputs[i].is_present) put_output(message, &job->outputs[i]);
}

/* ---- Resource types ---- */

static const oph_resource_type *get_resource(struct job *job, struct instance **out_instance) {
    struct message *message = &job->message;
    oph_library *library = object_of(get_number(message));
    int64_t index = get_number(message);
    *out_instance = object_of(get_number(message));
    job_check(job);
    const oph_resource_type *type = library->info.resource_types[index];
    job->call.user_data = type->user_data;
    job->tally = &library->allocated;
    return type;
}

void callbacks_save(struct job *job) {
    struct instance *instance = NULL;
    const oph_resource_type *type = get_resource(job, &instance);
    struct state_writer writer = {.budget.host = job->host};
    job->saving = &writer;
    oph_code code = type->save(&job->call, instance->pointer);
    job->saving = NULL;
    put_bytes(job_reply(job, code), writer.size ? writer.buffer.storage->data : "",
              code == OPH_OK ? (int64_t)writer.size : 0);
    state_writer_free(&writer);
}

void callbacks_restore(struct job *job) {
    struct instance *instance = NULL;
    const oph_resource_type *type = get_resource(job, &instance);
    int64_t version = get_number(&job->message);
    int64_t bytes = 0;
    const char *data = get_bytes(&job->message, &bytes);
    job_check(job);
    job_reply(job, type->restore(&job->call, instance->pointer, data, (uint64_t)bytes, version));
}

void callbacks_of_type(struct job *job) {
    struct instance *instance = NULL;
    const oph_resource_type *type = get_resource(job, &instance);
    char words[512] = "";
    uint64_t bytes = 0;
    if (job->kind == REQUEST_DESCRIBE && type->describe)
        type->describe(&job->call, instance->pointer, words, sizeof words);
    if (job->kind == REQUEST_MEASURE && type->bytes)
        bytes = type->bytes(&job->call, instance->pointer);
    if (job->kind == REQUEST_DESTROY_RESOURCE) {
        if (type->destroy) type->destroy(&job->call, instance->pointer);
        host_free(instance);
    }
    words[sizeof words - 1] = '\0';
    put_number(job_reply(job, OPH_OK), (int64_t)bytes);
    put_string(&job->message, words);
}
