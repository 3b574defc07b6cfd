/* Following a run, and reporting the values of its watch points. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/sized.h"
#include "session/inputs.h"
#include "session/session.h"
#include "watch/folder.h"
#include "watch/points.h"

struct watch {
    struct watcher watcher;
    struct arena arena;
    oph_watch_options options;
    struct points points;
    const oph_runner *runner;

    struct arena run; /* emptied after each run */
    struct folder folder;
};

static struct watch *watch_of(struct watcher *watcher) {
    return CONTAINER_OF(watcher, struct watch, watcher);
}

static oph_error *report(struct watch *watch, const struct point *point, const char *name,
                         const oph_tensor *tensor) {
    assert(tensor_is_on_host(tensor) && !point->info.tensor);
    oph_watch_point info = point->info;
    info.name = name;
    info.tensor = tensor;
    if (name != point->info.name) info.body = NULL;
    if (watch->options.visit) watch->options.visit(watch->options.user_data, &info);
    return watch->folder.path ? folder_save(&watch->folder, &info, point->order) : NULL;
}

/* ---- During a run ---- */

static oph_error *record(struct watch *watch, const struct label *label, const oph_tensor *tensor) {
    struct point *point = &watch->points.by_label[label->index];
    assert(label->index < watch->points.count && point->label == label);
    if (!watch->points.watched[label->index] || point->is_reported || tensor->dtype == OPH_HANDLE)
        return NULL;
    oph_value *copy = NULL;
    if (point->info.body || !tensor_is_on_host(tensor))
        TRY(oph_value_copy(watch->arena.host, tensor, NULL, &copy));
    if (copy && point->info.body) {
        NEED(arena_adopt(&watch->run, &copy->owner) &&
             LIST_APPEND(&watch->run, &point->steps, copy));
        return NULL;
    }
    point->is_reported = true;
    oph_error *error = report(watch, point, point->info.name, copy ? &copy->tensor : tensor);
    oph_value_release(copy);
    return error;
}

/* The value of a variable that no step computes; NULL for an input that has none. */
static const oph_tensor *given_value(const struct watch *watch, const struct frame *frame,
                                     const struct variable *variable) {
    if (variable->constant) return &variable->constant->tensor;
    bool is_model_input = !frame->depth && !variable->parameter;
    if (is_model_input && !watch->runner->bindings[variable->index].is_bound)
        return variable->fallback ? &variable->fallback->tensor : NULL;
    int32_t slot = frame->plan->first_slots[variable->index] - 1;
    return slot == NO_INDEX ? NULL : &frame->slots[slot].tensor;
}

static oph_error *enter(struct watcher *watcher, const struct frame *frame) {
    struct watch *watch = watch_of(watcher);
    /* From here on the folder's files are of two runs, and its index must not vouch for them. */
    if (!frame->depth && watch->folder.path) TRY(folder_write_index(&watch->folder, false));
    const label_list *labels = &frame->plan->block->labels;
    for (int64_t i = 0; i < labels->count; i++) {
        const struct label *label = labels->items[i];
        if (label->variable->producer || !watcher->watched[label->index]) continue;
        const oph_tensor *tensor = given_value(watch, frame, label->variable);
        if (tensor) TRY(record(watch, label, tensor));
    }
    return NULL;
}

static oph_error *follow(struct watcher *watcher, const struct step *step) {
    const struct operation *operation = step->planned->operation;
    if (operation->kind == OPERATION_COPY) return NULL;
    for (int64_t i = 0; i < operation->site.output_count; i++) {
        const struct slot *slot = step_output(step, i);
        const struct label *label = slot ? operation->outputs[i]->labels : NULL;
        for (; label; label = label->next_of_variable)
            TRY(record(watch_of(watcher), label, &slot->tensor));
    }
    return NULL;
}

/* ---- After a run ---- */

static bool can_stack(const struct point *point) {
    const oph_tensor *first = &point->steps.items[0]->tensor;
    for (int64_t i = 1; i < point->steps.count; i++) {
        const oph_tensor *step = &point->steps.items[i]->tensor;
        if (step->dtype != first->dtype || !shape_equal(step, first->rank, first->shape))
            return false;
    }
    return first->rank < OPH_MAX_RANK;
}

static oph_error *report_stack(struct watch *watch, const struct point *point) {
    const oph_tensor *first = &point->steps.items[0]->tensor;
    int64_t shape[OPH_MAX_RANK];
    oph_type type = type_with_axis(type_of(first), 0, point->steps.count, shape);
    oph_value *stack = NULL;
    TRY(value_allocate(watch->arena.host, type.dtype, type.rank, type.dims, &stack));
    /* A stack of strings borrows their bytes from the steps' values. */
    size_t bytes = (size_t)oph_bytes(first);
    for (int64_t i = 0; bytes && i < point->steps.count; i++)
        memcpy((char *)stack->tensor.data + (size_t)i * bytes, point->steps.items[i]->tensor.data,
               bytes);
    oph_error *error = report(watch, point, point->info.name, &stack->tensor);
    oph_value_release(stack);
    return error;
}

static oph_error *report_steps(struct watch *watch, const struct point *point) {
    if (!point->steps.count) return NULL;
    if (can_stack(point)) return report_stack(watch, point);
    for (int64_t i = 0; i < point->steps.count; i++) {
        const char *name = NULL;
        TRY(points_name_step(&watch->run, &watch->points, point, i, &name));
        TRY(report(watch, point, name, &point->steps.items[i]->tensor));
    }
    return NULL;
}

static oph_error *finish(struct watcher *watcher, bool succeeded) {
    struct watch *watch = watch_of(watcher);
    oph_error *error = NULL;
    for (int64_t i = 0; i < watch->points.count; i++) {
        struct point *point = watch->points.in_order[i];
        if (!error) error = report_steps(watch, point);
        *point = (struct point){.info = point->info, .label = point->label, .order = point->order};
    }
    if (!error && watch->folder.path) error = folder_write_index(&watch->folder, succeeded);
    watch->folder = (struct folder){.arena = &watch->run, .path = watch->folder.path};
    arena_free(&watch->run);
    return error;
}

/* ---- Making one ---- */

static void watch_free(struct watcher *watcher) {
    struct watch *watch = watch_of(watcher);
    arena_free(&watch->arena);
    host_free(watch);
}

static oph_error *fill(struct watch *watch, const struct program *program,
                       const oph_watch_options *given) {
    oph_watch_options *options = &watch->options;
    TRY(SIZED_READ(oph_watch_options, options, given));
    if (options->pattern_count < 0 || (options->pattern_count && !options->patterns))
        return error_new(OPH_INVALID_ARGUMENT, "a list of %" PRId64 " patterns is not valid",
                         options->pattern_count);
    watch->folder.arena = &watch->run;
    if (options->folder) TRY(folder_resolve(&watch->arena, options->folder, &watch->folder.path));
    TRY(points_create(&watch->arena, program, options, &watch->points));
    watch->watcher = (struct watcher){watch->points.watched, enter, follow, finish, watch_free};
    return NULL;
}

oph_error *oph_runner_create_watched(oph_session *session, const oph_runner_options *options,
                                     const oph_watch_options *watch, oph_runner **out_runner) {
    REQUIRE(out_runner);
    *out_runner = NULL;
    REQUIRE(session);
    struct watch *ours = host_allocate(session->arena.host, sizeof *ours);
    NEED(ours);
    ours->arena.host = ours->run.host = session->arena.host;
    oph_error *error = fill(ours, session->family->program, watch);
    if (!error) error = runner_open(session, options, &ours->watcher, out_runner);
    if (error)
        watch_free(&ours->watcher);
    else
        ours->runner = *out_runner;
    return error;
}
