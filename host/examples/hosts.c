/* Sessions share a named resource within a host, and never between hosts. */
#include "example.h"

static const char model[] = "count (int64 amount) => (int64 total) {"
                            "    handle = counter.Counter<shared_name = \"visits\">()"
                            "    total = counter.Increment(handle, amount)"
                            "}";

static void visit(const char *who, oph_host *host, uint64_t flags) {
    const oph_session_options options = {.size = sizeof options, .flags = flags};
    oph_session *session = open_text(host, model, &options);
    int64_t total = 0;
    check(run_scalar(session, 1, &total));
    printf("%s: %d\n", who, (int)total);
    oph_session_release(session);
}

/* The argument is the plugin built from sdk/examples/counter.c. */
int main(int argc, char **argv) {
    if (argc != 2) return 2;
    oph_host *hosts[2];
    for (int i = 0; i < 2; i++) {
        check(oph_host_create(NULL, &hosts[i]));
        check(oph_host_load_plugin(hosts[i], argv[1], NULL));
    }
    visit("one host", hosts[0], 0);
    visit("the same host", hosts[0], 0);
    visit("another host", hosts[1], 0);
    visit("own containers", hosts[0], OPH_SESSION_OWN_CONTAINERS);
    for (int i = 0; i < 2; i++) oph_host_release(hosts[i]);
    return 0;
}
