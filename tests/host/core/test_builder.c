/* Building graphs through the C interface, and what it refuses. */
#include "ops.h"

static oph_graph *parse(oph_host *host, const char *text) {
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    return graph;
}

/* Takes over the reference to `body`. */
static void add_function(oph_graph *graph, const char *domain, const char *name, oph_graph *body) {
    oph_assert_ok(oph_graph_add_function(graph, domain, name, body));
    oph_graph_release(body);
}

/* Takes over the reference to the graph. */
static oph_session *open_session(oph_graph *graph) {
    oph_session *session = NULL;
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_graph_release(graph);
    return session;
}

/* ---- Functions ---- */

static void a_function_can_be_called_before_the_graph_that_has_it(void **state) {
    oph_host *host = ((oph_test *)*state)->host;
    oph_graph *late = parse(host, "late (p) => (p) {}");
    /* It hides an op, too. */
    add_function(late, "test", "Halve", parse(host, "twice (p) => (q) { q = test.Add(p, p) }"));
    oph_graph *graph =
        parse(host, "g (float x) => (float y) { a = test.Halve(x)  y = local.Late(a) }");
    add_function(graph, "local", "Late", late);
    oph_session *session = open_session(graph);
    oph_assert_run(session, OPH_SCALAR(float, 6), OPH_INPUTS(OPH_SCALAR(float, 3)));
    oph_session_release(session);
}

static void two_bodies_cannot_share_a_name(void **state) {
    oph_host *host = ((oph_test *)*state)->host;
    oph_graph *graph = parse(host, "g (float x) => (float y) { y = local.F(x) }");
    for (int i = 0; i < 2; i++) add_function(graph, "local", "F", parse(host, "f (p) => (p) {}"));
    oph_assert_error(oph_session_create(graph, NULL, &(oph_session *){NULL}), OPH_ALREADY_EXISTS,
                     "function \"local.F\" is defined twice");
    oph_assert_error(oph_graph_serialize(graph, &(oph_value *){NULL}), OPH_ALREADY_EXISTS,
                     "function \"local.F\" is defined twice");
    oph_graph_release(graph);
}

static void graphs_cannot_nest_without_end(void **state) {
    oph_host *host = ((oph_test *)*state)->host;
    oph_graph *inner = parse(host, "g () => () {}");
    oph_assert_error(oph_graph_add_function(inner, "local", "F", inner), OPH_INVALID_ARGUMENT,
                     "graph \"g\" cannot contain itself");
    for (int depth = 0; depth < 64; depth++) {
        oph_graph *outer = parse(host, "g () => () {}");
        add_function(outer, "local", "F", inner);
        inner = outer;
    }
    oph_graph *outer = parse(host, "g () => () {}");
    oph_assert_error(oph_graph_add_function(outer, "local", "F", inner), OPH_LIMIT_EXCEEDED,
                     "deeper than the limit of 64");
    oph_graph_release(outer);
    oph_graph_release(inner);
}

/* ---- A parameter in several places ---- */

/* y = x + 3 w, where the model and two functions each have w. */
static oph_graph *tied_model(oph_host *host) {
    oph_parameter *parameter = NULL;
    oph_assert_ok(oph_parameter_create(host, OPH_SCALAR(float, 1), &parameter));
    oph_graph *graph =
        parse(host, MODEL
              "g (float x) => (float y) { a = local.F(x)  b = local.G(a)  y = test.Add(b, w) }");
    oph_assert_ok(oph_graph_add_parameter(graph, "w", parameter));
    for (int i = 0; i < 2; i++) {
        oph_graph *body = parse(host, "f (p) => (q) { q = test.Add(p, bias) }");
        oph_assert_ok(oph_graph_add_parameter(body, "bias", parameter));
        add_function(graph, "local", i ? "F" : "G", body);
    }
    oph_parameter_release(parameter);
    return graph;
}

static oph_error *save_and_load(oph_host *host, oph_graph *graph, oph_graph **out_graph) {
    oph_value *value = NULL;
    oph_error *error = oph_graph_serialize(graph, &value);
    const oph_tensor *bytes = oph_value_tensor(value);
    if (!error)
        error = oph_graph_parse(host, bytes->data, (uint64_t)oph_count(bytes), OPH_FORMAT_ONNX,
                                NULL, out_graph);
    oph_value_release(value);
    return error;
}

static oph_error *copy_model(oph_host *host, void *graph) {
    oph_graph *copy = NULL;
    oph_error *error = save_and_load(host, graph, &copy);
    oph_graph_release(copy);
    return error;
}

static void a_parameter_in_several_places_is_loaded_as_one(void **state) {
    oph_test *test = *state;
    oph_graph *original = tied_model(test->host);
    oph_graph *graph = NULL;
    oph_assert_ok(save_and_load(test->host, original, &graph));
    assert_true(oph_test_fail_each_allocation(test, copy_model, original) > 10);
    oph_graph_release(original);
    oph_parameter *parameter = oph_graph_find_parameter(graph, "w");
    oph_session *session = open_session(graph);
    oph_assert_run(session, OPH_SCALAR(float, 103), OPH_INPUTS(OPH_SCALAR(float, 100)));
    oph_assert_ok(oph_parameter_assign(parameter, OPH_SCALAR(float, 5)));
    oph_assert_run(session, OPH_SCALAR(float, 115), OPH_INPUTS(OPH_SCALAR(float, 100)));
    oph_session_release(session);
}

/* `calls` may use F, which adds 10 unless it is given something else to add. */
static oph_graph *model_with_default(oph_host *host, const char *calls) {
    char text[256];
    (void)snprintf(text, sizeof text, "g (float x) => (float y) { %s }", calls);
    oph_graph *graph = parse(host, text);
    add_function(
        graph, "local", "F",
        parse(host, "f (float q, float p) => (r) <float q = {10}> { r = test.Add(p, q) }"));
    return graph;
}

static void assert_default_gives(oph_test *test, const char *calls, float expected) {
    oph_graph *graphs[2] = {model_with_default(test->host, calls)};
    oph_assert_ok(save_and_load(test->host, graphs[0], &graphs[1]));
    assert_true(oph_test_fail_each_allocation(test, copy_model, graphs[0]) > 10);
    for (int i = 0; i < 2; i++) {
        oph_session *session = open_session(graphs[i]);
        oph_assert_run(session, OPH_SCALAR(float, expected), OPH_INPUTS(OPH_SCALAR(float, 3)));
        oph_session_release(session);
    }
}

static void an_input_of_a_function_may_have_a_default(void **state) {
    oph_test *test = *state;
    assert_default_gives(test, "y = local.F(\"\", x)", 13);
    assert_default_gives(test, "y = local.F(x, x)", 6);
    oph_graph *mixed = model_with_default(test->host, "a = local.F(\"\", x)  y = local.F(x, a)");
    oph_assert_error(oph_graph_serialize(mixed, &(oph_value *){NULL}), OPH_UNSUPPORTED,
                     "either all calls of \"F\" must pass \"q\", or none");
    oph_session *session = open_session(mixed);
    oph_assert_run(session, OPH_SCALAR(float, 16), OPH_INPUTS(OPH_SCALAR(float, 3)));
    oph_session_release(session);
}

/* ---- Paths ---- */

static void a_path_can_be_redirected(void **state) {
    oph_graph *graph = parse(((oph_test *)*state)->host,
                             MODEL "g () => (string p) { p = test.Path<file = \"old.fst\">() }");
    oph_assert_error(oph_graph_redirect_path(graph, "old.fst", "new.fst"), OPH_INVALID_ARGUMENT,
                     "\"new.fst\" is not an absolute path");
    oph_assert_ok(oph_graph_redirect_path(graph, "old.fst", "/new.fst"));
    oph_session *session = open_session(graph);
    oph_assert_run(session, OPH_SCALAR(oph_string, OPH_TEXT("/new.fst")), NULL, 0);
    assert_string_equal(oph_session_describe(session)->paths[0], "old.fst");
    oph_session_release(session);
}

/* ---- Refusals ---- */

static void a_malformed_attribute_or_list_is_refused(void **state) {
    const struct {
        oph_attribute attribute;
        const char *message;
    } cases[] = {
#define ATTRIBUTE(...) {.size = sizeof(oph_attribute), __VA_ARGS__}
        {{.size = 3}, "an oph_attribute has size 3"},
        {ATTRIBUTE(.kind = OPH_ATTRIBUTE_INT), "an attribute has no name"},
        {ATTRIBUTE(.name = "a", .kind = 77), "attribute \"a\" has the unknown kind 77"},
        {ATTRIBUTE(.name = "a", .kind = OPH_ATTRIBUTE_TENSOR),
         "attribute \"a\" of kind tensor has no value"},
        {ATTRIBUTE(.name = "a", .kind = OPH_ATTRIBUTE_STRING, .strings = &(oph_string){NULL, 1}),
         "attribute \"a\" has a bad string"},
        {ATTRIBUTE(.name = "a", .kind = OPH_ATTRIBUTE_TENSOR,
                   .tensor = &(oph_tensor){.dtype = OPH_INT8}),
         "attribute \"a\": a int8[] tensor has no data"},
    };
    oph_graph *graph = parse(((oph_test *)*state)->host, "g (float x) => (float x) {}");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        oph_node node = UNARY_NODE("test", "Halve", "x", "y");
        node.attributes = (const oph_attribute *[]){&cases[i].attribute};
        node.attribute_count = 1;
        oph_assert_error(oph_graph_add_node(graph, &node), OPH_INVALID_ARGUMENT, cases[i].message);
    }
    oph_assert_error(oph_graph_add_node(
                         graph, &(oph_node){.size = sizeof(oph_node), .op = "A", .input_count = 2}),
                     OPH_INVALID_ARGUMENT, "a node of A: a list of 2 items is not valid");
    oph_session *session = open_session(graph);
    assert_int_equal(oph_session_describe(session)->node_count, 0);
    oph_session_release(session);
}

static void a_malformed_type_is_refused(void **state) {
    const struct {
        oph_type type;
        oph_code code;
        const char *message;
    } cases[] = {
#define TYPE(...) {.size = sizeof(oph_type), __VA_ARGS__}
        {TYPE(.dtype = 0x18005), OPH_UNSUPPORTED, "DLPack code 5, 128 bits and 1 lanes"},
        {TYPE(.rank = -2), OPH_INVALID_ARGUMENT, "the type of \"x\": rank -2 is negative"},
        {TYPE(.rank = 33), OPH_LIMIT_EXCEEDED, "rank 33 is above the limit of 32"},
        {TYPE(.rank = 1), OPH_INVALID_ARGUMENT, "rank 1 comes with no shape"},
        {TYPE(.dtype = OPH_HANDLE, .rank = 1, .dims = &(oph_dim){1}), OPH_INVALID_ARGUMENT,
         "a handle is a scalar, not of rank 1"},
    };
    oph_graph *graph = parse(((oph_test *)*state)->host, "g () => () {}");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(oph_graph_add_input(graph, "x", &cases[i].type), cases[i].code,
                         cases[i].message);
    oph_graph_release(graph);
}

static void a_constant_is_a_tensor_of_the_same_host(void **state) {
    oph_test *test = *state;
    oph_graph *graph = parse(test->host, "g () => () {}");
    oph_session *session = oph_test_session(test, MODEL "g () => (h) { h = test.New() }");
    oph_value *handle = oph_test_run(session, NULL, 0);
    oph_assert_error(oph_graph_add_constant(graph, "h", handle), OPH_INVALID_ARGUMENT,
                     "a handle cannot be a constant");
    oph_assert_error(
        oph_parameter_create(test->host, oph_value_tensor(handle), &(oph_parameter *){NULL}),
        OPH_INVALID_ARGUMENT, "a handle cannot be used here");
    oph_value_release(handle);
    oph_session_release(session);

    oph_host *other = NULL;
    oph_value *foreign = NULL;
    oph_assert_ok(oph_host_create(&test->options, &other));
    oph_assert_ok(oph_value_create(other, OPH_INT8, 0, NULL, &foreign));
    oph_assert_error(oph_graph_add_constant(graph, "c", foreign), OPH_INVALID_ARGUMENT,
                     "the constant belongs to another host than graph \"g\"");
    oph_value_release(foreign);
    oph_host_release(other);
    oph_graph_release(graph);
}

static void a_domain_has_one_version_and_domains_have_a_limit(void **state) {
    oph_graph *graph = parse(((oph_test *)*state)->host, "g () => () {}");
    for (int i = 0; i < 1024; i++) {
        char domain[16];
        (void)snprintf(domain, sizeof domain, "d%d", i);
        oph_assert_ok(oph_graph_import(graph, domain, 1));
    }
    oph_assert_ok(oph_graph_import(graph, "d0", 1));
    oph_assert_error(oph_graph_import(graph, "d0", 2), OPH_INVALID_ARGUMENT,
                     "at both version 1 and 2");
    oph_assert_error(oph_graph_import(graph, "more", 1), OPH_LIMIT_EXCEEDED,
                     "than the limit of 1024");
    oph_graph_release(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(a_function_can_be_called_before_the_graph_that_has_it),
        ops_test(two_bodies_cannot_share_a_name),
        ops_test(graphs_cannot_nest_without_end),
        ops_test(a_parameter_in_several_places_is_loaded_as_one),
        ops_test(an_input_of_a_function_may_have_a_default),
        ops_test(a_path_can_be_redirected),
        ops_test(a_malformed_attribute_or_list_is_refused),
        ops_test(a_malformed_type_is_refused),
        ops_test(a_constant_is_a_tensor_of_the_same_host),
        ops_test(a_domain_has_one_version_and_domains_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
