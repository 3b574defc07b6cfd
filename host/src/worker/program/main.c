/* ophost-worker: the process in which the host runs isolated plugins. Only the host starts it.
 *
 * The main thread runs no code of a plugin. It takes the host's orders, and ends the process when
 * the host has gone. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "worker/program/crash.h"
#include "worker/program/job.h"

/* How often to look for the host's death where the kernel cannot tell of it. */
enum { POLL_MILLISECONDS = 200 };

static oph_host *host;
static struct job *jobs;
static uint64_t memory_limit;

/* The limit is on private writable memory, so it leaves out code and the channels. It is raised for
 * each job's stack, which is counted whether or not it is used. */
static void raise_memory_limit(uint64_t bytes) {
    struct rlimit limit;
    if (!memory_limit || getrlimit(RLIMIT_DATA, &limit) != 0) return;
    if (__builtin_add_overflow(memory_limit, bytes, &memory_limit)) memory_limit = UINT64_MAX;
    limit.rlim_cur = memory_limit < limit.rlim_max ? memory_limit : limit.rlim_max;
    setrlimit(RLIMIT_DATA, &limit);
}

static void open_channel(int32_t index, int file) {
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    pthread_attr_destroy(&attributes);
    raise_memory_limit(stack_bytes);

    struct job *job = host_allocate(host, sizeof *job);
    if (!job || channel_attach(&job->channel, file)) crash_with_cause("it cannot open a channel");
    job->host = host;
    job->index = index;
    job->next = jobs;
    jobs = job;
    pthread_mutex_init(&job->lock, NULL);
    if (pthread_create(&job->thread, NULL, job_serve, job) != 0)
        crash_with_cause("it cannot start a thread");
}

static void take_order(void) {
    struct order order;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){&order, sizeof order},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(CONTROL_SOCKET, &message, MSG_CMSG_CLOEXEC);
    if (length < 0 && errno == EINTR) return;
    if (length != sizeof order) _exit(EXIT_FAILURE);
    if (order.kind == ORDER_QUIT) crash_quit();
    for (const struct job *job = jobs; order.kind == ORDER_ABANDON && job; job = job->next)
        if (job->index == order.channel) crash_abandon(job->thread);
    if (order.kind != ORDER_OPEN_CHANNEL) return;
    int file = -1;
    if (CMSG_FIRSTHDR(&message)) memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    open_channel(order.channel, file);
}

/* The socket alone would stay open in a child that the host has forked. PR_SET_PDEATHSIG would come
 * when the thread that spawned the worker ends. */
static _Noreturn void take_orders(pid_t parent) {
    struct pollfd watched[] = {{.fd = CONTROL_SOCKET, .events = POLLIN},
                               {.fd = (int)syscall(SYS_pidfd_open, parent, 0), .events = POLLIN}};
    while (getppid() == parent && !watched[1].revents)
        if (poll(watched, 2, watched[1].fd < 0 ? POLL_MILLISECONDS : -1) > 0 && watched[0].revents)
            take_order();
    _exit(EXIT_FAILURE);
}

/* The arguments are the host's process id, the memory limit, and a name for `ps` to show. */
int main(int count, char **arguments) {
    if (count != 4 || fcntl(CONTROL_SOCKET, F_SETFD, FD_CLOEXEC) != 0) {
        (void)fputs(WORKER_PROGRAM " runs isolated plugins for ophost, which starts it.\n", stderr);
        return 2;
    }
    closefrom(CONTROL_SOCKET + 1);
    /* It is in the background of any terminal, and may be killed with output in its buffer. */
    (void)signal(SIGTTOU, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    crash_install_handlers();
    if (oph_host_create(NULL, &host)) crash_with_cause("it ran out of memory");
    memory_limit = strtoull(arguments[2], NULL, 10);
    raise_memory_limit(0);
    take_orders((pid_t)strtol(arguments[1], NULL, 10));
}
