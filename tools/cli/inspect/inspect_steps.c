/* The view of a model's plan: where each node runs, and the copies between devices. */
#include <stdlib.h>
#include <string.h>

#include "inspect.h"

typedef struct lister {
    json_printer out;
    bool as_json, leaves_cpu;
} lister;

static void print_step(FILE *stream, const oph_step_info *step) {
    (void)fprintf(stream, "%*s", 2 + 2 * (int)step->depth, "");
    if (step->source_device)
        (void)fprintf(stream, "copy %s from %s to %s\n", step->node, step->source_device,
                      step->device);
    else
        (void)fprintf(stream, "%s: %s%s%s on %s\n", step->node, step->domain,
                      *step->domain ? "." : "", step->op, step->device);
}

static void print_step_json(json_printer *out, const oph_step_info *step) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "node", step->node);
    json_print_text(out, "domain", step->domain);
    json_print_text(out, "op", step->op);
    json_print_integer(out, "depth", step->depth);
    json_print_text(out, "device", step->device);
    json_print_text(out, "source_device", step->source_device);
    json_print_close(out, '}');
}

static void add_step(void *user_data, const oph_step_info *step) {
    lister *self = user_data;
    self->leaves_cpu |= strcmp(step->device, "cpu") != 0;
    if (self->as_json)
        print_step_json(&self->out, step);
    else
        print_step(self->out.stream, step);
}

/* The steps are held back, since planning may fail and nothing must then have been printed. */
bool list_steps(oph_graph *graph, const char *device, bool as_json, step_listing *out_steps,
                problem *why) {
    *out_steps = (step_listing){0};
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return problem_set(why, "out of memory");
    lister self = {.out = {stream, .depth = 1, .has_items = true}, .as_json = as_json};
    if (as_json) json_print_open(&self.out, "steps", '[');
    bool listed = succeeded(oph_graph_list_steps(graph, device, add_step, &self), why);
    if (as_json) json_print_close(&self.out, ']');
    bool is_whole = !ferror(stream);
    if (fclose(stream) != 0 || !is_whole) listed = problem_set(why, "out of memory");
    if (listed)
        *out_steps = (step_listing){text, self.leaves_cpu};
    else
        free(text);
    return listed;
}
