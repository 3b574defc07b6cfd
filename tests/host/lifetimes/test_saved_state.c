/* Saving and restoring resources, and whole sessions. */
#include <uninstalled/host_private.h>

#include "tapes.h"

#define BYTES(value) oph_value_tensor(value)->data, (uint64_t)oph_bytes(oph_value_tensor(value))

#define TWO_TAPES(limit)                                                                           \
    MODEL "g (int64 x) => (all) { first = tapes.Tape()  second = tapes.Tape<limit = " #limit ">()" \
          " unused = tapes.Append(second, x)  all = tapes.Append(first, x) }"
#define NOTE MODEL "g (int64 x) => (all) { tape = tapes.Note()  all = tapes.Scribble(tape, x) }"

static oph_error *try_save_tape(oph_session *session, oph_value **out_state) {
    oph_value *handle = fetch(session, "tape");
    oph_error *error = oph_resource_save(oph_value_tensor(handle), out_state);
    oph_value_release(handle);
    return error;
}

static oph_value *save_tape(oph_session *session) {
    oph_value *saved = NULL;
    oph_assert_ok(try_save_tape(session, &saved));
    return saved;
}

static oph_error *restore_tape(oph_session *session, const void *data, uint64_t bytes) {
    oph_value *handle = fetch(session, "tape");
    oph_error *error = oph_resource_restore(oph_value_tensor(handle), data, bytes);
    oph_value_release(handle);
    return error;
}

/* The state of a model after runs on 1, 2 and so on. */
static oph_value *state_after(oph_test *test, const char *model, int runs, bool of_tape) {
    oph_session *session = oph_test_session(test, model);
    for (int i = 1; i <= runs; i++) oph_assert_ok(run_error(session, i));
    oph_value *saved = of_tape ? save_tape(session) : NULL;
    if (!of_tape) oph_assert_ok(oph_session_save_state(session, NULL, 0, &saved));
    oph_session_release(session);
    return saved;
}

/* ---- One resource ---- */

static void a_resource_goes_on_from_a_saved_state(void **state) {
    oph_value *two = state_after(*state, APPEND_TO(""), 2, true);
    oph_value *none = state_after(*state, APPEND_TO(""), 0, true);
    oph_session *session = oph_test_session(*state, APPEND_TO(""));
    oph_value *handle = fetch(session, "tape");
    assert_false(oph_resource_has_changed(oph_value_tensor(handle)));
    oph_assert_ok(restore_tape(session, BYTES(two)));
    assert_true(oph_resource_has_changed(oph_value_tensor(handle)));
    assert_appends(session, 9, 1, 2, 9);
    oph_assert_ok(restore_tape(session, BYTES(none)));
    assert_appends(session, 8, 8);
    oph_value_release(handle);
    oph_session_release(session);
    oph_value_release(two);
    oph_value_release(none);
}

static void the_plugin_never_sees_damaged_data(void **state) {
    oph_value *saved = state_after(*state, APPEND_TO(""), 2, true);
    oph_session *session = oph_test_session(*state, APPEND_TO(""));
    assert_appends(session, 5, 5);
    uint8_t *data = oph_value_tensor(saved)->data;
    uint64_t bytes = (uint64_t)oph_bytes(oph_value_tensor(saved));
    for (uint64_t i = 0; i < bytes; i++) {
        oph_assert_error(restore_tape(session, data, i), OPH_BAD_FILE, "saved state");
        data[i] ^= 1 << i % 8;
        oph_assert_error(restore_tape(session, data, bytes), OPH_BAD_FILE, "saved state");
        data[i] ^= 1 << i % 8;
    }
    oph_assert_error(restore_tape(session, NULL, 0), OPH_BAD_FILE, "not a saved state");
    assert_int_equal(oph_test_take_log(*state, OPH_LOG_DEBUG, "restoring"), 0);
    assert_appends(session, 6, 5, 6);
    oph_session_release(session);
    oph_value_release(saved);
}

static void what_does_not_fit_is_refused_by_name(void **state) {
    oph_value *of_tape = state_after(*state, APPEND_TO(""), 3, true);
    oph_value *of_session = state_after(*state, APPEND_TO(""), 3, false), *none = NULL;
    oph_session *note = oph_test_session(*state, NOTE);
    oph_session *short_tape = oph_test_session(*state, APPEND_TO("<limit = 2>"));
    oph_assert_error(try_save_tape(note, &none), OPH_UNSUPPORTED, "has no `save`");
    oph_assert_error(restore_tape(note, BYTES(of_tape)), OPH_INVALID_ARGUMENT,
                     "that of a tapes.Tape");
    oph_assert_error(restore_tape(short_tape, BYTES(of_tape)), OPH_OUT_OF_RANGE, "too short");
    oph_assert_error(restore_tape(short_tape, BYTES(of_session)), OPH_INVALID_ARGUMENT,
                     "that of a session");
    oph_assert_error(oph_session_restore_state(short_tape, NULL, 0, BYTES(of_tape)),
                     OPH_INVALID_ARGUMENT, "that of one resource");
    oph_assert_error(oph_resource_save(OPH_SCALAR(int64_t, 1), &none), OPH_INVALID_ARGUMENT,
                     "not a handle");
    assert_appends(short_tape, 4, 4);
    oph_session_release(note);
    oph_session_release(short_tape);
    oph_value_release(of_tape);
    oph_value_release(of_session);
}

static void a_plugin_gets_older_states_and_never_newer_ones(void **state) {
    oph_test *test = *state;
    oph_library *first = NULL;
    oph_value *older = state_after(test, APPEND_TO(""), 1, true);
    oph_session *old_code = oph_test_session(test, APPEND_TO(""));
    oph_assert_ok(oph_host_load_plugin(test->host, TAPES, &first));
    oph_assert_ok(oph_host_unload_plugin(test->host, first));
    oph_library_release(first);
    oph_assert_ok(oph_host_load_plugin(test->host, TAPES_2, NULL));
    oph_session *new_code = oph_test_session(test, APPEND_TO(""));
    oph_assert_ok(restore_tape(new_code, BYTES(older)));
    oph_assert_logged(test, OPH_LOG_DEBUG, "restoring version 1");
    oph_value *newer = save_tape(new_code);
    oph_assert_error(restore_tape(old_code, BYTES(newer)), OPH_UNSUPPORTED,
                     "has version 2, but the plugin reads up to 1");
    oph_session_release(old_code);
    oph_session_release(new_code);
    oph_value_release(older);
    oph_value_release(newer);
}

static void only_save_may_write_a_state(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 x) => (y) { y = tapes.WriteState(x) }");
    oph_assert_error(run_error(session, 0), OPH_INVALID_ARGUMENT, "only in `save`");
    oph_session_release(session);
}

static oph_code save_nothing(oph_call *call, const void *instance) {
    (void)call, (void)instance;
    return OPH_OK;
}

static void save_with_no_restore_is_refused(void **state) {
    const oph_resource_type type = {.size = sizeof type, .name = "half.Half", .save = save_nothing};
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "half",
                               .resource_types = (const oph_resource_type *const[]){&type, NULL}};
    oph_assert_error(oph_host_register_plugin(((oph_test *)*state)->host, "half", &plugin, NULL),
                     OPH_INVALID_ARGUMENT, "both `save` and `restore`");
}

static void only_a_restore_that_succeeds_mends_a_lost_resource(void **state) {
    oph_value *too_long = state_after(*state, APPEND_TO(""), 5, true), *none = NULL;
    oph_session *session = oph_test_session(*state, APPEND_TO("<limit = 4>"));
    assert_appends(session, 7, 7);
    oph_value *saved = save_tape(session);
    assert_appends(session, 8, 7, 8);
    crash_worker(*state);
    oph_assert_error(try_save_tape(session, &none), OPH_STATE_LOST, "died");
    oph_assert_error(restore_tape(session, BYTES(too_long)), OPH_OUT_OF_RANGE, "too short");
    oph_assert_error(run_error(session, 0), OPH_STATE_LOST, "restore it");
    oph_assert_ok(restore_tape(session, BYTES(saved)));
    oph_assert_ok(oph_session_check_workers(session));
    assert_appends(session, 9, 7, 9);
    oph_session_release(session);
    oph_value_release(saved);
    oph_value_release(too_long);
}

static void a_restored_resource_is_not_loaded_afresh_in_a_new_worker(void **state) {
    oph_value *saved = state_after(*state, APPEND_TO(""), 1, true);
    oph_session *session = oph_test_session(*state, APPEND_TO(""));
    oph_assert_ok(restore_tape(session, BYTES(saved)));
    crash_worker(*state);
    oph_assert_error(run_error(session, 0), OPH_STATE_LOST, "died");
    oph_session_release(session);
    oph_value_release(saved);
}

/* ---- Sessions ---- */

static void a_session_is_restored_whole_or_not_at_all(void **state) {
    oph_value *saved = state_after(*state, TWO_TAPES(9), 3, false);
    oph_session *roomy = oph_test_session(*state, TWO_TAPES(9));
    oph_assert_ok(oph_session_restore_state(roomy, NULL, 0, BYTES(saved)));
    assert_appends(roomy, 4, 1, 2, 3, 4);

    oph_session *tight = oph_test_session(*state, TWO_TAPES(2));
    assert_appends(tight, 7, 7);
    oph_assert_error(oph_session_restore_state(tight, NULL, 0, BYTES(saved)), OPH_OUT_OF_RANGE,
                     "\"second\"");
    assert_appends(tight, 8, 7, 8);
    oph_session_release(roomy);
    oph_session_release(tight);
    oph_value_release(saved);
}

static void a_session_that_lost_its_worker_is_restored(void **state) {
    oph_value *saved = state_after(*state, TWO_TAPES(9), 1, false);
    oph_session *session = oph_test_session(*state, TWO_TAPES(9));
    assert_appends(session, 7, 7);
    crash_worker(*state);
    oph_assert_ok(oph_session_restore_state(session, NULL, 0, BYTES(saved)));
    assert_appends(session, 8, 1, 8);
    oph_session_release(session);
    oph_value_release(saved);
}

static void the_state_of_another_model_is_refused(void **state) {
    static const char *const models[][2] = {
        {TWO_TAPES(9), "has no resource first"},
        {MODEL "g () => (n) { n = tapes.Tally() }", "lacks the resource tape"},
        {NOTE, "that of a tapes.Note"},
    };
    oph_session *session = oph_test_session(*state, APPEND_TO(""));
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        oph_value *saved = state_after(*state, models[i][0], 0, false);
        oph_assert_error(oph_session_restore_state(session, NULL, 0, BYTES(saved)),
                         OPH_INVALID_ARGUMENT, models[i][1]);
        oph_value_release(saved);
    }
    oph_session_release(session);
}

static void each_use_of_a_function_keeps_its_own_resource(void **state) {
    const char *model = MODEL
        "g (int64 x) => (all) <int64 k = {50}> { unused = local.Log(k)  all = local.Log(x) }\n"
        "<domain: \"local\", opset_import: [\"tapes\" : 1]>\n"
        "Log (v) => (r) { t = tapes.Tape()  r = tapes.Append(t, v) }";
    oph_value *saved = state_after(*state, model, 2, false);
    oph_session *session = oph_test_session(*state, model);
    oph_assert_ok(oph_session_restore_state(session, NULL, 0, BYTES(saved)));
    assert_appends(session, 3, 1, 2, 3);
    oph_session_release(session);
    oph_value_release(saved);
}

static void what_cannot_be_saved_is_never_dropped_in_silence(void **state) {
    oph_value *as_loaded = state_after(*state, NOTE, 0, false), *saved = NULL;
    oph_session *note = oph_test_session(*state, NOTE);
    oph_assert_ok(oph_session_restore_state(note, NULL, 0, BYTES(as_loaded)));
    assert_appends(note, 1, 1);
    oph_assert_error(oph_session_restore_state(note, NULL, 0, BYTES(as_loaded)), OPH_UNSUPPORTED,
                     "it has changed");
    oph_assert_error(oph_session_save_state(note, NULL, 0, &saved), OPH_UNSUPPORTED, "tapes.Note");
    oph_assert_ok(oph_session_save_state(note, NULL, OPH_STATE_SKIP_UNSAVABLE, &saved));
    oph_assert_ok(oph_session_restore_state(note, NULL, 0, BYTES(saved)));
    assert_appends(note, 2, 1, 2);
    oph_value_release(saved);

    oph_session *tally = oph_test_session(*state, MODEL "g () => (n) { n = tapes.Tally() }");
    oph_assert_ok(oph_session_save_state(tally, NULL, 0, &saved));
    oph_assert_ok(oph_session_restore_state(tally, NULL, 0, BYTES(saved)));
    oph_assert_run(tally, OPH_SCALAR(int64_t, 1), NULL, 0);
    oph_assert_error(oph_session_restore_state(tally, NULL, 0, BYTES(saved)), OPH_UNSUPPORTED,
                     "cannot be set back");
    oph_value_release(saved);
    oph_assert_error(oph_session_save_state(tally, NULL, 0, &saved), OPH_UNSUPPORTED,
                     "keeps a state");
    oph_session_release(tally);
    oph_session_release(note);
    oph_value_release(as_loaded);
}

static void joining_never_sets_a_shared_resource_back(void **state) {
    const char *model = APPEND_TO("<shared_name = \"t\">");
    oph_value *none = state_after(*state, model, 0, false);
    oph_value *two = state_after(*state, model, 2, false);
    oph_host_clear_container(((oph_test *)*state)->host, "");
    oph_session *session = oph_test_session(*state, model);
    oph_assert_ok(oph_session_restore_state(session, NULL, OPH_STATE_JOIN_SHARED, BYTES(two)));
    assert_appends(session, 3, 1, 2, 3);
    oph_assert_ok(oph_session_restore_state(session, NULL, OPH_STATE_JOIN_SHARED, BYTES(two)));
    oph_assert_ok(oph_session_restore_state(session, NULL, OPH_STATE_JOIN_SHARED, BYTES(none)));
    assert_appends(session, 4, 1, 2, 3, 4);
    oph_assert_ok(oph_session_restore_state(session, NULL, 0, BYTES(none)));
    assert_appends(session, 5, 5);
    oph_session_release(session);
    oph_value_release(none);
    oph_value_release(two);
}

static void a_fed_handle_goes_by_the_name_of_its_input(void **state) {
    oph_session *owner = oph_test_session(*state, APPEND_TO(""));
    oph_session *user = oph_test_session(
        *state, MODEL "g (int64 x, int64 tape) => (all) { all = tapes.Append(tape, x) }");
    assert_int_equal(oph_session_describe(user)->inputs[1]->flags,
                     OPH_VALUE_INPUT | OPH_VALUE_MUTABLE);
    oph_value *handle = fetch(owner, "tape"), *saved = NULL;
    const oph_tensor *inputs[] = {NULL, oph_value_tensor(handle)};
    assert_appends(owner, 1, 1);
    oph_assert_ok(oph_session_save_state(user, inputs, 0, &saved));
    assert_appends(owner, 2, 1, 2);
    oph_assert_ok(oph_session_restore_state(owner, NULL, 0, BYTES(saved)));
    assert_appends(owner, 3, 1, 3);
    inputs[0] = OPH_SCALAR(int64_t, 1);
    oph_assert_error(oph_session_restore_state(user, inputs, 0, BYTES(saved)), OPH_INVALID_ARGUMENT,
                     "\"x\" is not a handle");
    oph_value_release(saved);
    oph_value_release(handle);
    oph_session_release(owner);
    oph_session_release(user);
}

static oph_error *copy_state(oph_host *host, void *context) {
    (void)host;
    oph_session **sessions = context;
    oph_value *saved = NULL;
    oph_error *error = oph_session_save_state(sessions[0], NULL, 0, &saved);
    if (!error) error = oph_session_restore_state(sessions[1], NULL, 0, BYTES(saved));
    oph_value_release(saved);
    return error;
}

static void a_failed_allocation_changes_nothing(void **state) {
    oph_test *test = *state;
    oph_session *sessions[] = {oph_test_session(test, TWO_TAPES(9)),
                               oph_test_session(test, TWO_TAPES(9))};
    assert_appends(sessions[0], 1, 1);
    assert_appends(sessions[1], 7, 7);
    oph_value *before = NULL, *after = NULL;
    oph_assert_ok(oph_session_save_state(sessions[1], NULL, 0, &before));
    for (int64_t skipped = 0;; skipped++) {
        oph_test_fail_allocation(test, skipped);
        oph_error *error = copy_state(test->host, sessions);
        if (!oph_test_stop_failing(test)) {
            oph_assert_ok(error);
            break;
        }
        oph_assert_error(error, OPH_OUT_OF_MEMORY, "");
        oph_assert_ok(oph_session_save_state(sessions[1], NULL, 0, &after));
        oph_assert_tensor_equal(oph_value_tensor(after), oph_value_tensor(before));
        oph_value_release(after);
    }
    assert_appends(sessions[1], 2, 1, 2);
    oph_value_release(before);
    oph_session_release(sessions[0]);
    oph_session_release(sessions[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(a_resource_goes_on_from_a_saved_state),
        IN_PROCESS(the_plugin_never_sees_damaged_data),
        BOTH_WAYS(what_does_not_fit_is_refused_by_name),
        IN_PROCESS(a_plugin_gets_older_states_and_never_newer_ones),
        BOTH_WAYS(only_save_may_write_a_state),
        IN_PROCESS(save_with_no_restore_is_refused),
        ISOLATED(only_a_restore_that_succeeds_mends_a_lost_resource),
        ISOLATED(a_restored_resource_is_not_loaded_afresh_in_a_new_worker),
        BOTH_WAYS(a_session_is_restored_whole_or_not_at_all),
        ISOLATED(a_session_that_lost_its_worker_is_restored),
        IN_PROCESS(the_state_of_another_model_is_refused),
        IN_PROCESS(each_use_of_a_function_keeps_its_own_resource),
        BOTH_WAYS(what_cannot_be_saved_is_never_dropped_in_silence),
        IN_PROCESS(joining_never_sets_a_shared_resource_back),
        IN_PROCESS(a_fed_handle_goes_by_the_name_of_its_input),
        IN_PROCESS(a_failed_allocation_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
