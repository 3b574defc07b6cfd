/* Enters and leaves a plugin's code. */
#include "callback.h"

#include <string.h>

#include "child.h"
#include "locks.h"

enum { PAGE_ALLOWANCE = 300, PAINTED_BYTES = 8192 };

static _Thread_local struct callback *current;

/* Makes a variable that was never set, or that has gone, read as new memory does. */
__attribute__((noinline)) static void paint_stack(void) {
    uint8_t below[PAINTED_BYTES];
    memset(below, heap_fill(), sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory");
}

void callback_enter(struct callback *callback, oph_call *call, void *user_data, const char *phase,
                    unsigned flags) {
    *callback = (struct callback){call,
                                  flags,
                                  .outer_phase = child_phase(phase),
                                  .outer_state = this_thread,
                                  .outer = current,
                                  .float_mode = float_mode_read(),
                                  .locks_held = locks_held()};
    current = callback;
    if (call) {
        callback->host_table = call->api;
        callback->host_user_data = call->user_data;
        call->user_data = user_data;
        if (!(flags & CALLBACK_ON_DEVICE)) call->api = table_for_plugins(call->api);
    }
    this_thread.in_plugin = !(flags & CALLBACK_ON_DEVICE);
    this_thread.may_fail = flags & CALLBACK_CAN_FAIL && this_thread.in_plugin;
    this_thread.page_allowance = PAGE_ALLOWANCE;
    paint_stack();
}

void callback_leave(struct callback *callback) {
    this_thread = callback->outer_state;
    current = callback->outer;
    const char *change = float_mode_restore(&callback->float_mode);
    if (change) child_fail_here("changed floating-point environment: %s", change);
    locks_require_released(callback->locks_held);
    if (callback->call) {
        callback->call->api = callback->host_table;
        callback->call->user_data = callback->host_user_data;
    }
    child_phase(callback->outer_phase);
    paint_stack();
}

struct callback *callback_current(void) {
    return current;
}
