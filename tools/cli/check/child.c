/* Keeps the shared progress up to date, and writes verdicts. */
#include "child.h"

#include <fenv.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "monitor/monitor.h"
#include "monitor/tracer.h"
#include "scene.h"

enum { MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND, MOST_CITED = 3 };

static struct progress *progress;
static void (*send_verdict)(const struct verdict *verdict);
static const char *preface;
static int64_t check_start;

static _Thread_local struct {
    const char *phase, *advice;
    struct {
        const char *title;
        struct stack stack;
    } cited[MOST_CITED];
    int cited_count;
    int endings; /* above one if it crashed while it reported */
} own;

void child_start(struct progress *shared, void (*send)(const struct verdict *verdict)) {
    progress = shared;
    send_verdict = send;
}

void child_count_ops(int64_t count) {
    progress->op_count = count;
}

void child_name_op(const char *op, bool has_resources) {
    progress->has_resources = has_resources;
    (void)snprintf(progress->op, sizeof progress->op, "%s", op);
}

/* ---- What is going on ---- */

void child_begin(const char *check, const char *subject) {
    progress->check = check;
    check_start = progress->worked;
    child_name_subject(subject);
    child_history(0, 0);
    child_excuse(NULL, 0);
    child_phase(NULL);
    scene_clear();
}

void child_name_subject(const char *subject) {
    (void)snprintf(progress->subject, sizeof progress->subject, "%s", subject);
}

void child_example(const char *label) {
    (void)snprintf(progress->example, sizeof progress->example, "%s", label);
}

void child_history(int history, int step_count) {
    progress->history = history;
    progress->step_count = step_count;
}

const char *child_phase(const char *phase) {
    static _Thread_local int thread;
    if (!thread) thread = gettid();
    const char *before = own.phase;
    own.phase = phase;
    /* Relaxed, or ThreadSanitizer would take these for an order between callbacks. */
    atomic_store_explicit(&progress->phase, phase, memory_order_relaxed);
    if (phase) atomic_store_explicit(&progress->thread, thread, memory_order_relaxed);
    atomic_fetch_add_explicit(&progress->phase_count, 1, memory_order_relaxed);
    return before;
}

void child_excuse(const char *words, int64_t patience) {
    progress->patience = patience * MILLISECOND;
    progress->excuse = words;
}

void child_preface(const char *words) {
    preface = words;
}

void child_advise(const char *words) {
    own.advice = words;
}

void child_cite(const char *title, const struct stack *stack) {
    if (!stack || own.cited_count == MOST_CITED) return;
    own.cited[own.cited_count].title = title;
    own.cited[own.cited_count++].stack = *stack;
}

double child_clock(void) {
    return (double)(nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) + progress->asleep) / MILLISECOND;
}

void child_require_time(void) {
    if (progress->worked - check_start > progress->limit)
        child_give_up("it was still at work after %" PRId64
                      " s; use a smaller sample, or raise --timeout",
                      progress->limit / SECOND);
}

int64_t process_status(const char *field) {
    int64_t number = 0;
    char line[128];
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            number = strtoll(line + strlen(field), NULL, 10);
    if (status) (void)fclose(status);
    return number;
}

bool is_being_debugged(void) {
    return process_status("TracerPid:") != 0;
}

/* ---- Verdicts ---- */

static struct verdict verdict; /* too large for the stack of a plugin's thread */

void child_pass(const char *format, ...) {
    progress_begin_verdict(progress, RESULT_PASSED, &verdict);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(verdict.detail, sizeof verdict.detail, format, arguments);
    va_end(arguments);
    send_verdict(&verdict);
}

void child_skip(void) {
    progress_begin_verdict(progress, RESULT_PASSED, &verdict);
    verdict.is_skipped = true;
    send_verdict(&verdict);
}

enum ending { END_PASSED, END_NOT_CHECKED, END_FAILED, END_FAILED_HERE, END_CRASHED };

static void write_notes(enum ending ending) {
    if (ending >= END_FAILED_HERE) {
        struct stack here;
        stack_capture(&here);
        stack_write(&here, NULL, &verdict);
    }
    for (int i = 0; i < own.cited_count; i++)
        stack_write(&own.cited[i].stack, own.cited[i].title, &verdict);
    const struct injected *injected = failure_last();
    if (injected->what) stack_write(&injected->stack, injected->what, &verdict);
    scene_write_steps(&verdict);
}

/* Only the first thread to come here has its say. If that crashes as it follows a wrecked stack, it
 * comes again, and sends what it has. */
static _Noreturn void end(enum ending ending, const char *format, va_list arguments) {
    static atomic_flag has_ended = ATOMIC_FLAG_INIT;
    this_thread.in_plugin = false;
    trace_stop();
    fesetenv(FE_DFL_ENV);
    if (own.endings++ == 0) {
        while (atomic_flag_test_and_set(&has_ended)) pause();
        child_excuse(NULL, 0);
        const bool failed = ending >= END_FAILED;
        const enum result result = ending == END_PASSED ? RESULT_PASSED : RESULT_NOT_CHECKED;
        progress_begin_verdict(progress, failed ? RESULT_FAILED : result, &verdict);
        verdict.needs_output = ending == END_CRASHED;
        if (failed && preface) APPEND(verdict.detail, "%s", preface);
        const size_t length = strlen(verdict.detail);
        (void)vsnprintf(verdict.detail + length, sizeof verdict.detail - length, format, arguments);
        if (failed) progress_locate(progress, ending > END_FAILED ? own.phase : NULL, &verdict);
        if (own.advice) APPEND(verdict.detail, "; %s", own.advice);
        if (failed) write_notes(ending);
        if (failed) scene_save();
    }
    send_verdict(&verdict);
    progress->finished = true;
    if (verdict.result == RESULT_FAILED && is_being_debugged()) (void)raise(SIGTRAP);
    _exit(verdict.result == RESULT_FAILED ? EXIT_FAILURE : EXIT_SUCCESS);
}

#define END_WITH_ARGUMENTS(ending)                                                                 \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    end(ending, format, arguments)

void child_fail(const char *format, ...) {
    END_WITH_ARGUMENTS(END_FAILED);
}

void child_fail_here(const char *format, ...) {
    END_WITH_ARGUMENTS(END_FAILED_HERE);
}

void child_crash(const char *format, ...) {
    END_WITH_ARGUMENTS(END_CRASHED);
}

void child_give_up(const char *format, ...) {
    END_WITH_ARGUMENTS(END_NOT_CHECKED);
}

OPH_PRINTF(1, 2) static _Noreturn void pass_and_end(const char *format, ...) {
    END_WITH_ARGUMENTS(END_PASSED);
}

void child_pass_early(const char *words) {
    pass_and_end("%s", words);
}

void child_report_hang(void) {
    child_crash("hang: no answer after %" PRId64 " s", progress->limit / SECOND);
}

void child_require(oph_error *error) {
    if (error) child_give_up("%s", oph_error_message(error));
}
