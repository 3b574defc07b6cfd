/* Takes backtraces with the C library's unwinder. */
#include "stack.h"

#include <execinfo.h>
#include <inttypes.h>

#include "monitor.h"

enum { MOST_UNWOUND = 32 };

static _Thread_local const void *interrupted;

void stack_note_interruption(const void *instruction) {
    interrupted = instruction;
}

void stack_capture(struct stack *out_stack) {
    const bool was_in_plugin = this_thread.in_plugin;
    this_thread.in_plugin = false;
    void *addresses[MOST_UNWOUND];
    const int count = backtrace(addresses, MOST_UNWOUND);
    *out_stack = (struct stack){.requester = OWNER_RUNTIME};
    bool has_requester = false;
    for (int i = 0; i < count && out_stack->count < MOST_FRAMES; i++) {
        const enum owner owner = owner_of(addresses[i]);
        if (!has_requester && owner != OWNER_CHECKER && owner != OWNER_RUNTIME) {
            has_requester = true;
            out_stack->requester = owner;
        }
        if (owner == OWNER_PLUGIN || owner == OWNER_SYSTEM)
            out_stack->frames[out_stack->count++] =
                (const char *)addresses[i] - (addresses[i] != interrupted);
    }
    this_thread.in_plugin = was_in_plugin;
}

void stack_write(const struct stack *stack, const char *title, struct verdict *verdict) {
    if (title && stack->count) APPEND(verdict->notes, "%s:\n", title);
    for (int i = 0; i < stack->count; i++) {
        const struct object *object = object_at(stack->frames[i]);
        if (object)
            APPEND(verdict->notes, "%c0x%" PRIxPTR " %s\n", FRAME_MARK,
                   (uintptr_t)stack->frames[i] - object->base, object->path);
    }
}
