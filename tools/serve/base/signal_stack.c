/* Stacks for signal handlers. */
#include "signal_stack.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

enum { SIGNAL_STACK_BYTES = 96 << 10 };

static pthread_key_t signal_stack_key;

static void free_signal_stack(void *memory) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(memory);
}

void signal_stack_install(void) {
    static _Thread_local bool is_watched;
    if (is_watched) return;
    is_watched = true;
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return;
    stack = (stack_t){.ss_sp = malloc(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES};
    if (stack.ss_sp && pthread_setspecific(signal_stack_key, stack.ss_sp) == 0)
        sigaltstack(&stack, NULL);
    else
        free(stack.ss_sp);
}

void signal_stacks_start(void) {
    pthread_key_create(&signal_stack_key, free_signal_stack);
    signal_stack_install();
}
