/* A session that was opened and run before a fork works in both processes. */
#include <sys/wait.h>
#include <unistd.h>

#include "example.h"

static void report(const char *who, oph_session *session) {
    int64_t total = 0;
    check(run_scalar(session, 1000000, &total));
    printf("%s: %lld\n", who, (long long)total);
    (void)fflush(stdout);
}

int main(void) {
    oph_host *host = NULL;
    check(oph_host_create(&(oph_host_options){.size = sizeof(oph_host_options), .threads = 2},
                          &host));
    oph_session *session = open_text(host, SUM_MODEL, NULL);
    report("before", session);

    int status = 0;
    pid_t child = fork();
    if (child < 0 || (child > 0 && waitpid(child, &status, 0) != child)) return 1;
    report(child ? "parent" : "child", session);
    oph_session_release(session);
    oph_host_release(host);
    return status != 0;
}
