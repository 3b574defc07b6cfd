/* The process in which checks run: it says what it is doing, and sends a verdict for each check. */
#ifndef OPHOST_CHECK_CHILD_H
#define OPHOST_CHECK_CHILD_H

#include <ophost/host.h>

#include "monitor/stack.h"
#include "progress.h"

/* `send` takes each verdict to whoever reports it. */
void child_start(struct progress *shared, void (*send)(const struct verdict *verdict));
void child_count_ops(int64_t count);
void child_name_op(const char *op, bool has_resources); /* as --op takes it */

/* ---- What is going on, for any verdict that follows ---- */

/* Words that are not copied must be literals. */
void child_begin(const char *check, const char *subject);
void child_name_subject(const char *subject);
void child_example(const char *label);
void child_history(int history, int step_count);

/* Each phase of the calling thread has the whole time limit to itself. Returns the one before. */
const char *child_phase(const char *phase);

/* Until `words` is NULL again, a phase that takes longer than `patience` milliseconds is no hang,
 * and the check ends as passed, with those words. */
void child_excuse(const char *words, int64_t patience);

/* Words for the start of any failure, or NULL for none. */
void child_preface(const char *words);

/* Words for the end of the failure that follows. [any thread] */
void child_advise(const char *words);

/* A backtrace for the failure that follows, under a title such as "allocated". [any thread] */
void child_cite(const char *title, const struct stack *stack);

/* Milliseconds that this thread has run or the process has slept. A busy machine does not add to
 * them. */
double child_clock(void);

/* Gives up if the check has outlasted the time limit. */
void child_require_time(void);

/* ---- Verdicts ---- */

OPH_PRINTF(1, 2) void child_pass(const char *format, ...);
void child_skip(void);

/* These end the process, which a fault may have left in any state, so nothing needs releasing.
 * A failure gets the example; one that happens `here` gets the thread's phase and backtrace too,
 * and a `crash` also what the process printed. [any thread, and signal handlers] */
OPH_PRINTF(1, 2) _Noreturn void child_fail(const char *format, ...);
OPH_PRINTF(1, 2) _Noreturn void child_fail_here(const char *format, ...);
OPH_PRINTF(1, 2) _Noreturn void child_crash(const char *format, ...);
OPH_PRINTF(1, 2) _Noreturn void child_give_up(const char *format, ...);
_Noreturn void child_pass_early(const char *words);
_Noreturn void child_report_hang(void);

/* For a step that no plugin can be blamed for: gives up if there is an error. */
void child_require(oph_error *error);

/* A number from /proc/self/status, such as "VmStk:"; zero if it is not there. */
int64_t process_status(const char *field);

/* Whether a debugger is attached. A failure then stops in it. */
bool is_being_debugged(void);

#endif
