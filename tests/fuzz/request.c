/* Fuzzes the server's reader of requests. A first line of digits is the length of the JSON. What is
 * read is also written as a response, which touches every element and must be JSON. */
#include <stdlib.h>
#include <string.h>

#include "serve/protocol/request.h"
#include "serve/protocol/response.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small enough that some requests are refused. */
enum { BUDGET_BYTES = 1 << 20 };

static void echo(const inference_request *request, int64_t input) {
    response_output output = {request->input_names[input], request->binary_by_default,
                              request->inputs[input]};
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    long json_length =
        response_write(stream, &(inference_response){"m", "1", request->id, &output, 1});
    if (fclose(stream) != 0) abort();
    problem why;
    memory_budget ample;
    budget_init(&ample, SIZE_MAX / 2, 0);
    const request_body body = {text, json_length ? (size_t)json_length : length, NULL, 4,
                               &(budget_account){.budget = &ample}};
    json_value *json = request_parse_object(&body, &why);
    if (!json) abort();
    json_release(json);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = memcpy(malloc(size), data, size);
    memory_budget budget;
    budget_init(&budget, BUDGET_BYTES, 0);
    budget_account account = {.budget = &budget};
    request_body body = {text, size, NULL, 64, &account};
    char header[32] = "";
    const uint8_t *end =
        size ? memchr(data, '\n', size < sizeof header ? size : sizeof header) : NULL;
    if (end && *data != '{') {
        size_t length = (size_t)(end - data);
        body = (request_body){text + length + 1, size - length - 1, memcpy(header, data, length),
                              64, &account};
    }
    oph_host *host = NULL;
    problem why = {""};
    if (!succeeded(oph_host_create(NULL, &host), &why)) abort();
    inference_request request;
    bool read = request_parse(host, &body, &request, &why);
    if (!read && !*why.text) abort();
    for (int64_t i = 0; read && i < request.input_count; i++) echo(&request, i);
    request_release(&request);
    oph_host_release(host);
    if (account.used || budget.used) abort();
    if (memcmp(text, data, size) != 0) abort();
    free(text);
    return 0;
}
