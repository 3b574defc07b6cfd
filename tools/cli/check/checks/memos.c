/* A process-wide cache is written only for inputs that it has not seen, so a history that is taken
 * again cannot race on it. Each call here gets new inputs, and its trace alone must show the race.
 */
#include <pthread.h>

#include "child.h"
#include "keep.h"
#include "monitor/monitor.h"
#include "races.h"
#include "scene.h"

enum { PRELUDE = 6, MOST_CALLS = 64, MOST_FRESH_ELEMENTS = 1 << 14 };

/* No other check is likely to have used these. */
static const int64_t fresh_numbers[] = {43, 47, 53, 59, 151, 157, 163, 167};
enum { FRESH_COUNT = sizeof fresh_numbers / sizeof *fresh_numbers };

static void make_fresh(struct step *step, int index) {
    const struct role *role = &step->cast->roles[step->role];
    const int64_t number = fresh_numbers[index % FRESH_COUNT];
    const int64_t most = step->cast->subject->settings->most_elements;
    for (int i = 0; i < role->axis_count; i++)
        if (role->is_free[i])
            example_resize(step->example, role->axes[i], number,
                           most < MOST_FRESH_ELEMENTS ? most : MOST_FRESH_ELEMENTS);
    for (int i = 0; i < step->example->input_count; i++) {
        const oph_tensor *tensor = step->example->inputs[i].tensor;
        if (!tensor || !oph_count(tensor)) continue;
        if (tensor->dtype == OPH_STRING)
            *oph_strings(example_edit(step->example, i)) =
                string_of_length(6, seed_with(0, (uint64_t)index));
        else if (tensor->rank == 0 && index % 2)
            tensor_set_number(example_edit(step->example, i), 0, (long double)number);
    }
}

struct traced_call {
    struct step *step;
    struct trace trace;
};

/* On a new thread, whose thread-local buffers are new too, and so are not watched. */
static void *perform_as_helper(void *context) {
    struct traced_call *call = context;
    this_thread.is_helper = true;
    perform_traced(call->step, &call->trace);
    return NULL;
}

/* What is written once is a lazy set-up, so the same instruction must write in two calls. */
static void require_no_repeat(const struct step *step, const struct access *write,
                              const uint8_t **earlier, int *count) {
    for (int i = 0; i < *count; i++) {
        if (earlier[i] != write->instruction) continue;
        child_cite("written", &(struct stack){1, .frames = {(const char *)write->instruction}});
        child_fail("data race: for inputs that it has not seen, %s changes static data with no "
                   "lock, as a cache does that all threads share",
                   step->example->op->name);
    }
    earlier[(*count)++] = write->instruction;
}

void require_guarded_caches(const struct cast *cast) {
    const void *mark = keep_mark();
    const int64_t first_serial = heap_next_serial();
    struct history *history = history_open(cast, 1, true);
    history_advance(history, 0, cast->has_resources ? PRELUDE : 0);
    child_history(0, 0); /* its inputs would not be new again, so there is nothing to shrink */
    const uint8_t *writers[MOST_CALLS];
    int writer_count = 0;
    for (int i = 0; i < FRESH_COUNT * cast->family.count && i < MOST_CALLS && trace_is_possible();
         i++) {
        struct traced_call call = {choose_step(history, PRELUDE + i), new_trace()};
        if (call.step->kind != STEP_CALL) continue;
        make_fresh(call.step, i);
        step_prepare(history, history->steps[PRELUDE + i] = call.step, false, NULL);
        pthread_t thread;
        if (pthread_create(&thread, NULL, perform_as_helper, &call) != 0)
            child_give_up("a thread could not be started");
        pthread_join(thread, NULL);
        const struct access *write = find_unguarded_static_write(&call.trace, first_serial);
        if (write) require_no_repeat(call.step, write, writers, &writer_count);
        step_finish(history, call.step);
    }
    history_close(history);
    history_forget(history);
    scene_clear();
    keep_rewind(mark);
}
