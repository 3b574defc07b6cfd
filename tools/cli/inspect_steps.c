/* The view of a model's plan: where each node runs, and the copies between devices. */
#include <string.h>

#include "common/json_write.h"
#include "inspect.h"

static void add_step(void *steps, const oph_step_info *step) {
    list_append(steps,
                json_pack("{so so so sI so so}", "node", json_from_text(step->node), "domain",
                          json_from_text(step->domain), "op", json_from_text(step->op), "depth",
                          (json_int_t)step->depth, "device", json_from_text(step->device),
                          "source_device", json_from_text(step->source_device)));
}

json_t *steps_to_json(oph_graph *graph, const char *device, problem *why) {
    json_t *steps = json_array();
    if (!succeeded(oph_graph_list_steps(graph, device, add_step, &steps), why)) {
        json_decref(steps);
        return NULL;
    }
    if (!steps) problem_set(why, "out of memory");
    return steps;
}

static const char *text_of(const json_t *step, const char *member) {
    return json_string_value(json_object_get(step, member));
}

bool steps_leave_cpu(const json_t *steps) {
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (strcmp(text_of(json_array_get(steps, i), "device"), "cpu") != 0) return true;
    return false;
}

void print_steps(const json_t *steps) {
    puts("\nsteps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const char *domain = text_of(step, "domain"), *source = text_of(step, "source_device");
        printf("%*s", 2 + 2 * (int)json_integer_value(json_object_get(step, "depth")), "");
        if (source) {
            printf("copy %s from %s to %s\n", text_of(step, "node"), source,
                   text_of(step, "device"));
        } else {
            printf("%s: %s%s%s on %s\n", text_of(step, "node"), domain, *domain ? "." : "",
                   text_of(step, "op"), text_of(step, "device"));
        }
    }
}
