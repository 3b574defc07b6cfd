/* Reads the bodies of requests. */
#include "request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/json_read.h"
#include "datatypes.h"
#include "serve/base/blocks.h"

/* Of inputs or outputs. It bounds what is allocated before their entries are checked. */
enum { TENSOR_LIMIT = 4096 };

/* Of JSON values, not counting the elements of tensors: enough for that many of the greatest rank.
 */
enum { VALUE_LIMIT = 48 * TENSOR_LIMIT };

/* What the host keeps beside the elements of a value, at most. */
enum { VALUE_BYTES = 512 };

struct held_input {
    oph_value *value;
    oph_tensor view; /* the value's elements, in the request's shape */
    int64_t shape[OPH_MAX_RANK];
};

/* What is left to read of some binary data. */
typedef struct bytes {
    const char *data;
    int64_t length;
} bytes;

static bytes take(bytes *from, int64_t length) {
    bytes taken = {from->data, length};
    *from = (bytes){from->data + length, from->length - length};
    return taken;
}

/* ---- JSON ---- */

static bool charge_tree(void *account, size_t size, problem *why) {
    return account_wait_for(account, size, why);
}

/* The parser copies a token that has escapes or no end, and that may be the whole text. */
json_value *request_parse_object(const request_body *body, problem *why) {
    const json_limits limits = {body->depth_limit, VALUE_LIMIT, "data", charge_tree, body->account};
    if (!account_wait_for(body->account, body->length, why)) return NULL;
    json_value *json = body->length ? json_parse_in_place(body->data, body->length, &limits, why)
                                    : json_parse("{}", 2, why);
    account_give(body->account, body->length);
    if (json_is(json, JSON_OBJECT)) return json;
    if (json)
        problem_set(why, "the body must be a JSON object");
    else if (!body->account->refusal)
        problem_prefix(why, "malformed JSON at ");
    json_release(json);
    return NULL;
}

/* Some clients write null for what they leave out. */
static const json_value *optional(const json_value *object, const char *key) {
    const json_value *json = json_member(object, key);
    return json_is(json, JSON_NULL) ? NULL : json;
}

bool request_read_flag(const json_value *object, const char *key, bool *flag, problem *why) {
    const json_value *json = optional(object, key);
    return !json || json_get_bool(json, flag) ||
           problem_set(why, "\"%s\" must be true or false", key);
}

static bool read_text(const json_value *object, const char *key, const char **out_text,
                      problem *why) {
    const json_value *json = json_member(object, key);
    *out_text = json_text(json);
    if (*out_text && strlen(*out_text) == json->length) return true;
    return problem_set(why, "\"%s\" must be a string%s", key, *out_text ? " with no \\u0000" : "");
}

/* Hints such as "priority" are ignored, but not the extensions that would change the answer. */
static bool read_parameters(const json_value *object, const json_value **out_parameters,
                            problem *why) {
    static const char *const refused[] = {"shared_memory_region", "classification"};
    const json_value *parameters = *out_parameters = optional(object, "parameters");
    if (parameters && !json_is(parameters, JSON_OBJECT))
        return problem_set(why, "\"parameters\" must be an object");
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (json_member(parameters, refused[i]))
            return problem_set(why, "the parameter \"%s\" is not supported", refused[i]);
    return true;
}

/* ---- Tensors ---- */

/* Afterwards the tensor's size in bytes cannot overflow, in whatever order it is multiplied out. */
static bool read_shape(const json_value *json, struct held_input *input, problem *why) {
    if (!json_is(json, JSON_LIST) || json_count(json) > OPH_MAX_RANK)
        return problem_set(why, "\"shape\" must be a list of at most %d sizes", OPH_MAX_RANK);
    input->view.rank = (int32_t)json_count(json);
    input->view.shape = input->shape;
    int64_t bound = oph_dtype_size(input->view.dtype);
    for (int32_t axis = 0; axis < input->view.rank; axis++) {
        int64_t size = 0;
        if (!json_get_integer(json_item(json, (size_t)axis), &size) || size < 0)
            return problem_set(why, "the sizes in \"shape\" must be whole numbers from 0 up");
        input->shape[axis] = size;
        if (size && __builtin_mul_overflow(bound, size, &bound))
            return problem_set(why, "\"shape\" is too large");
    }
    return true;
}

/* The elements are either in one flat list, or nested as the shape is. */
static bool read_json_data(oph_host *host, const json_value *data, struct held_input *input,
                           problem *why) {
    const oph_tensor *wanted = &input->view;
    if (!tensor_from_json_rounded(host, data, wanted->dtype, &input->value, why))
        return problem_prefix(why, "\"data\": ");
    const oph_tensor *given = oph_value_tensor(input->value);
    bool nests_alike = given->rank <= wanted->rank;
    for (int32_t axis = 0; nests_alike && axis < given->rank; axis++)
        nests_alike = given->shape[axis] == wanted->shape[axis];
    if (oph_count(given) == oph_count(wanted) && (given->rank == 1 || nests_alike)) return true;
    char texts[2][256];
    oph_tensor_format(wanted, texts[0], sizeof texts[0]);
    oph_tensor_format(given, texts[1], sizeof texts[1]);
    return problem_set(why, "\"shape\" says %s, but \"data\" holds %s", texts[0], texts[1]);
}

static bool split_strings(bytes data, oph_string *strings, int64_t count, problem *why) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t length = UINT32_MAX;
        if (data.length >= (int64_t)sizeof length)
            memcpy(&length, take(&data, sizeof length).data, sizeof length);
        if (length > data.length)
            return problem_set(why, "string %" PRId64 " runs past the end of its binary data", i);
        strings[i] = (oph_string){take(&data, length).data, length};
    }
    return !data.length ||
           problem_set(why, "%" PRId64 " bytes follow the last of its strings", data.length);
}

static bool read_binary_strings(oph_host *host, bytes data, struct held_input *input,
                                problem *why) {
    oph_tensor strings = input->view;
    int64_t count = oph_count(&strings);
    if (count > data.length / (int64_t)sizeof(uint32_t))
        return problem_set(why, "%" PRId64 " bytes cannot hold %" PRId64 " strings", data.length,
                           count);
    if (!(strings.data = calloc((size_t)count + 1, sizeof(oph_string))))
        return problem_set(why, "out of memory");
    bool read = split_strings(data, strings.data, count, why) &&
                succeeded(oph_value_copy(host, &strings, NULL, &input->value), why);
    free(strings.data);
    return read;
}

/* They are copied, because their place in the body is not aligned. */
static bool read_binary_numbers(oph_host *host, bytes data, struct held_input *input,
                                problem *why) {
    const oph_tensor *view = &input->view;
    if (data.length != oph_bytes(view))
        return problem_set(
            why, "its shape needs %" PRId64 " bytes, but \"binary_data_size\" is %" PRId64,
            oph_bytes(view), data.length);
    for (int64_t i = 0; view->dtype == OPH_BOOL && i < data.length; i++)
        if (data.data[i] & ~1) return problem_set(why, "byte %" PRId64 " is neither 0 nor 1", i);
    if (!succeeded(oph_value_create(host, view->dtype, view->rank, view->shape, &input->value),
                   why))
        return false;
    if (data.length) memcpy(oph_value_tensor(input->value)->data, data.data, (size_t)data.length);
    return true;
}

static bool read_binary_data(oph_host *host, const json_value *size, bytes *binary,
                             struct held_input *input, problem *why) {
    int64_t length = 0;
    if (!json_get_integer(size, &length) || length < 0)
        return problem_set(why, "\"binary_data_size\" must be a whole number from 0 up");
    if (length > binary->length)
        return problem_set(why,
                           "\"binary_data_size\" is %" PRId64 ", but the body has only %" PRId64
                           " bytes left",
                           length, binary->length);
    bytes data = take(binary, length);
    return input->view.dtype == OPH_STRING ? read_binary_strings(host, data, input, why)
                                           : read_binary_numbers(host, data, input, why);
}

/* The most that reading an input takes, whatever its shape claims. A string is held twice while it
 * is read, and its characters once more by the JSON parser. */
static size_t input_bytes(const oph_tensor *view, const json_value *data, const json_value *size,
                          const bytes *binary) {
    int64_t length = data ? (int64_t)data->length : 0;
    if (!data && (!json_get_integer(size, &length) || length < 0 || length > binary->length))
        return 0;
    int64_t count = data ? json_count_elements(data) : length / (int64_t)sizeof(uint32_t);
    if (!data && count > oph_count(view)) count = oph_count(view);
    if (view->dtype == OPH_STRING)
        return (size_t)(count * (2 * (int64_t)sizeof(oph_string) + 1) + length * (data ? 3 : 1));
    return (size_t)(data ? count * oph_dtype_size(view->dtype) : length);
}

static bool read_tensor(oph_host *host, const json_value *json, bytes *binary,
                        inference_request *request, problem *why) {
    struct held_input *input = &request->held[request->input_count - 1];
    const char *datatype = NULL;
    const json_value *parameters = NULL;
    if (!read_text(json, "datatype", &datatype, why)) return false;
    if (!(input->view.dtype = datatype_from_name(datatype)))
        return problem_set(why, "\"%.64s\" is not a datatype such as FP32, INT64 or BYTES",
                           datatype);
    if (!read_shape(json_member(json, "shape"), input, why) ||
        !read_parameters(json, &parameters, why))
        return false;
    const json_value *data = optional(json, "data");
    const json_value *size = optional(parameters, "binary_data_size");
    if (!data == !size)
        return problem_set(why, "it needs one of \"data\" and \"binary_data_size\", but has %s",
                           data ? "both" : "neither");
    size_t needed = input_bytes(&input->view, data, size, binary);
    if (!account_wait_for(request->account, needed, why)) return false;
    if (needed < LARGE_BLOCK_BYTES) request->small_bytes += needed + VALUE_BYTES;
    bool read = data ? read_json_data(host, data, input, why)
                     : read_binary_data(host, size, binary, input, why);
    if (read) input->view.data = oph_value_tensor(input->value)->data;
    return read;
}

/* ---- Inference requests ---- */

static bool read_inputs(oph_host *host, bytes binary, inference_request *request, problem *why) {
    const json_value *list = json_member(request->json, "inputs");
    if (!json_is(list, JSON_LIST)) return problem_set(why, "the request needs a list \"inputs\"");
    size_t count = json_count(list);
    if (count > TENSOR_LIMIT) return problem_set(why, "there are over %d inputs", TENSOR_LIMIT);
    if (!account_wait_for(request->account, count * (sizeof *request->held + VALUE_BYTES), why))
        return false;
    request->input_names = malloc((count + 1) * sizeof *request->input_names);
    request->inputs = malloc((count + 1) * sizeof *request->inputs);
    request->held = malloc((count + 1) * sizeof *request->held);
    if (!request->input_names || !request->inputs || !request->held)
        return problem_set(why, "out of memory");
    JSON_FOR_EACH (json, list) {
        int64_t i = request->input_count++;
        request->held[i].value = NULL;
        request->held[i].view = (oph_tensor){0};
        request->inputs[i] = &request->held[i].view;
        if (!read_text(json, "name", &request->input_names[i], why))
            return problem_prefix(why, "input %" PRId64 ": ", i);
        if (!read_tensor(host, json, &binary, request, why))
            return problem_prefix(why, "input \"%.256s\": ", request->input_names[i]);
    }
    return !binary.length ||
           problem_set(why, "the last %" PRId64 " bytes belong to no input", binary.length);
}

static bool read_outputs(inference_request *request, problem *why) {
    const json_value *list = optional(request->json, "outputs");
    if (list && !json_is(list, JSON_LIST)) return problem_set(why, "\"outputs\" must be a list");
    size_t count = json_count(list);
    if (count > TENSOR_LIMIT) return problem_set(why, "there are over %d outputs", TENSOR_LIMIT);
    if (count && !(request->outputs = calloc(count, sizeof *request->outputs)))
        return problem_set(why, "out of memory");
    JSON_FOR_EACH (json, list) {
        const json_value *parameters = NULL;
        requested_output *output = &request->outputs[request->output_count++];
        output->is_binary = request->binary_by_default;
        if (!read_text(json, "name", &output->name, why) ||
            !read_parameters(json, &parameters, why) ||
            !request_read_flag(parameters, "binary_data", &output->is_binary, why))
            return problem_prefix(why, "output %" PRId64 ": ", request->output_count - 1);
    }
    return true;
}

static bool is_sequence_id(const json_value *id) {
    if (json_is(id, JSON_STRING))
        return id->length <= SEQUENCE_ID_LIMIT && strlen(id->text) == id->length;
    if (!json_is(id, JSON_NUMBER) || strspn(id->text, "0123456789") != id->length) return false;
    errno = 0;
    return strtoull(id->text, NULL, 10) < UINT64_MAX || errno != ERANGE;
}

/* As in Triton, an id of 0 or "" is none. */
static bool read_sequence(const json_value *parameters, sequence_request *sequence, problem *why) {
    const json_value *id = optional(parameters, "sequence_id");
    if (id && !is_sequence_id(id))
        return problem_set(why,
                           "\"sequence_id\" must be a whole number from 0 to 2^64 - 1, or a string "
                           "of at most %d bytes with no \\u0000",
                           SEQUENCE_ID_LIMIT);
    sequence->has_text_id = json_is(id, JSON_STRING);
    if (id && strcmp(id->text, sequence->has_text_id ? "" : "0") != 0) sequence->id = id->text;
    return request_read_flag(parameters, "sequence_start", &sequence->starts, why) &&
           request_read_flag(parameters, "sequence_end", &sequence->ends, why) &&
           (sequence->id || !(sequence->starts || sequence->ends) ||
            problem_set(why, "\"sequence_start\" and \"sequence_end\" need a \"sequence_id\" that "
                             "is not 0 or \"\""));
}

static bool find_json_length(const request_body *body, size_t *out_length, problem *why) {
    const char *text = body->json_length;
    *out_length = text ? strtoull(text, NULL, 10) : body->length;
    if (!text || (!text[strspn(text, "0123456789")] && *out_length && *out_length <= body->length))
        return true;
    return problem_set(why, JSON_LENGTH_HEADER " must be from 1 to the body's %zu, not \"%.32s\"",
                       body->length, text);
}

static bool read_request(oph_host *host, const request_body *body, inference_request *out_request,
                         problem *why) {
    request_body head = *body;
    if (!find_json_length(body, &head.length, why)) return false;
    const json_value *json = out_request->json = request_parse_object(&head, why);
    const bytes binary = {body->data + head.length, (int64_t)(body->length - head.length)};
    const json_value *parameters = NULL;
    return json && (!optional(json, "id") || read_text(json, "id", &out_request->id, why)) &&
           read_parameters(json, &parameters, why) &&
           request_read_flag(parameters, "binary_data_output", &out_request->binary_by_default,
                             why) &&
           read_sequence(parameters, &out_request->sequence, why) &&
           read_inputs(host, binary, out_request, why) && read_outputs(out_request, why);
}

bool request_parse(oph_host *host, const request_body *body, inference_request *out_request,
                   problem *why) {
    *out_request = (inference_request){.account = body->account};
    size_t used = body->account->used;
    bool read = read_request(host, body, out_request, why);
    out_request->charged_bytes = body->account->used - used;
    return read;
}

void request_release(inference_request *request) {
    for (int64_t i = 0; i < request->input_count; i++) oph_value_release(request->held[i].value);
    free(request->input_names);
    free(request->inputs);
    free(request->held);
    free(request->outputs);
    json_release(request->json);
    blocks_trim(request->small_bytes);
    if (request->charged_bytes) account_give(request->account, request->charged_bytes);
    *request = (inference_request){0};
}
