/* Forks a child, passes on its verdicts, and turns its crash or silence into one. */
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "float_mode.h"

_Static_assert(sizeof(struct verdict) <= PIPE_BUF, "a verdict must be written at once");

/* Shared by both processes, so the parent knows where a child was however it ended. */
static struct progress {
    int64_t subject_count;
    int64_t limit, check_start; /* in milliseconds */
    _Atomic int64_t phase_start;
    bool finished; /* the child has said all that it had to say */
    struct verdict next;
    char phase[96];
    char example[320];
} * progress;

static int verdict_pipe = -1;
static struct float_mode first_float_mode;
static _Thread_local bool is_first_thread;
static _Thread_local const char *advice;

/* The parent outlives these, to end the child and remove its folder. */
static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t interrupted;

static void note_interruption(int number) {
    (void)number;
    interrupted = 1;
}

static void handle_interruptions(void (*handler)(int number)) {
    for (size_t i = 0; i < sizeof interruptions / sizeof *interruptions; i++)
        sigaction(interruptions[i], &(struct sigaction){.sa_handler = handler}, NULL);
}

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

OPH_PRINTF(2, 3) static void append(struct verdict *verdict, const char *format, ...) {
    size_t length = strlen(verdict->detail);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(verdict->detail + length, sizeof verdict->detail - length, format, arguments);
    va_end(arguments);
}

static void append_place(struct verdict *verdict, bool with_phase) {
    if (with_phase && progress->phase[0]) append(verdict, " while %s", progress->phase);
    if (progress->example[0]) append(verdict, " (%s)", progress->example);
}

/* ---- In the child ---- */

void child_count_subjects(int64_t count) {
    progress->subject_count = count;
}

void child_begin(const char *subject) {
    (void)snprintf(progress->next.subject, sizeof progress->next.subject, "%s", subject);
    progress->phase[0] = progress->example[0] = '\0';
    progress->phase_start = progress->check_start = milliseconds();
}

void child_phase(const char *phase) {
    if (!is_first_thread) return;
    const char *change = float_mode_restore(&first_float_mode);
    if (change) child_fail_in_phase("changed floating-point environment: %s", change);
    (void)snprintf(progress->phase, sizeof progress->phase, "%s", phase);
    progress->phase_start = milliseconds();
    if (progress->phase_start - progress->check_start > progress->limit)
        child_give_up("it was still at work after %" PRId64
                      " s; use a smaller sample, or raise --timeout",
                      progress->limit / 1000);
}

void child_example(const char *label) {
    (void)snprintf(progress->example, sizeof progress->example, "%s", label);
}

void child_advise(const char *words) {
    advice = words;
}

static void send_verdict(enum result result, bool with_phase, const char *format,
                         va_list arguments) {
    struct verdict verdict = progress->next;
    verdict.result = result;
    (void)vsnprintf(verdict.detail, sizeof verdict.detail, format, arguments);
    if (result == RESULT_FAILED) append_place(&verdict, with_phase);
    if (advice) append(&verdict, "; %s", advice);
    if (write(verdict_pipe, &verdict, sizeof verdict) != sizeof verdict) _exit(EXIT_FAILURE);
}

void child_pass(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_verdict(RESULT_PASSED, false, format, arguments);
    va_end(arguments);
}

void child_skip(void) {
    progress->next.is_skipped = true;
    child_pass("it does not apply");
    progress->next.is_skipped = false;
}

void child_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_verdict(RESULT_FAILED, false, format, arguments);
    _exit(EXIT_SUCCESS);
}

void child_fail_in_phase(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_verdict(RESULT_FAILED, true, format, arguments);
    _exit(EXIT_SUCCESS);
}

void child_give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_verdict(RESULT_NOT_CHECKED, false, format, arguments);
    _exit(EXIT_SUCCESS);
}

void child_require(oph_error *error) {
    if (error) child_give_up("%s", oph_error_message(error));
}

void *child_keep(size_t bytes) {
    /* The chain is there so that leak checkers see these blocks as held. */
    static struct kept {
        struct kept *next;
        max_align_t memory[];
    } * newest;
    struct kept *kept = calloc(1, sizeof *kept + bytes);
    if (!kept) child_give_up("out of memory");
    kept->next = newest;
    newest = kept;
    return kept->memory;
}

char *child_text(const char *format, ...) {
    va_list arguments;
    char *formatted = NULL;
    va_start(arguments, format);
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0) child_give_up("out of memory");
    char *text = memcpy(child_keep((size_t)length + 1), formatted, (size_t)length);
    free(formatted);
    return text;
}

static _Noreturn void become_child(const struct child_job *job, int pipe_end, int output) {
    verdict_pipe = pipe_end;
    is_first_thread = true;
    first_float_mode = float_mode_read();
    handle_interruptions(SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (chdir(job->folder) != 0) child_give_up("%s: %s", job->folder, strerror(errno));
    job->work(job->context);
    progress->finished = true;
    _exit(EXIT_SUCCESS);
}

/* ---- In the parent ---- */

int64_t child_subject_count(void) {
    return progress->subject_count;
}

/* The line of the child's output that best explains its death: a sanitizer's summary, or else the
 * last, which is where assert and malloc say what they found. */
static const char *last_words(int output, char *tail, size_t capacity) {
    off_t start = lseek(output, 0, SEEK_END) - (off_t)capacity + 1;
    ssize_t length = pread(output, tail, capacity - 1, start > 0 ? start : 0);
    while (length > 0 && tail[length - 1] == '\n') length--;
    tail[length > 0 ? length : 0] = '\0';
    char *line = strstr(tail, "SUMMARY: ");
    if (!line) return (line = strrchr(tail, '\n')) ? line + 1 : tail;
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static struct verdict explain_death(const struct child_job *job, bool hung, int status,
                                    int output) {
    struct verdict verdict = progress->next;
    verdict.result = RESULT_FAILED;
    verdict.subject[sizeof verdict.subject - 1] = '\0';
    char tail[8192];
    const char *words = last_words(output, tail, sizeof tail);
    if (hung)
        append(&verdict, "hang: no answer after %" PRId64 " s", job->seconds);
    else if (strstr(words, "double free") || strstr(words, "double-free"))
        append(&verdict, "released twice: memory from malloc was freed again");
    else if (!WIFSIGNALED(status))
        append(&verdict, "crash: the process exited with status %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGABRT)
        append(&verdict, "abort");
    else
        append(&verdict, "crash: %s", strsignal(WTERMSIG(status)));
    append_place(&verdict, true);
    if (words[0]) append(&verdict, "; it printed: %.400s", words);
    return verdict;
}

enum ending { ENDING_SILENT, ENDING_CONCLUDED, ENDING_HUNG, ENDING_INTERRUPTED };

static enum ending receive_verdicts(const struct child_job *job, int pipe_end) {
    for (;;) {
        int64_t left = progress->phase_start + progress->limit - milliseconds();
        struct pollfd waiting = {.fd = pipe_end, .events = POLLIN};
        int ready = interrupted ? -1 : poll(&waiting, 1, left > 0 ? (int)left : 0);
        if (ready < 0 || interrupted) return ENDING_INTERRUPTED;
        if (ready == 0 && left <= 0) return ENDING_HUNG;
        if (ready == 0) continue;
        struct verdict verdict;
        if (read(pipe_end, &verdict, sizeof verdict) != sizeof verdict)
            return progress->finished ? ENDING_CONCLUDED : ENDING_SILENT;
        job->receive(job->context, &verdict);
        if (verdict.result != RESULT_PASSED) return ENDING_CONCLUDED;
    }
}

static bool supervise(const struct child_job *job, pid_t child, int pipe_end, int output) {
    enum ending ending = receive_verdicts(job, pipe_end);
    /* A process that is already dying keeps its own status. */
    kill(child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (ending == ENDING_SILENT || ending == ENDING_HUNG) {
        struct verdict verdict = explain_death(job, ending == ENDING_HUNG, status, output);
        job->receive(job->context, &verdict);
    }
    errno = EINTR;
    return ending != ENDING_INTERRUPTED;
}

bool child_run(const struct child_job *job) {
    if (!progress) {
        void *page =
            mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) return false;
        progress = page;
        handle_interruptions(note_interruption);
        (void)signal(SIGCHLD, SIG_DFL); /* if it was ignored, no status could be read */
    }
    *progress = (struct progress){.subject_count = progress->subject_count,
                                  .limit = job->seconds * 1000,
                                  .phase_start = milliseconds()};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return false;
    int output = memfd_create("output", MFD_CLOEXEC);
    (void)fflush(NULL);
    pid_t child = output < 0 ? -1 : fork();
    if (child == 0) become_child(job, ends[1], output);
    close(ends[1]);
    bool done = child > 0 && supervise(job, child, ends[0], output);
    int reason = errno;
    close(ends[0]);
    if (output >= 0) close(output);
    errno = reason;
    return done;
}
