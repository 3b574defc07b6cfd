/* Signatures, registration, versions and kernels. */
#include <uninstalled/host_private.h>

#include "ops.h"

static oph_code set_to_user_data(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(const int64_t *)call->user_data;
    return OPH_OK;
}

static oph_error *register_ops(oph_test *test, const char *name, const oph_op *first,
                               const oph_op *second, oph_library **out_library) {
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "mine",
                               .ops = (const oph_op *const[]){first, second, NULL}};
    return oph_host_register_plugin(test->host, name, &plugin, out_library);
}

#define OP(...)                                                                                    \
    (&(const oph_op){.size = sizeof(oph_op), .compute = set_to_user_data, .signature = __VA_ARGS__})
#define MINE(version) "<ir_version: 10, opset_import: [\"mine\" : " #version "]>\n"

static void a_signature_is_described_in_full(void **state) {
    oph_library *library = NULL;
    oph_assert_ok(register_ops(
        *state, "one",
        OP("Op<n: int, f?: float, s: strings = [\"a\\\"b\", \"\"], k: floats = [1, -inf]>"
           "(a: T[*S, n, 3, ?], rest?: U...) -> (b?: int64[]) where T: float | bool"),
        NULL, &library));
    const oph_op_info *op = oph_library_describe(library)->ops[0];
    assert_string_equal(op->name, "Op");
    assert_int_equal(op->attributes[0]->flags, 0);
    assert_int_equal(op->attributes[1]->flags, OPH_ARGUMENT_OPTIONAL);
    assert_null(op->attributes[1]->default_value);
    assert_string_equal(op->attributes[2]->default_value->strings[0].data, "a\"b");
    assert_true(op->attributes[3]->default_value->floats[1] < -1e38F);
    const oph_dtype dtypes[] = {OPH_FLOAT16, OPH_FLOAT32, OPH_FLOAT64, OPH_BOOL};
    assert_int_equal(op->inputs[0]->dtype_count, 4);
    assert_memory_equal(op->inputs[0]->dtypes, dtypes, sizeof dtypes);
    assert_int_equal(op->inputs[0]->dim_count, 4);
    assert_string_equal(op->inputs[0]->dims[0], "*S");
    assert_int_equal(op->inputs[1]->flags, OPH_ARGUMENT_OPTIONAL | OPH_ARGUMENT_VARIADIC);
    assert_int_equal(op->inputs[1]->dim_count, -1);
    assert_int_equal(op->outputs[0]->dim_count, 0);
    oph_library_release(library);
}

static void each_class_of_types_has_its_members(void **state) {
#define FLOATS "float16 float32 float64 "
#define SIGNED "int8 int16 int32 int64 "
#define UNSIGNED "uint8 uint16 uint32 uint64 "
    static const char *const cases[][2] = {
        {"Op(x: T) -> () where T: float", FLOATS},
        {"Op(x: T) -> () where T: signed", SIGNED},
        {"Op(x: T) -> () where T: unsigned", UNSIGNED},
        {"Op(x: T) -> () where T: integer", SIGNED UNSIGNED},
        {"Op(x: T) -> () where T: number", FLOATS SIGNED UNSIGNED},
        {"Op(x: T) -> () where T: data", FLOATS SIGNED UNSIGNED "bool string "},
        {"Op(x: T) -> ()", FLOATS SIGNED UNSIGNED "bool string handle "},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        oph_library *library = NULL;
        oph_assert_ok(register_ops(*state, "one", OP(cases[i][0]), NULL, &library));
        const oph_argument_info *x = oph_library_describe(library)->ops[0]->inputs[0];
        char names[256] = "", *end = names;
        for (int64_t j = 0; j < x->dtype_count; j++)
            end = stpcpy(stpcpy(end, oph_dtype_name(x->dtypes[j])), " ");
        assert_string_equal(names, cases[i][1]);
        oph_assert_ok(oph_host_unload_plugin(((oph_test *)*state)->host, library));
        oph_library_release(library);
    }
}

static void an_unloaded_library_can_take_turns_with_its_rival(void **state) {
    oph_test *test = *state;
    oph_library *libraries[2];
    for (int i = 0; i < 2; i++) {
        oph_assert_ok(register_ops(test, "one", OP("Op(x: T) -> (y: T)"), NULL, &libraries[i]));
        oph_assert_ok(oph_host_unload_plugin(test->host, libraries[i]));
    }
    for (int i = 0; i < 2; i++) {
        oph_assert_ok(oph_host_restore_plugin(test->host, libraries[i]));
        oph_assert_ok(oph_host_restore_plugin(test->host, libraries[i]));
        oph_error *error = oph_host_restore_plugin(test->host, libraries[!i]);
        assert_ptr_equal(oph_error_clashing_library(error), libraries[i]);
        oph_assert_error(error, OPH_ALREADY_EXISTS, "is already registered");
        oph_assert_ok(oph_host_unload_plugin(test->host, libraries[i]));
    }
    for (int i = 0; i < 2; i++) oph_library_release(libraries[i]);
}

static void a_graph_lists_its_imports_and_those_of_its_functions(void **state) {
    static const char text[] = "<ir_version: 10, opset_import: [\"a\" : 1, \"f\" : 1]>\n"
                               "g (float x) => (y) { y = f.F(x) }\n"
                               "<domain: \"f\", opset_import: [\"b\" : 1]>\n"
                               "F (x) => (y) { y = b.Op(x) }";
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_parse(((oph_test *)*state)->host, text, strlen(text),
                                  OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    const char *const expected[] = {"a", "f", "b"};
    for (int i = 0; i < 3; i++)
        assert_string_equal(oph_graph_imported_domain(graph, i), expected[i]);
    assert_null(oph_graph_imported_domain(graph, 3));
    assert_null(oph_graph_imported_domain(graph, -1));
    oph_graph_release(graph);
}

static void a_gradient_ops_arguments_are_matched_by_name(void **state) {
    oph_library *library = NULL;
    oph_assert_ok(register_ops(*state, "one", OP("Op(a: T, bs: T...) -> (y: T, z?: T)"),
                               OP("OpGrad(z: T, y_grad: T, other?: T, bs: T...)"
                                  " -> (bs_grad?: T, a_grad: T)"),
                               &library));
    const oph_op_info *const *ops = oph_library_describe(library)->ops;
    const oph_match expected[] = {{OPH_MATCH_OUTPUT, 1},  {OPH_MATCH_OUTPUT_GRADIENT, 0},
                                  {OPH_MATCH_NOTHING, 0}, {OPH_MATCH_INPUT, 1},
                                  {OPH_MATCH_NOTHING, 0}, {OPH_MATCH_INPUT_GRADIENT, 0}};
    oph_match matches[6];
    oph_assert_ok(oph_op_match_gradient(ops[0], ops[1], matches));
    assert_memory_equal(matches, expected, sizeof expected);
    oph_assert_error(oph_op_match_gradient(ops[1], ops[0], matches), OPH_INVALID_ARGUMENT,
                     "\"mine.Op\" has the input \"a\", which is not the name");
    oph_library_release(library);
}

static void a_bad_signature_is_refused_with_its_column(void **state) {
    static const char *const cases[][2] = {
        {"Op(x: float32) (y: float32)", "column 16: expected \"->\""},
        {"Op(x: flaot32) -> ()", "\"flaot32\" is not a type"},
        {"Op(x: T, x: T) -> ()", "two arguments called \"x\""},
        {"Op(xs: T..., y: T) -> ()", "only the last argument can be variadic"},
        {"Op(x: T[*A, *B]) -> ()", "only one \"*\""},
        {"Op(x: T[A], y: T[*A]) -> ()", "both with and without"},
        {"Op(x: mut float32) -> ()", "only a resource can be \"mut\""},
        {"Op<a: int = 1.5>() -> ()", "expected a 64-bit integer"},
        {"Op<a: string = \"x>() -> ()", "the string has no end"},
        {"Op<a>() -> ()", "expected \":\""},
        {"Op(x: T) -> () where U: float", "no argument has the type \"U\""},
        {"Op() -> () extra", "expected the end"},
        {"", "expected the name of the op"},
        {"Op<a: int, a: int>() -> ()", "two attributes called \"a\""},
        {"Op<a: graph>() -> ()", "expected int, float, string"},
        {"Op<a: float>(x: T[a]) -> ()", "only an int attribute can be a dimension"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(register_ops(*state, "bad", OP(cases[i][0]), NULL, NULL),
                         OPH_INVALID_ARGUMENT, cases[i][1]);
    oph_assert_error(register_ops(*state, "bad", OP("Op(h: resource<a.B>) -> ()"), NULL, NULL),
                     OPH_NOT_FOUND, "bad: op \"mine.Op\": it uses resource<a.B>");
    oph_assert_libraries(*state, 0);
}

static void an_op_whose_parts_do_not_fit_is_refused(void **state) {
    const struct {
        const oph_op *op;
        const char *message;
    } cases[] = {
        {OP("Op() -> ()", .destroy = oph_free), "it has `destroy` but no `create`"},
        {OP("Op(x?: T) -> (y: T)", .flags = OPH_OP_ALIASES_INPUT),
         "needs a first input and output that are not optional"},
        {OP("Op() -> ()", .since = -1), "the `since` of an op is -1"},
        {OP(NULL), "an op has no signature"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(register_ops(*state, "bad", cases[i].op, NULL, NULL), OPH_INVALID_ARGUMENT,
                         cases[i].message);
    oph_assert_error(register_ops(*state, "bad", OP("Op() -> ()"), OP("Op() -> ()"), NULL),
                     OPH_ALREADY_EXISTS, "version 1 is declared twice");
    oph_assert_libraries(*state, 0);
}

static void count_release(void *count) {
    ++*(int64_t *)count;
}

static void a_clash_names_both_and_registers_nothing(void **state) {
    int64_t releases = 0;
    oph_assert_ok(register_ops(*state, "first.so", OP("A() -> (y: int64[])"), NULL, NULL));
    oph_assert_error(register_ops(*state, "second.so",
                                  OP("B() -> (y: int64[])", .user_data = &releases,
                                     .release_user_data = count_release),
                                  OP("A() -> (y: int64[])"), NULL),
                     OPH_ALREADY_EXISTS,
                     "second.so: op \"mine.A\" (version 1) is already registered by first.so");
    assert_int_equal(releases, 1);
    oph_assert_error(test_session_error(*state, MINE(1) "g () => (int64 y) { y = mine.B() }"),
                     OPH_NOT_FOUND, "no op \"mine.B\"");
}

static void a_model_keeps_its_version_when_the_plugin_gains_one(void **state) {
    int64_t one = 1;
    int64_t three = 3;
    oph_assert_ok(register_ops(*state, "both", OP("A() -> (y: int64[])", .user_data = &one),
                               OP("A() -> (y: int64[])", .user_data = &three, .since = 3), NULL));
#define GRAPH "g () => (int64 y) { y = mine.A() }"
    const char *const models[] = {MINE(1) GRAPH, MINE(2) GRAPH, MINE(3) GRAPH};
    for (int i = 0; i < 3; i++) {
        oph_session *session = oph_test_session(*state, models[i]);
        oph_assert_run(session, OPH_SCALAR(int64_t, i < 2 ? 1 : 3), NULL, 0);
        oph_session_release(session);
    }
    oph_assert_error(test_session_error(*state, MINE(4) GRAPH), OPH_UNSUPPORTED,
                     "imports version 4 of domain \"mine\", but both serves versions up to 3");
}

static void one_plugin_adds_a_kernel_to_the_op_of_another(void **state) {
    oph_test *test = *state;
    int64_t general = 1;
    int64_t special = 2;
    oph_assert_ok(
        register_ops(test, "op", OP("A(x: T) -> (y: int64[])", .user_data = &general), NULL, NULL));
    const oph_kernel kernel = {.size = sizeof kernel,
                               .op = "mine.A",
                               .dtype = OPH_INT32,
                               .compute = set_to_user_data,
                               .user_data = &special};
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "other",
                               .kernels = (const oph_kernel *const[]){&kernel, NULL}};
    oph_assert_ok(oph_host_register_plugin(test->host, "kernel", &plugin, NULL));
    oph_error *clash = oph_host_register_plugin(test->host, "again", &plugin, NULL);
    assert_string_equal(oph_library_describe(oph_error_clashing_library(clash))->path, "kernel");
    assert_null(oph_error_clashing_library(NULL));
    oph_assert_error(clash, OPH_ALREADY_EXISTS,
                     "a cpu kernel of \"mine.A\" for int32 is already registered by kernel");

    const oph_node node = UNARY_NODE("mine", "A", "x", "y");
    oph_session *session = NULL;
    oph_graph *lone = NULL;
    oph_assert_ok(oph_graph_create_op(test->host, &node, NULL, &lone));
    oph_assert_ok(oph_session_create(lone, NULL, &session));
    oph_graph_release(lone);
    oph_assert_run(session, OPH_SCALAR(int64_t, 2), OPH_INPUTS(OPH_SCALAR(int32_t, 0)));
    oph_assert_run(session, OPH_SCALAR(int64_t, 1), OPH_INPUTS(OPH_SCALAR(float, 0)));
    oph_session_release(session);
}

static void a_newer_plugin_loads_unless_it_needs_what_is_missing(void **state) {
    oph_test *test = *state;
    struct {
        oph_op op;
        int64_t later_field;
    } newer = {{.size = sizeof newer, .signature = "A() -> ()", .compute = set_to_user_data}, 1};
    oph_assert_error(register_ops(test, "new.so", &newer.op, NULL, NULL), OPH_UNSUPPORTED,
                     "of oph_op, which this host (API version 2)");
    newer.later_field = 0;
    oph_assert_ok(register_ops(test, "new.so", &newer.op, NULL, NULL));

    const oph_op older = {.size = offsetof(oph_op, infer),
                          .signature = "B() -> ()",
                          .compute = set_to_user_data,
                          .flags = 1 << 30};
    oph_assert_ok(register_ops(test, "old.so", &older, NULL, NULL));
    oph_assert_error(register_ops(test, "flag.so", OP("C() -> ()", .flags = 1 << 30), NULL, NULL),
                     OPH_UNSUPPORTED, "flag 0x40000000");
    const oph_plugin needy = {.size = sizeof needy,
                              .domain = "needy",
                              .oldest_api_version = 7,
                              .needed_feature = "sparse tensors"};
    oph_assert_error(
        oph_host_register_plugin(test->host, "needy.so", &needy, NULL), OPH_UNSUPPORTED,
        "needy.so: it needs sparse tensors from API version 7, but this host has version 2");
}

static void unknown_ops_are_all_listed_at_once(void **state) {
    oph_assert_error(
        test_session_error(
            *state, MODEL
            "g (float x) => (float z) { y = test.Havle(x) w = local.Halve(y) z = local.Nope(w) }"),
        OPH_NOT_FOUND,
        "no ops \"test.Havle\" at version 1 (did you mean \"Halve\"?), \"local.Halve\" at version "
        "1 "
        "(domain \"test\" has one), \"local.Nope\" at version 1 (no plugin serves its domain: load "
        "one, or put local.so on OPHOST_PLUGIN_PATH); loaded: test ops");
}

static void hosts_share_nothing(void **state) {
    oph_test *test = *state;
    oph_host *other = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_host_create(&test->options, &other));
    oph_assert_error(oph_test_create_session(
                         other, MODEL "g (float x) => (float y) { y = test.Halve(x) }", &session),
                     OPH_NOT_FOUND, "loaded: nothing");
    oph_host_release(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(a_signature_is_described_in_full),
        oph_unit_test(each_class_of_types_has_its_members),
        oph_unit_test(an_unloaded_library_can_take_turns_with_its_rival),
        oph_unit_test(a_graph_lists_its_imports_and_those_of_its_functions),
        oph_unit_test(a_gradient_ops_arguments_are_matched_by_name),
        oph_unit_test(a_bad_signature_is_refused_with_its_column),
        oph_unit_test(an_op_whose_parts_do_not_fit_is_refused),
        oph_unit_test(a_clash_names_both_and_registers_nothing),
        oph_unit_test(a_model_keeps_its_version_when_the_plugin_gains_one),
        oph_unit_test(one_plugin_adds_a_kernel_to_the_op_of_another),
        oph_unit_test(a_newer_plugin_loads_unless_it_needs_what_is_missing),
        ops_test(unknown_ops_are_all_listed_at_once),
        ops_test(hosts_share_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
