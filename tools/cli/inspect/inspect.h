/* The views that `ophost inspect` prints. */
#ifndef OPHOST_CLI_INSPECT_H
#define OPHOST_CLI_INSPECT_H

#include <ophost/host.h>

#include "common/json_print.h"
#include "common/problem.h"

enum { TYPE_TEXT_CAPACITY = 2048 };

void print_plugin(oph_host *host, const oph_library_info *plugin);
void print_plugin_json(oph_host *host, const oph_library_info *plugin);

/* A model's plan: where each node runs, and the copies between devices. */
typedef struct step_listing {
    char *text; /* as lines, or as a member of the model's JSON */
    bool leaves_cpu;
} step_listing;

/* `device`, which may be NULL, is the default one. The caller frees the text, which is NULL on
 * failure. */
bool list_steps(oph_graph *graph, const char *device, bool as_json, step_listing *out_steps,
                problem *why);

void print_model(const oph_graph_info *graph);
void print_model_dot(const oph_graph_info *graph);
void print_model_json(const oph_graph_info *graph, const step_listing *steps);

#endif
