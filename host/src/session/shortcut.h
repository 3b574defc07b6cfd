/* A caller's shortcut: the last call of a plan that is one bare kernel, in a few cache lines.
 *
 * A framework's graph has a caller for each node, so each call finds its frame out of the cache.
 * The shortcut holds only what stays true: which kernel and which output types these input types
 * lead to. It belongs to whoever has claimed the caller's first runner, and uses its workspace. */
#ifndef OPHOST_SESSION_SHORTCUT_H
#define OPHOST_SESSION_SHORTCUT_H

#include "session/runner_pool.h"

struct shortcut {
    oph_code (*compute)(oph_call *call); /* NULL until a call has been recorded */
    struct call call;
    /* The caller's inputs and then its outputs. The call's arrays and the shapes follow them. */
    _Alignas(CACHE_LINE_BYTES) oph_tensor tensors[];
};

/* Gives NULL if the pool's plan can have none. Free it with host_free. */
MUST_USE oph_error *shortcut_create(const struct runner_pool *pool, struct shortcut **out_shortcut);

/* After each run through the frame. It keeps an earlier call if this one failed or needed more than
 * its kernel, unless the plugin has been caught changing the floating-point mode. */
void shortcut_record(struct shortcut *shortcut, const oph_runner *runner, bool has_succeeded);

/* The end of a call that failed, was cancelled or used the workspace. */
MUST_USE oph_error *shortcut_finish(struct shortcut *shortcut, oph_runner *runner, oph_code code);

/* Asks for what a call of a small op reads, so that those lines come while the runner's does. */
static inline void shortcut_prefetch(const struct shortcut *shortcut) {
    __builtin_prefetch(shortcut);
    for (size_t line = 0; line < 3; line++)
        __builtin_prefetch((const char *)shortcut->tensors + line * CACHE_LINE_BYTES);
}

/* Points the shortcut at a call's memory, and says whether it is like the recorded call. */
static inline bool shortcut_bind(struct shortcut *shortcut, oph_runner *runner,
                                 const oph_tensor *const *inputs,
                                 const oph_tensor *const *outputs) {
    if (UNLIKELY(!shortcut->compute || stop_is_possible(&runner->stop))) return false;
    oph_tensor *tensor = shortcut->tensors;
    for (int64_t i = 0; i < runner->input_count; i++, tensor++)
        if (UNLIKELY(!inputs[i] || !(tensor->data = runner_same_layout(tensor, inputs[i]))))
            return false;
    for (int64_t i = 0; outputs && i < runner->output_count; i++, tensor++)
        if (UNLIKELY(!outputs[i] || !(tensor->data = runner_same_layout(tensor, outputs[i]))))
            return false;
    return true;
}

/* After shortcut_bind. `allocate` is NULL if the outputs were given. */
MUST_USE static inline oph_error *shortcut_run(struct shortcut *shortcut, oph_runner *runner,
                                               void *(*allocate)(void *user_data, int64_t output,
                                                                 const oph_tensor *like),
                                               void *user_data) {
    oph_tensor *outputs = shortcut->tensors + runner->input_count;
    for (int64_t i = 0; allocate && i < runner->output_count; i++) {
        outputs[i].data = NULL;
        if (UNLIKELY(!(outputs[i].data = allocate(user_data, i, &outputs[i]))))
            return shortcut_finish(shortcut, runner, call_fail(&shortcut->call, slot_no_memory(i)));
    }
    oph_code code = call_outcome(&shortcut->call, shortcut->compute(&shortcut->call.base));
    if (UNLIKELY(code || stop_is_possible(&runner->stop) || shortcut->call.has_used_workspace))
        return shortcut_finish(shortcut, runner, code);
    return NULL;
}

#endif
