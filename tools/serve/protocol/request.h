/* Reads the bodies of requests. It knows of no model: the host checks tensors against theirs.
 *
 * An inference request is a JSON object. With the binary tensor extension, the bytes of each input
 * that has a "binary_data_size" follow it in order, little-endian and row-major. A string there is
 * a 32-bit length and that many bytes. */
#ifndef OPHOST_SERVE_REQUEST_H
#define OPHOST_SERVE_REQUEST_H

#include "common/json.h"
#include "serve/base/budget.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

typedef struct request_body {
    char *data; /* written to while it is read, and left as it was */
    size_t length;
    const char *json_length; /* the value of JSON_LENGTH_HEADER, or NULL */
    int64_t depth_limit;
    budget_account *account; /* pays for what is parsed */
} request_body;

typedef struct requested_output {
    const char *name;
    bool is_binary;
} requested_output;

enum { SEQUENCE_ID_LIMIT = 256 }; /* in bytes */

typedef struct sequence_request {
    const char *id; /* its text or its digits; NULL if the request is in no sequence */
    bool has_text_id;
    bool starts;
    bool ends;
} sequence_request;

typedef struct inference_request {
    const char *id; /* or NULL */
    sequence_request sequence;
    const char **input_names;
    const oph_tensor **inputs;
    int64_t input_count;
    requested_output *outputs;
    int64_t output_count; /* zero asks for all */
    bool binary_by_default;

    json_value *json;        /* holds the names */
    struct held_input *held; /* holds the tensors */
    budget_account *account;
    size_t charged_bytes;
    size_t small_bytes; /* of the tensors that are no large block */
} inference_request;

/* The caller releases `out_request`, whatever the outcome. It does not read the body afterwards.
 * Both readers may wait for room in the budget. */
bool request_parse(oph_host *host, const request_body *body, inference_request *out_request,
                   problem *why);
void request_release(inference_request *request);

/* Reads a body that is one JSON object, which borrows from it and which the caller releases. An
 * empty body counts as {}. */
json_value *request_parse_object(const request_body *body, problem *why);

/* Leaves `flag` as it is if `object` is NULL or has no such key. */
bool request_read_flag(const json_value *object, const char *key, bool *flag, problem *why);

#endif
