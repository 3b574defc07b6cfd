/* Reports of signals and of exit(), with a backtrace. The process is lost by then, so this uses
 * functions that a signal handler should not, under an alarm that ends it if one of them hangs. */
#include "worker/program/crash.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "loader/copy.h"
#include "loader/elf.h"
#include "worker/protocol.h"

#define ABANDON_SIGNAL (SIGRTMAX - 1)

enum { MOST_FRAMES = 48, MOST_FRAMES_SHOWN = 12, ALARM_SECONDS = 2, HANDLER_STACK_BYTES = 1 << 16 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
static _Thread_local int32_t blamed_channel = NO_CHANNEL;
static _Thread_local bool is_watched;
static atomic_bool is_quitting;
static pid_t worker_id; /* a child that a plugin has forked has the handlers too */

/* Each frame outside this program, as "risky.so+0x11a9 (name)". addr2line takes that offset. */
static void write_backtrace(struct text *text, bool is_in_handler) {
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    int shown = 0;
    bool has_trampoline = is_in_handler;
    for (int i = 0; i < count && shown < MOST_FRAMES_SHOWN; i++) {
        Dl_info where;
        if (!dladdr(frames[i], &where)) continue;
        if (where.dli_fbase == &__ehdr_start && shown) break;
        if (where.dli_fbase == &__ehdr_start) continue;
        if (has_trampoline) {
            has_trampoline = false;
            continue;
        }
        /* A return address is that of the instruction after the call. */
        size_t offset =
            (size_t)((char *)frames[i] - (char *)where.dli_fbase) - (shown || !is_in_handler);
        size_t length = 0;
        const char *name = copy_original_name(path_file_name(where.dli_fname), &length);
        text_add(text, "%s%.*s+0x%zx", shown++ ? " < " : "backtrace: ", (int)length, name, offset);
        if (where.dli_sname) text_add(text, " (%.80s)", where.dli_sname);
    }
}

/* Only the first thread to get here reports. Without a cause it sends a second report, with the
 * backtrace, which may fail on a broken stack. */
static void report(int signal_number, const char *cause, bool is_in_handler) {
    static atomic_flag is_reporting = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_reporting)) pause();
    (void)signal(SIGALRM, SIG_DFL);
    alarm(ALARM_SECONDS);
    struct report words = {.channel = blamed_channel, .signal = signal_number};
    struct text text = text_in(words.text, sizeof words.text);
    if (cause) text_append(&text, cause);
    send(CONTROL_SOCKET, &words, sizeof words, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (cause) return;
    write_backtrace(&text, is_in_handler);
    send(CONTROL_SOCKET, &words, sizeof words, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void handle_signal(int number) {
    if (getpid() == worker_id) report(number, NULL, true);
    if (number == ABANDON_SIGNAL) kill(getpid(), SIGKILL);
    /* The default action comes when this returns, and leaves a core if those are wanted. */
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

void crash_install_handlers(void) {
    worker_id = getpid();
    void *frame = NULL;
    backtrace(&frame, 1); /* loads the unwinder while that is safe */
    struct sigaction action = {.sa_handler = handle_signal, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGALRM);
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        sigaction(fatal_signals[i], &action, NULL);
    sigaction(ABANDON_SIGNAL, &action, NULL);
    crash_watch_exit();
}

void crash_watch_thread(int32_t channel) {
    blamed_channel = channel;
    if (is_watched) return;
    is_watched = true;
    /* For a stack that has overflowed. The threads of a worker never end. */
    stack_t stack = {.ss_size = HANDLER_STACK_BYTES + (size_t)SIGSTKSZ};
    stack.ss_sp =
        mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, NULL);
    sigset_t fatal;
    sigemptyset(&fatal);
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        sigaddset(&fatal, fatal_signals[i]);
    pthread_sigmask(SIG_UNBLOCK, &fatal, NULL);
}

static void handle_exit(int status, void *unused) {
    (void)unused;
    if (is_quitting || getpid() != worker_id) return;
    report(0, NULL, false);
    (void)fflush(NULL);
    _exit(status);
}

void crash_watch_exit(void) {
    on_exit(handle_exit, NULL);
}

void crash_quit(void) {
    is_quitting = true;
    exit(EXIT_SUCCESS);
}

void crash_abandon(pthread_t thread) {
    pthread_kill(thread, ABANDON_SIGNAL);
}

void crash_with_cause(const char *cause) {
    report(0, cause, false);
    _exit(EXIT_FAILURE);
}
