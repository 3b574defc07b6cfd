/* Ops that break their contract with the host get an error that names the fault, and leak nothing.
 */
#include "ops.h"

#define VECTOR_OF(size)                                                                            \
    1, &(const oph_dim) {                                                                          \
        size                                                                                       \
    }
#define CALLBACK(name, result)                                                                     \
    static oph_code name(oph_call *call) {                                                         \
        (void)call;                                                                                \
        return result;                                                                             \
    }

CALLBACK(do_nothing, OPH_OK)
CALLBACK(fail_silently, 99)
CALLBACK(fail_plainly, (call->api->fail)(call, OPH_OUT_OF_RANGE, "100%d"))
CALLBACK(allocate_three, oph_allocate_output(call, 0, VECTOR_OF(3)) ? OPH_OK : OPH_FAILED)
CALLBACK(allocate_negative, oph_allocate_output(call, 0, VECTOR_OF(-3)) ? OPH_OK : OPH_FAILED)
CALLBACK(allocate_second, oph_allocate_output(call, 1, VECTOR_OF(3)) ? OPH_OK : OPH_FAILED)
CALLBACK(allocate_prepared, oph_allocate_prepared(call, 8) ? OPH_OK : OPH_FAILED)
CALLBACK(take_device_scratch, oph_device_scratch(call, 8) ? OPH_OK : OPH_FAILED)
CALLBACK(take_endless_scratch, oph_scratch(call, UINT64_MAX) ? OPH_OK : OPH_FAILED)
CALLBACK(give_resource, oph_output_resource(call, 0, NULL))
CALLBACK(give_second_resource, oph_output_resource(call, 1, oph_allocate(call, 8)))
CALLBACK(load_unknown, oph_load_resource(call, "test.Halve", NULL, 0, &(oph_resource *){NULL}))
CALLBACK(infer_three, oph_set_output_shape(call, 0, VECTOR_OF(3)))
CALLBACK(infer_negative, oph_set_output_shape(call, 0, VECTOR_OF(-3)))
CALLBACK(infer_deep, oph_set_output_shape(call, 0, 33, (const oph_dim[33]){0}))
CALLBACK(infer_bool, oph_set_output_dtype(call, 0, OPH_BOOL))

static oph_code give_bad_string(oph_call *call) {
    *oph_strings(oph_output(call, 0)) = (oph_string){NULL, 5};
    return OPH_OK;
}

static oph_code quote_the_input(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    return oph_fail(call, OPH_UNSUPPORTED, "not %s%s for %s", oph_dtype_text(call, x->dtype),
                    oph_shape_text(call, x->rank, x->dims),
                    oph_dtype_text(call, oph_output_type(call, 0)->dtype));
}

/* Registers the op as bad.Op, runs it on two floats unless it takes nothing, and unloads it. */
static oph_error *run_op(oph_test *test, oph_op op) {
    static const oph_resource_type type = {
        .size = sizeof type, .name = "bad.Thing", .destroy = oph_free};
    op.size = sizeof op;
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "bad",
                               .ops = (const oph_op *const[]){&op, NULL},
                               .resource_types = (const oph_resource_type *const[]){&type, NULL}};
    oph_library *library = NULL;
    oph_assert_ok(oph_host_register_plugin(test->host, "bad", &plugin, &library));
    const char *text = oph_library_describe(library)->ops[0]->input_count
                           ? "g (float[N] x) => (y) { y = bad.Op(x) }"
                           : "g (float[N] x) => (y) { y = bad.Op() }";
    oph_session *session = NULL;
    oph_error *error = oph_test_create_session(test->host, text, &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(OPH_VECTOR(float, 1, 2)));
    oph_session_release(session);
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    oph_library_release(library);
    return error;
}

#define TO(outputs) .signature = "Op(x: float32[N]) -> (" outputs ")"
#define LOADING                                                                                    \
    .signature =                                                                                   \
        "Op<container: string = \"\", shared_name: string = \"\">() -> (y: resource<bad.Thing>)"

static void a_broken_contract_is_named_as_a_fault(void **state) {
    static const struct {
        oph_op op;
        const char *fault;
        const char *message;
    } cases[] = {
        {{TO("y: float32[N]"), .compute = fail_silently},
         "silent failure",
         "failed with code 99 (unknown code) and gave no message"},
        {{TO("y: float32[M]"), .compute = do_nothing},
         "unwritten output",
         "did not call oph_allocate_output"},
        {{TO("y: resource<bad.Thing>"), .compute = do_nothing},
         "unwritten output",
         "did not set the handle \"y\""},
        {{LOADING, .compute = do_nothing},
         "unwritten output",
         "without calling oph_output_resource"},
        {{TO("y: string[]"), .compute = give_bad_string},
         "bad string",
         "a string has length 5 and no data"},
        {{TO("y: float32[N]"), .compute = allocate_three},
         "shape disagrees with inference",
         "gives \"y\" the shape [3], but [2] was inferred"},
        {{TO("y: float32[N]"), .compute = do_nothing, .infer = infer_three},
         "shape disagrees with inference",
         "gives \"y\" the shape [3], but it must be [2]"},
        {{TO("y: T[N]"), .compute = do_nothing},
         "shape disagrees with inference",
         "gives the type of \"y\""},
        {{TO("y: float32[3]"), .flags = OPH_OP_ALIASES_INPUT},
         "shape disagrees with inference",
         "float32[2] cannot be seen as float32[3]"},
        {{TO("y: float32[N], z?: float32[M]"), .compute = allocate_second},
         "misuse of the host",
         "for output 1, which is absent"},
        {{TO("y: float32[N], z?: resource<bad.Thing>"), .compute = give_second_resource},
         "misuse of the host",
         "for output 1, which is absent"},
        {{TO("y: float32[N]"), .compute = give_resource},
         "misuse of the host",
         "which is not a resource"},
        {{TO("y: float32[N]"), .compute = allocate_prepared},
         "misuse of the host",
         "only in `prepare`"},
        {{TO("y: float32[N]"), .compute = take_device_scratch},
         "misuse of the host",
         "only by a kernel on a device"},
        {{TO("y: float32[N]"), .compute = infer_three}, "misuse of the host", "only in `infer`"},
        {{TO("y: float32[N]"), .compute = do_nothing, .infer = allocate_three},
         "misuse of the host",
         "only in `compute`"},
        {{LOADING, .compute = allocate_three},
         "misuse of the host",
         "a loading op sets its output with oph_output_resource"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        oph_error *error = run_op(*state, cases[i].op);
        const char *fault = oph_error_fault(error);
        oph_assert_error(error, error ? oph_error_code(error) : OPH_FAILED, cases[i].message);
        assert_string_equal(fault ? fault : cases[i].message, cases[i].fault);
    }
}

static void what_an_op_cannot_have_is_refused(void **state) {
    static const struct {
        oph_op op;
        oph_code code;
        const char *message;
    } cases[] = {
        {{TO("y: float32[N]"), .compute = fail_plainly}, OPH_OUT_OF_RANGE, "(bad.Op): 100%d"},
        {{TO("y: float32[N]")}, OPH_UNSUPPORTED, "the op has no CPU kernel"},
        {{TO("y: float32[M]"), .compute = allocate_negative},
         OPH_INVALID_ARGUMENT,
         "dimension 0 of a shape is -3"},
        {{TO("y: float32[N]"), .compute = take_endless_scratch},
         OPH_OUT_OF_MEMORY,
         "out of memory for 18446744073709551615 bytes"},
        {{TO("y: float32[N]"), .compute = load_unknown},
         OPH_NOT_FOUND,
         "no loading op \"test.Halve\" is registered"},
        {{TO("y: float32"), .infer = infer_negative},
         OPH_INVALID_ARGUMENT,
         "the shape [-3], with a negative size"},
        {{TO("y: float32"), .infer = infer_deep},
         OPH_LIMIT_EXCEEDED,
         "rank 33, above the limit of 32"},
        {{TO("y: float32"), .infer = infer_bool},
         OPH_INVALID_ARGUMENT,
         "\"y\" would be bool, which the signature does not allow"},
        {{TO("y: int8"), .infer = quote_the_input}, OPH_UNSUPPORTED, "not float32[N] for int8"},
        {{.signature = "Op<n: int = -1>(x: float32[n]) -> (y: int8)"},
         OPH_INVALID_ARGUMENT,
         "attribute \"n\" is -1, but a size cannot be negative"},
        {{.signature = "Op<n: int = 3>(x: float32[n]) -> (y: int8[])", .compute = do_nothing},
         OPH_INVALID_ARGUMENT,
         "\"x\" has shape [2], but must be [n] with n = 3"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(run_op(*state, cases[i].op), cases[i].code, cases[i].message);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static oph_code fail_with_two_causes(oph_call *call) {
    int *releases = call->user_data;
    oph_call_set_cause(call, &releases[0], count_release);
    oph_code code = oph_fail(call, OPH_FAILED, "thrown");
    oph_call_set_cause(call, &releases[1], count_release);
    oph_call_set_cause(call, &releases[2], count_release);
    return code;
}

static void an_error_keeps_its_first_cause_and_releases_each_once(void **state) {
    int releases[3] = {0};
    oph_error *error = run_op(*state, (oph_op){TO("y: float32[N]"), .compute = fail_with_two_causes,
                                               .user_data = releases});
    assert_ptr_equal(oph_error_cause(error, count_release), &releases[1]);
    assert_null(oph_error_cause(error, free));
    assert_null(oph_error_fault(error));
    assert_memory_equal(releases, ((int[]){1, 0, 1}), sizeof releases);
    oph_assert_error(error, OPH_FAILED, "thrown");
    assert_memory_equal(releases, ((int[]){1, 1, 1}), sizeof releases);
}

static oph_code release_what_is_borrowed(oph_call *call) {
    oph_code code = oph_output_resource(call, 0, oph_allocate(call, 8));
    if (!code) oph_release(call, *(oph_resource **)oph_output(call, 0)->data);
    call->api->log(call, OPH_LOG_WARNING, "two\nlines");
    return code;
}

static void releasing_a_borrowed_resource_is_logged_and_does_no_harm(void **state) {
    oph_assert_ok(run_op(
        *state, (oph_op){TO("y: resource<bad.Thing>"), .compute = release_what_is_borrowed}));
    oph_assert_logged(*state, OPH_LOG_ERROR,
                      "bad.Op released bad.Thing #1, to which it holds no reference");
    oph_assert_logged(*state, OPH_LOG_WARNING, "two lines");
    oph_assert_destroyed(*state, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(a_broken_contract_is_named_as_a_fault),
        ops_test(what_an_op_cannot_have_is_refused),
        ops_test(an_error_keeps_its_first_cause_and_releases_each_once),
        ops_test(releasing_a_borrowed_resource_is_logged_and_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
