/* Calling one op with new buffers each time. */
#include "example.h"

int main(void) {
    oph_host *host = NULL;
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_caller *caller = NULL;
    check(oph_host_create(NULL, &host));
    const oph_node node = {.size = sizeof node,
                           .op = "Neg",
                           .inputs = (const char *[]){"x"},
                           .input_count = 1,
                           .outputs = (const char *[]){"y"},
                           .output_count = 1};
    check(oph_graph_create_op(host, &node, NULL, &graph));
    check(oph_session_create(graph, NULL, &session));
    check(oph_caller_create(session, NULL, &caller));

    float numbers[] = {1, 2, 3};
    float negated[3];
    for (int i = 0; i < 3; i++) {
        const oph_tensor *x = &(oph_tensor){.data = &numbers[i], .dtype = OPH_FLOAT32};
        const oph_tensor *y = &(oph_tensor){.data = &negated[i], .dtype = OPH_FLOAT32};
        check(oph_caller_call(caller, &x, 1, &y, 1, NULL));
    }
    printf("%g %g %g\n", negated[0], negated[1], negated[2]);

    oph_caller_release(caller);
    oph_session_release(session);
    oph_graph_release(graph);
    oph_host_release(host);
    return 0;
}
