/* Writes the body of an inference response, in the forms that request.h describes. */
#ifndef OPHOST_SERVE_RESPONSE_H
#define OPHOST_SERVE_RESPONSE_H

#include <stdbool.h>
#include <stdio.h>

#include <ophost/tensor.h>

typedef struct response_output {
    const char *name;
    bool is_binary;
    const oph_tensor *tensor; /* never a handle */
} response_output;

typedef struct inference_response {
    const char *model;
    const char *version;
    const char *id; /* or NULL */
    response_output *outputs;
    int64_t output_count;
} inference_response;

/* Returns the length of the JSON if any output is binary, and otherwise zero. The caller checks
 * ferror. */
long response_write(FILE *stream, const inference_response *response);

#endif
