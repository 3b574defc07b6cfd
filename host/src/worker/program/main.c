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
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "worker/program/crash.h"
#include "worker/program/job.h"
#include "worker/program/memory_limit.h"

/* How often to look for the host's death where the kernel cannot tell of it. */
enum { POLL_MILLISECONDS = 200 };

static oph_host *host;
static struct job *jobs;

static void open_channel(int32_t index, int file) {
    memory_limit_allow_job();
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

/* The processes that plugins have started are in the worker's group, and end with it. */
static _Noreturn void end_with_host(void) {
    kill(-getpid(), SIGKILL);
    _exit(EXIT_FAILURE);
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
    if (length != sizeof order) end_with_host();
    if (order.kind == ORDER_QUIT) crash_quit();
    for (const struct job *job = jobs; order.kind == ORDER_ABANDON && job; job = job->next)
        if (job->index == order.channel) crash_abandon(job->thread);
    if (order.kind != ORDER_OPEN_CHANNEL) return;
    int file = -1;
    if (CMSG_FIRSTHDR(&message)) memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    open_channel(order.channel, file);
}

/* The socket alone would stay open in a child that the host has forked. The signal for a parent's
 * death also comes when the thread that spawned the worker ends, so it only wakes one that was
 * stopped. */
static _Noreturn void take_orders(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    struct pollfd watched[] = {{.fd = CONTROL_SOCKET, .events = POLLIN},
                               {.fd = (int)syscall(SYS_pidfd_open, parent, 0), .events = POLLIN}};
    while (getppid() == parent && !watched[1].revents)
        if (poll(watched, 2, watched[1].fd < 0 ? POLL_MILLISECONDS : -1) > 0 && watched[0].revents)
            take_order();
    end_with_host();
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
    memory_limit_set(strtoull(arguments[2], NULL, 10));
    take_orders((pid_t)strtol(arguments[1], NULL, 10));
}
