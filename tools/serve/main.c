/* `ophost serve`: opens the port and the folder, and then waits for signals. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/openblas.h"
#include "crash.h"
#include "http.h"
#include "listener.h"
#include "log.h"

/* Every thread inherits the mask, so these arrive only where they are waited for. */
static sigset_t block_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static void reload_until_stopped(model_repository *repository, const sigset_t *signals) {
    for (int number = 0; sigwait(signals, &number) == 0 && number == SIGHUP;) {
        problem why;
        if (repository_reload(repository, &why))
            log_event(OPH_LOG_INFO, "reloaded the folder");
        else
            log_event(OPH_LOG_ERROR, "%s", why.text);
    }
}

/* The usual soft limit of 1,024 is there for select, which nothing here uses. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* Nothing can be released while they go on, and no plugin's destructor may run. */
static _Noreturn void abandon_stuck_runs(void) {
    log_event(OPH_LOG_ERROR, "stopped without the runs that are stuck");
    _exit(STATUS_FAILURE);
}

static int serve(const arguments *given, problem *why) {
    server_settings settings;
    int status = settings_read(given, &settings, why);
    if (status != STATUS_SUCCESS) return status;
    if (!limit_openblas(settings.threads, why)) return STATUS_FAILURE;
    sigset_t signals = block_signals();
    allow_many_files();
    crash_watch();

    server_listener listener;
    if (!listener_open(&settings, &listener, why)) return STATUS_FAILURE;
    model_repository *repository = NULL;
    http_server *server = NULL;
    bool started = repository_open(&settings, &repository, why) &&
                   http_start(&settings, repository, listener.socket, &server, why);
    close(listener.socket);
    if (started) {
        crash_set_repository(repository);
        log_event(OPH_LOG_INFO, "listening on %s", listener.url);
        reload_until_stopped(repository, &signals);
        log_event(OPH_LOG_INFO, "draining");
        if (!http_stop(server)) abandon_stuck_runs();
        crash_set_repository(NULL);
    }
    repository_close(repository);
    return started ? STATUS_SUCCESS : STATUS_FAILURE;
}

int main(int count, char **words) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    command serve_command = serve_description;
    serve_command.run = serve;
    return status_after_output(command_run(&serve_command, count, words));
}
