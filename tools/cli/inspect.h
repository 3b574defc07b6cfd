/* The views that `ophost inspect` prints. */
#ifndef OPHOST_CLI_INSPECT_H
#define OPHOST_CLI_INSPECT_H

#include <jansson.h>

#include <ophost/host.h>

#include "common/problem.h"

enum { TYPE_TEXT_CAPACITY = 2048 };

void print_plugin(oph_host *host, const oph_library_info *plugin);
json_t *plugin_to_json(oph_host *host, const oph_library_info *plugin); /* NULL if out of memory */

void print_model(const oph_graph_info *graph);
void print_model_dot(const oph_graph_info *graph);
json_t *model_to_json(const oph_graph_info *graph, json_t *steps); /* likewise; it takes `steps` */

/* The plan with `device`, which may be NULL, as the default; or NULL, with the reason. */
json_t *steps_to_json(oph_graph *graph, const char *device, problem *why);
bool steps_leave_cpu(const json_t *steps);
void print_steps(const json_t *steps);

/* Appends `item`, which it takes. If either is NULL or memory runs out, the list becomes NULL. */
void list_append(json_t **list, json_t *item);

#endif
