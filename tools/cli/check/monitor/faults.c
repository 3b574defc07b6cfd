/* The signal handlers. The process is about to end, so it matters little that formatting is not
 * safe in one. */
#include "faults.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "heap.h"
#include "machine.h"
#include "monitor.h"
#include "system.h"
#include "tracer.h"

enum { HANDLER_STACK_BYTES = 1 << 18, NEAR_THE_STACK = 1 << 16 };

static void explain_bad_access(int number, siginfo_t *information, void *context) {
    uint8_t *address = information->si_addr;
    if (number == SIGSEGV && trace_take_fault(address, context)) return;
    stack_note_interruption(machine_instruction(context));
    const struct block *block = heap_find(address);
    if (block) heap_explain(block, address, machine_was_writing(context));
    mapping_explain(address);
    if (information->si_code == SI_KERNEL)
        child_crash("crash: a wild pointer was followed, such as one read from memory that is "
                    "uninitialised or used after release, or an aligned load was not aligned");
    const intptr_t stack = (intptr_t)machine_stack(context);
    if (stack && imaxabs((intptr_t)address - stack) < NEAR_THE_STACK)
        child_crash("crash: stack overflow");
    if ((uintptr_t)address < (uintptr_t)getpagesize() && !failure_last()->what)
        child_advise("NULL is also what a kernel gets for an absent optional argument, and for the "
                     "data of an output whose shape is not inferred (call oph_allocate_output)");
    child_crash("crash: %s at address 0x%" PRIxPTR, strsignal(number), (uintptr_t)address);
}

static void explain_signal(int number, siginfo_t *information, void *context) {
    if (number == SIGTRAP && trace_take_step(context)) return;
    stack_note_interruption(machine_instruction(context));
    if (number == HANG_SIGNAL) child_report_hang();
    /* A system call fails on memory that is being watched, and a library may not go on then. */
    if (number == SIGABRT && trace_is_on()) child_pass_early("its use of memory cannot be watched");
    if (number == SIGABRT) child_crash("abort");
    if (number == SIGFPE && information->si_code == FPE_INTDIV)
        child_crash("crash: integer division by zero, or of the least integer by -1 (SIGFPE)");
    child_crash("crash: %s", strsignal(number));
}

static void explain_exit(int status, void *unused) {
    (void)unused;
    if (this_thread.in_plugin) child_crash("crash: the process exited with status %d", status);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    const int flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags}, NULL);
}

void faults_start(void) {
    void *stack = monitor_reserve(HANDLER_STACK_BYTES, PROT_READ | PROT_WRITE);
    if (stack) sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = HANDLER_STACK_BYTES}, NULL);
    handle(SIGSEGV, explain_bad_access);
    handle(SIGBUS, explain_bad_access);
    const int others[] = {SIGABRT, SIGFPE, SIGILL, SIGTRAP, HANG_SIGNAL};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) handle(others[i], explain_signal);
    on_exit(explain_exit, NULL);
}

int find_plugins_signal_handler(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN && owner_of((void *)action.sa_handler) == OWNER_PLUGIN)
            return number;
    }
    return 0;
}
