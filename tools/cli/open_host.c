/* The host of a command, which tells of its log and of a crash on standard error. */
#include <signal.h>
#include <unistd.h>

#include <uninstalled/host_private.h>

#include "commands.h"
#include "common/pip_plugins.h"

static void explain_crash(int signal_number) {
    static const char advice[] =
        "ophost: crashed. If a plugin is the cause, \"ophost check PLUGIN\" finds where.\n";
    (void)!write(STDERR_FILENO, advice, sizeof advice - 1);
    (void)raise(signal_number);
}

/* The process still dies of the signal. A sanitizer's handler says more, so it stays. */
static void explain_crashes(void) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    const struct sigaction explain = {.sa_handler = explain_crash, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        struct sigaction before;
        if (sigaction(crashes[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(crashes[i], &explain, NULL);
    }
}

static void log_line(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level == OPH_LOG_DEBUG) return;
    const char *label = level == OPH_LOG_INFO      ? ""
                        : level == OPH_LOG_WARNING ? "warning: "
                                                   : "error: ";
    (void)fprintf(stderr, "ophost: %s%s\n", label, message);
}

bool create_host(const arguments *given, int64_t threads, oph_host **out_host, problem *why) {
    static pip_plugins installed = PIP_PLUGINS(log_line);
    explain_crashes();
    oph_host_options options = {.size = sizeof options,
                                .flags =
                                    option_count(given, "no-rewrites") ? OPH_HOST_NO_REWRITES : 0,
                                .threads = threads,
                                .log = log_line,
                                .user_data = &installed,
                                .find_plugin = pip_plugins_find};
    return succeeded(oph_host_create(&options, out_host), why);
}

bool open_host(const arguments *given, int64_t threads, oph_host **out_host, problem *why) {
    if (!create_host(given, threads, out_host, why)) return false;
    for (int i = 0; i < option_count(given, "plugin"); i++) {
        const char *plugin = option_text(given, "plugin", i);
        if (!succeeded(oph_host_load_plugin(*out_host, plugin, NULL), why)) return false;
    }
    return true;
}
