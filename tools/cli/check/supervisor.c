/* Forks a child, passes on its verdicts, and times it by the work that it does. */
#include "supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "common/clock.h"

enum { TICK_MILLISECONDS = 25 };
#define SECOND INT64_C(1000000000)
#define TIME_TO_ANSWER (2 * SECOND) /* for a child that has been told that it hangs */

static struct progress *progress;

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

static bool reset_progress(const struct job *job) {
    if (!progress) {
        void *page =
            mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) return false;
        progress = page;
    }
    *progress = (struct progress){.limit = job->seconds * SECOND};
    return true;
}

/* ---- In the child ---- */

static int verdict_pipe = -1;

static void send_to_parent(const struct verdict *verdict) {
    for (size_t sent = 0; sent < sizeof *verdict;) {
        ssize_t more = write(verdict_pipe, (const char *)verdict + sent, sizeof *verdict - sent);
        if (more < 0 && errno != EINTR) _exit(EXIT_FAILURE);
        if (more > 0) sent += (size_t)more;
    }
}

static void do_work(const struct job *job) {
    if (chdir(job->folder) != 0) child_give_up("%s: %s", job->folder, strerror(errno));
    job->work(job->context);
    progress->finished = true;
}

static _Noreturn void become_child(const struct job *job, int pipe_end, int output) {
    verdict_pipe = pipe_end;
    handle_interruptions(SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    child_start(progress, send_to_parent);
    do_work(job);
    _exit(EXIT_SUCCESS);
}

static const struct job *own_job;

static void send_to_self(const struct verdict *verdict) {
    static struct verdict copy;
    copy = *verdict;
    own_job->receive(own_job->context, &copy);
}

const struct progress *work_unsupervised(const struct job *job) {
    if (!reset_progress(job)) return NULL;
    own_job = job;
    child_start(progress, send_to_self);
    do_work(job);
    return progress;
}

/* ---- The clock ---- */

bool thread_is_awake(pid_t process, pid_t thread) {
    char path[64], text[128] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/stat", process, thread);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    (void)!read(file, text, sizeof text - 1);
    close(file);
    const char *name_end = strrchr(text, ')');
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

static bool process_is_awake(pid_t process) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *threads = opendir(path);
    bool is_awake = false;
    for (const struct dirent *entry; threads && !is_awake && (entry = readdir(threads));)
        is_awake = thread_is_awake(process, (pid_t)strtol(entry->d_name, NULL, 10));
    if (threads) closedir(threads);
    return is_awake;
}

struct watch {
    const struct job *job;
    pid_t child;
    int pipe_end, output;
    int64_t last_tick, last_usage; /* on the wall clock, and on the child's processor clock */
    int64_t phase_count, phase_start;
};

/* Waiting for a processor is not counted, so a busy machine makes nothing hang. Returns how long
 * the child has been in its phase. */
static int64_t advance_clock(struct watch *watch) {
    clockid_t clock = 0;
    const int64_t usage =
        clock_getcpuclockid(watch->child, &clock) == 0 ? nanoseconds_on(clock) : watch->last_usage;
    const int64_t now = monotonic_nanoseconds(), passed = now - watch->last_tick;
    const int64_t ran = usage - watch->last_usage < passed ? usage - watch->last_usage : passed;
    const int64_t slept = process_is_awake(watch->child) ? 0 : passed - ran;
    watch->last_tick = now;
    watch->last_usage = usage;
    progress->asleep += slept;
    progress->worked += ran + slept;
    if (watch->phase_count != progress->phase_count) {
        watch->phase_count = progress->phase_count;
        watch->phase_start = progress->worked;
    }
    return progress->worked - watch->phase_start;
}

/* ---- Verdicts ---- */

/* Adds a sanitizer's report, or else the last line, which is where assert says what it found. */
static void add_output(int output, struct verdict *verdict) {
    static char tail[sizeof verdict->notes / 2];
    off_t start = lseek(output, 0, SEEK_END) - (off_t)sizeof tail + 1;
    ssize_t length = pread(output, tail, sizeof tail - 1, start > 0 ? start : 0);
    while (length > 0 && tail[length - 1] == '\n') length--;
    tail[length > 0 ? length : 0] = '\0';
    const char *summary = strstr(tail, "SUMMARY: "), *last = strrchr(tail, '\n');
    if (strstr(tail, "memory allocation of ") && strstr(tail, " bytes failed")) {
        *verdict = (struct verdict){RESULT_PASSED, .detail = "Rust aborts when malloc fails"};
        memcpy(verdict->subject, progress->subject, sizeof verdict->subject - 1);
    } else if (summary) {
        const int line_length = (int)strcspn(summary, "\n");
        APPEND(verdict->detail, "; it printed: %.*s", line_length, summary);
        const char *report = strstr(tail, "=====\n");
        report = report && report < summary ? report + 6 : tail;
        APPEND(verdict->notes, "%.*s\n", (int)(summary - report) + line_length, report);
    } else if (tail[0]) {
        APPEND(verdict->detail, "; it printed: %.400s", last ? last + 1 : tail);
    }
}

static void deliver(const struct watch *watch, struct verdict *verdict) {
    verdict->detail[sizeof verdict->detail - 1] = verdict->notes[sizeof verdict->notes - 1] = '\0';
    if (verdict->needs_output) add_output(watch->output, verdict);
    watch->job->receive(watch->job->context, verdict);
}

enum ending { ENDING_CLOSED, ENDING_HUNG, ENDING_EXCUSED, ENDING_INTERRUPTED };

static void deliver_last_verdict(const struct watch *watch, enum ending ending, const char *excuse,
                                 int status) {
    static struct verdict verdict;
    progress_begin_verdict(progress, excuse ? RESULT_PASSED : RESULT_FAILED, &verdict);
    if (excuse)
        APPEND(verdict.detail, "%s", excuse);
    else if (ending == ENDING_HUNG)
        APPEND(verdict.detail, "hang: no answer after %" PRId64 " s", watch->job->seconds);
    else if (WIFSIGNALED(status))
        APPEND(verdict.detail, "crash: %s", strsignal(WTERMSIG(status)));
    else
        APPEND(verdict.detail, "crash: the process exited with status %d", WEXITSTATUS(status));
    if (!excuse) progress_locate(progress, progress->phase, &verdict);
    verdict.needs_output = !excuse;
    deliver(watch, &verdict);
}

/* Returns false at the end of the pipe. */
static bool receive_part(const struct watch *watch, size_t *received) {
    static struct verdict verdict;
    ssize_t more = read(watch->pipe_end, (char *)&verdict + *received, sizeof verdict - *received);
    if (more <= 0) return false;
    *received = (*received + (size_t)more) % sizeof verdict;
    if (*received == 0) deliver(watch, &verdict);
    return true;
}

/* A process that the plugin forked may keep the pipe open. */
static bool has_exited(pid_t child) {
    siginfo_t exit = {0};
    return waitid(P_PID, (id_t)child, &exit, WEXITED | WNOHANG | WNOWAIT) == 0 && exit.si_pid;
}

static enum ending receive_verdicts(struct watch *watch, const char **out_excuse) {
    size_t received = 0;
    for (bool was_told = false;;) {
        const bool is_gone = has_exited(watch->child);
        struct pollfd waiting = {.fd = watch->pipe_end, .events = POLLIN};
        const int ready = interrupted ? -1 : poll(&waiting, 1, TICK_MILLISECONDS);
        if (ready < 0 || interrupted) return ENDING_INTERRUPTED;
        if (ready ? !receive_part(watch, &received) : is_gone) return ENDING_CLOSED;
        if (ready) continue;
        if (watch->job->tick) watch->job->tick(watch->job->context, progress);
        const int64_t stalled = advance_clock(watch);
        const char *excuse = progress->excuse;
        if (excuse && (stalled > progress->patience || stalled > progress->limit)) {
            *out_excuse = excuse;
            return ENDING_EXCUSED;
        }
        if (stalled > progress->limit + TIME_TO_ANSWER) return ENDING_HUNG;
        if (stalled <= progress->limit || was_told) continue;
        was_told = true;
        if (tgkill(watch->child, progress->thread, HANG_SIGNAL) != 0)
            kill(watch->child, HANG_SIGNAL);
    }
}

static bool watch_child(struct watch *watch) {
    const char *excuse = NULL;
    const enum ending ending = receive_verdicts(watch, &excuse);
    kill(watch->child, SIGKILL); /* a process that is already dying keeps its own status */
    int status = 0;
    while (waitpid(watch->child, &status, 0) < 0 && errno == EINTR) continue;
    if (ending != ENDING_INTERRUPTED && !progress->finished)
        deliver_last_verdict(watch, ending, excuse, status);
    errno = EINTR;
    return ending != ENDING_INTERRUPTED;
}

const struct progress *supervise(const struct job *job) {
    handle_interruptions(note_interruption);
    (void)signal(SIGCHLD, SIG_DFL); /* if it was ignored, no status could be read */
    int ends[2];
    if (!reset_progress(job) || pipe2(ends, O_CLOEXEC) != 0) return NULL;
    struct watch watch = {job, .pipe_end = ends[0], .output = memfd_create("output", MFD_CLOEXEC),
                          .last_tick = monotonic_nanoseconds()};
    (void)fflush(NULL);
    watch.child = watch.output < 0 ? -1 : fork();
    if (watch.child == 0) become_child(job, ends[1], watch.output);
    close(ends[1]);
    const bool done = watch.child > 0 && watch_child(&watch);
    const int reason = errno;
    close(ends[0]);
    if (watch.output >= 0) close(watch.output);
    errno = reason;
    return done ? progress : NULL;
}
