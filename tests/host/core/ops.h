/* Small ops in the domain "test", each of which leans on one feature of the host. */
#ifndef TESTS_HOST_OPS_H
#define TESTS_HOST_OPS_H

#include <ophost/testing.h>

/* How often the callbacks have run since test_ops_register. */
struct test_counts {
    _Atomic int64_t halves;
    _Atomic int64_t reshape_inferences;
    _Atomic int64_t prepares;
    _Atomic int64_t loads;
    _Atomic int64_t waiting; /* runs that are inside Wait now */
};
extern struct test_counts test_counts;

oph_error *test_ops_register(oph_host *host);

/* A test whose host has the ops. */
int test_ops_setup(void **state);
#define ops_test(function)                                                                         \
    cmocka_unit_test_setup_teardown(function, test_ops_setup, oph_test_teardown)

/* The first line of a model, so that its graph starts on line 2. */
#define MODEL "<ir_version: 10, opset_import: [\"\" : 21, \"test\" : 1, \"local\" : 1]>\n"
#define FUNCTION "<domain: \"local\", opset_import: [\"\" : 21, \"test\" : 1, \"local\" : 1]>\n"

#define SESSION_OPTIONS(...)                                                                       \
    (&(oph_session_options){.size = sizeof(oph_session_options), __VA_ARGS__})

oph_error *test_create_session(oph_host *host, const char *text, const oph_session_options *options,
                               oph_session **out_session);

/* The error of creating a session, which is released if there is none. */
oph_error *test_session_error(oph_test *test, const char *text);

/* The error of a full run, whose outputs are released if there is none. */
oph_error *test_run_error(oph_session *session, const oph_tensor *const *inputs,
                          int64_t input_count);

/* A run that fetches one value, which must equal `expected`. */
void assert_fetch(oph_session *session, const char *name, const oph_tensor *expected,
                  const oph_tensor *const *inputs, int64_t input_count);

/* The inferred type of a value reads `expected`. */
void assert_type(const oph_session *session, const char *name, const char *expected);

/* The initializer of a node with one input and one output. */
#define UNARY_NODE(domain_, op_, input, output)                                                    \
    {                                                                                              \
        .size = sizeof(oph_node), .domain = (domain_), .op = (op_),                                \
        .inputs = (const char *[]){input}, .input_count = 1, .outputs = (const char *[]){output},  \
        .output_count = 1                                                                          \
    }

/* A float32 tensor with no elements. */
#define EMPTY(...)                                                                                 \
    (&(const oph_tensor){.dtype = OPH_FLOAT32,                                                     \
                         .rank = OPH_DETAIL_LENGTH(int64_t, __VA_ARGS__),                          \
                         .shape = (const int64_t[]){__VA_ARGS__}})

#endif
