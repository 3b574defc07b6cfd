/* `ophost serve`: opens the port and the folder, and then waits for signals. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/openblas.h"
#include "crash.h"
#include "serve/base/blocks.h"
#include "serve/base/log.h"
#include "serve/http/listener.h"
#include "shutdown.h"

static void reload_until_stopped(model_repository *repository) {
    while (shutdown_wait_for_hangup()) {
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

static int serve(const arguments *given, problem *why) {
    server_settings settings;
    int status = settings_read(given, &settings, why);
    if (status != STATUS_SUCCESS) return status;
    if (!limit_openblas(settings.threads, why)) return STATUS_FAILURE;
    blocks_prepare();
    if (!shutdown_watch(&settings, why)) return STATUS_FAILURE;
    allow_many_files();
    crash_watch();

    server_listener listener;
    if (!listener_open(&settings, &listener, why)) return STATUS_FAILURE;
    memory_budget budget;
    budget_init(&budget, (size_t)settings.request_bytes, settings.deadline_milliseconds);
    model_repository *repository = NULL;
    http_server *server = NULL;
    bool started = repository_open(&settings, &repository, why) &&
                   http_start(&settings, repository, &budget, listener.socket, &server, why);
    close(listener.socket);
    if (started) {
        crash_set_repository(repository);
        shutdown_attach(server, repository);
        log_event(OPH_LOG_INFO, "listening on %s", listener.url);
        reload_until_stopped(repository);
        http_close_connections(server);
        shutdown_attach(NULL, NULL);
        crash_set_repository(NULL);
        http_free(server);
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
