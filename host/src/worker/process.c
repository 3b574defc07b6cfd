/* Spawning a worker's process, giving it orders, and finding out how it died. */
#include "worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "loader/loader.h"

enum {
    POLL_NANOSECONDS = 100000,
    BACKTRACE_NANOSECONDS = 50000000,
    QUIT_NANOSECONDS = 1000000000,
    /* SIGKILL cannot end a process that is stuck in a driver. It is then left behind. */
    KILL_NANOSECONDS = 2000000000,
    /* One that has lived this long is not in a loop of crashes, whatever it has done. */
    LONG_LIFE_SECONDS = 10,
};

/* A failure means that the process is dying, which its callers find out by waiting. */
static bool give_order(const struct process *process, struct order order, int file) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof file)];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&order, sizeof order}, .msg_iovlen = 1};
    if (file >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        control.header.cmsg_len = CMSG_LEN(sizeof file);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    }
    return sendmsg(process->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0 || errno == EPIPE ||
           errno == ECONNRESET;
}

/* ---- Death ---- */

static void describe_signal(struct text *cause, int signal) {
    const char *name = sigabbrev_np(signal);
    if (name)
        text_add(cause, "died of SIG%s (%s)", name, sigdescr_np(signal));
    else
        text_add(cause, "died of signal %d", signal);
}

/* The report is the word of a process that has gone wrong. */
static struct report read_report(const struct process *process) {
    /* There may be an error for an order that it left unread, a report, and a fuller report. */
    enum { MOST_READS = 3 };
    struct report report = {.channel = NO_CHANNEL};
    for (int i = 0; i < MOST_READS; i++) {
        struct report next;
        if (recv(process->socket, &next, sizeof next, MSG_DONTWAIT) == sizeof next) report = next;
    }
    report.text[sizeof report.text - 1] = '\0';
    for (char *c = report.text; *c; c++)
        if ((unsigned char)*c < ' ' || (unsigned char)*c > '~') *c = '?';
    return report;
}

/* With the lock held. A thread of the plugin's own, or a call of _exit, names no channel. If only
 * one thread of the host had a call in the worker, it is taken to be that one's doing. */
static int32_t find_sole_call(const struct process *process) {
    const struct connection *sole = NULL;
    for (const struct connection *other = process->connections; other; other = other->next) {
        if (!other->callback || other->channel.theirs->begun_sequence == other->idle_sequence)
            continue;
        if (sole && !pthread_equal(sole->thread, other->thread)) return NO_CHANNEL;
        sole = other;
    }
    return sole ? sole->index : NO_CHANNEL;
}

/* As against a signal from outside. */
static bool has_ended_itself(const siginfo_t *ending) {
    int signal = ending->si_status;
    return ending->si_pid &&
           (ending->si_code == CLD_EXITED || signal == SIGSEGV || signal == SIGBUS ||
            signal == SIGFPE || signal == SIGILL || signal == SIGABRT);
}

/* With the lock held. `ending` has no `si_pid` if the embedder has reaped the process. */
static void record_death(struct process *process, const siginfo_t *ending) {
    struct death *death = &process->death;
    struct report report = read_report(process);
    if (report.channel == NO_CHANNEL && has_ended_itself(ending))
        report.channel = find_sole_call(process);
    if (!death->kill_reason) death->connection = report.channel;
    const struct connection *connection = process->connections;
    while (connection && !(connection->index == death->connection && connection->callback))
        connection = connection->next;
    if (connection)
        death->thread = connection->thread;
    else
        death->connection = NO_CHANNEL;
    death->was_after_success =
        (connection ? connection->has_worked : process->served != NULL) ||
        clock_coarse() - process->start_time > LONG_LIFE_SECONDS * INT64_C(1000000000);

    struct text cause = text_in(death->cause, sizeof death->cause);
    bool has_exited = ending->si_pid && ending->si_code == CLD_EXITED;
    if (death->kill_reason)
        text_add(&cause, "was killed because %s %s", connection ? connection->callback : "it",
                 death->kill_reason);
    else if (report.signal || (ending->si_pid && !has_exited))
        describe_signal(&cause, report.signal ? report.signal : ending->si_status);
    else if (has_exited)
        text_add(&cause, "exited with status %d", ending->si_status);
    else
        text_append(&cause, "ended");
    if (connection && !death->kill_reason) text_add(&cause, " in %s", connection->callback);
    memcpy(death->backtrace, report.text, sizeof death->backtrace);
    process->is_dead = true;
}

/* With the lock held. While this gives false, the id cannot have passed to another process. */
static bool reap(struct process *process) {
    siginfo_t ending = {0};
    if (process->is_dead) return true;
    if (waitid(P_PID, (id_t)process->id, &ending, WEXITED | WNOHANG | WNOWAIT) == 0) {
        if (!ending.si_pid) return false;
        /* What its plugins have started is in its group. */
        kill(-process->id, SIGKILL);
        waitid(P_PID, (id_t)process->id, &(siginfo_t){0}, WEXITED | WNOHANG);
    }
    record_death(process, &ending);
    return true;
}

bool process_has_died(struct process *process) {
    lock_acquire(&process->lock);
    bool has_died = reap(process);
    lock_release(&process->lock);
    return has_died;
}

static bool dies_within(struct process *process, int64_t nanoseconds) {
    for (int64_t until = clock_precise() + nanoseconds; !process_has_died(process);) {
        if (clock_precise() > until) return false;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    return true;
}

static void force_death(struct process *process) {
    lock_acquire(&process->lock);
    if (!reap(process)) kill(process->id, SIGKILL);
    lock_release(&process->lock);
    if (dies_within(process, KILL_NANOSECONDS)) return;
    lock_acquire(&process->lock);
    if (!process->is_dead) record_death(process, &(siginfo_t){0});
    lock_release(&process->lock);
}

void process_kill(struct process *process, const struct connection *connection, const char *reason,
                  bool wants_backtrace) {
    lock_acquire(&process->lock);
    if (!reap(process) && !process->death.kill_reason) {
        process->death.kill_reason = reason;
        process->death.connection = connection->index;
        if (wants_backtrace)
            give_order(process, (struct order){ORDER_ABANDON, connection->index}, -1);
    }
    lock_release(&process->lock);
    if (!wants_backtrace || !dies_within(process, BACKTRACE_NANOSECONDS)) force_death(process);
}

/* A forked child has its parent's connections, and must use none of them. */
static void disown(struct lock *lock) {
    struct process *process = CONTAINER_OF(lock, struct process, lock);
    if (process->is_dead) return;
    process->death = (struct death){.connection = NO_CHANNEL,
                                    .was_after_success = true,
                                    .is_from_fork = true,
                                    .cause = "stayed with the parent when this process forked"};
    process->is_dead = true;
}

static void destroy(struct owner *owner) {
    struct process *process = CONTAINER_OF(owner, struct process, owner);
    if (!process->is_dead) give_order(process, (struct order){.kind = ORDER_QUIT}, -1);
    if (!dies_within(process, QUIT_NANOSECONDS)) force_death(process);
    for (struct connection *connection = process->connections, *next; connection;
         connection = next) {
        next = connection->next;
        channel_close(&connection->channel);
        host_free(connection);
    }
    close(process->socket);
    lock_destroy(&process->lock);
    host_free(process);
}

/* ---- Spawning ---- */

/* The worker gets a group of its own, so that Ctrl-C reaches the host alone, and the signals of a
 * new program. It closes the descriptors that it inherits. Gives an errno. */
static int spawn(char *const *arguments, int socket, pid_t *out_id) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, CONTROL_SOCKET);
    if (!failure)
        failure =
            posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawn(out_id, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static oph_error *start(struct process *process, const char *name, uint64_t memory_limit) {
    const char *folder = loader_own_folder(process->host);
    const char *const arguments[] = {text_add(TEXT(PATH_MAX), "%s/" WORKER_PROGRAM, folder),
                                     text_add(TEXT(24), "%d", (int)getpid()),
                                     text_add(TEXT(24), "%" PRIu64, memory_limit), name, NULL};
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return error_from_errno(errno, "cannot make a socket for a worker");
    int failure = spawn((char *const *)arguments, sockets[1], &process->id);
    close(sockets[1]);
    process->socket = sockets[0];
    if (!failure) return NULL;
    close(sockets[0]);
    if (failure == ENOENT)
        return error_new(OPH_NOT_FOUND,
                         "cannot start the worker program %s, which is missing; copy it there from "
                         "the installed lib folder",
                         arguments[0]);
    return error_from_errno(failure, "cannot start the worker program %s", arguments[0]);
}

oph_error *process_start(oph_host *host, const char *name, uint64_t memory_limit, int64_t number,
                         struct process **out_process) {
    struct process *process = host_allocate(host, sizeof *process);
    NEED(process);
    process->host = host;
    process->number = number;
    process->start_time = clock_coarse();
    oph_error *error = start(process, name, memory_limit);
    if (error) {
        host_free(process);
        return error;
    }
    owner_init(&process->owner, destroy);
    lock_init_repairable(&process->lock, disown);
    *out_process = process;
    return NULL;
}

/* ---- Connections ---- */

/* With the lock held. It goes last, so that a lone thread keeps to the first and warmest
 * connection. */
static oph_error *add_connection(struct process *process, struct connection **end) {
    struct connection *connection = host_allocate(process->host, sizeof *connection);
    NEED(connection);
    connection->index = process->connection_count;
    oph_error *error = channel_create(&connection->channel);
    if (!error && !process->is_dead &&
        !give_order(process, (struct order){ORDER_OPEN_CHANNEL, connection->index},
                    connection->channel.file)) {
        error = error_from_errno(errno, "cannot reach the worker");
        channel_close(&connection->channel);
    }
    if (error) {
        host_free(connection);
        return error;
    }
    process->connection_count++;
    *end = connection;
    return NULL;
}

oph_error *process_take_connection(struct process *process, const char *callback, bool has_worked,
                                   struct connection **out_connection) {
    lock_acquire(&process->lock);
    struct connection **link = &process->connections;
    while (*link && (*link)->callback) link = &(*link)->next;
    oph_error *error = *link ? NULL : add_connection(process, link);
    if ((*out_connection = *link)) {
        (*link)->callback = callback;
        (*link)->thread = pthread_self();
        (*link)->has_worked = has_worked;
        (*link)->idle_sequence = (*link)->channel.theirs->begun_sequence;
    }
    lock_release(&process->lock);
    return error;
}

void process_return_connection(struct process *process, struct connection *connection) {
    channel_trim(&connection->channel);
    lock_acquire(&process->lock);
    connection->callback = NULL;
    lock_release(&process->lock);
}

uint64_t process_resident_bytes(const struct process *process) {
    char numbers[128] = "";
    int file = open(text_add(TEXT(64), "/proc/%d/statm", (int)process->id), O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const char *second = read(file, numbers, sizeof numbers - 1) > 0 ? strchr(numbers, ' ') : NULL;
    close(file);
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}
