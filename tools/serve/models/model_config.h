/* A model's serve.json, which takes a few members of Triton's model configuration. */
#ifndef OPHOST_SERVE_MODEL_CONFIG_H
#define OPHOST_SERVE_MODEL_CONFIG_H

#include <stdio.h>

#include "common/problem.h"

#define CONFIG_FILE "serve.json"

/* An input that a sequence feeds with an output of its last request. Both index the graph's. */
typedef struct state_pair {
    int64_t input;
    int64_t output;
} state_pair;

typedef struct model_config {
    int64_t max_batch_size; /* zero if the model has no batch axis */
    bool has_dynamic_batching;
    int64_t queue_delay_microseconds;
    bool has_sequence_batching; /* sequences work without it too */
    int64_t idle_microseconds;
    state_pair *states;
    int64_t state_count;
} model_config;

/* Reads the file in `folder`, if there is one, and checks it against a version's graph. The caller
 * releases `out_config`, whatever the outcome. */
bool model_config_read(const char *folder, const oph_graph_info *graph, model_config *out_config,
                       problem *why);
void model_config_release(model_config *config);

/* Writes the members as JSON, each after a comma. */
void model_config_write(FILE *stream, const model_config *config, const oph_graph_info *graph);

/* The index of the input or output of that name, or -1. */
int64_t find_value(const oph_value_info *const *values, int64_t count, const char *name);

#endif
