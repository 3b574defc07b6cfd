/* The process in which checks run, and how its verdicts and its death reach the parent. */
#ifndef OPHOST_CHECK_CHILD_H
#define OPHOST_CHECK_CHILD_H

#include <ophost/host.h>
#include <stdbool.h>

enum result { RESULT_PASSED, RESULT_FAILED, RESULT_NOT_CHECKED, RESULT_COUNT };

/* Small enough for a pipe to carry in one piece. */
struct verdict {
    enum result result;
    bool is_skipped; /* the check does not apply, so it passes with no line in the report */
    char subject[160];
    char detail[1200];
};

/* ---- In the parent ---- */

struct child_job {
    void (*work)(void *context);                                   /* runs in the child */
    void (*receive)(void *context, const struct verdict *verdict); /* runs in the parent */
    void *context;
    const char *folder; /* the child's current folder */
    int64_t seconds;    /* a phase that takes longer is a hang, and a check that does gives up */
};

/* Runs a child to its end. If it dies or hangs, that is a verdict too. Returns false, with errno
 * set, if it could not be started or a signal interrupted the wait. */
bool child_run(const struct child_job *job);

/* What the last child gave to child_count_subjects. */
int64_t child_subject_count(void);

/* ---- In the child ---- */

void child_count_subjects(int64_t count);

/* Say what is going on, for any verdict that follows. Only the first thread's phases count. */
void child_begin(const char *subject);
void child_phase(const char *phase);
void child_example(const char *label);

/* Words for the end of the failure that follows. They must last. */
void child_advise(const char *words);

OPH_PRINTF(1, 2) void child_pass(const char *format, ...);
void child_skip(void);

/* These end the process, which a fault may have left in any state, so nothing needs releasing.
 * child_fail adds the example, and child_fail_in_phase the phase too. [any thread] */
OPH_PRINTF(1, 2) _Noreturn void child_fail(const char *format, ...);
OPH_PRINTF(1, 2) _Noreturn void child_fail_in_phase(const char *format, ...);
OPH_PRINTF(1, 2) _Noreturn void child_give_up(const char *format, ...);

/* For a step that no plugin can be blamed for: gives up if there is an error. */
void child_require(oph_error *error);

/* Zeroed memory that lasts as long as the process. [first thread] */
void *child_keep(size_t bytes);
OPH_PRINTF(1, 2) char *child_text(const char *format, ...);

#endif
