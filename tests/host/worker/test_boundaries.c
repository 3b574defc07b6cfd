/* What stays on each side: code, descriptors and pointers. And a worker's life beside its host's.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <uninstalled/host_private.h>

#include "workers.h"

#define BOTH "<ir_version: 10, opset_import: [\"risky\" : 1, \"borrower\" : 1]>\n"

struct text {
    char data[64];
};

static struct text proc_path(int64_t process, const char *name) {
    struct text path;
    (void)snprintf(path.data, sizeof path.data, "/proc/%d/%s", (int)process, name);
    return path;
}

static void the_host_never_maps_the_plugin(void **state) {
    oph_library *library = load_risky(*state, NULL);
    assert_null(dlopen(RISKY, RTLD_NOW | RTLD_NOLOAD));
    assert_string_equal(oph_library_describe(library)->domain, "risky");
    assert_ptr_equal(load_risky(*state, NULL), library);
    assert_true(worker_info(library).process_id != getpid());
}

static void a_plugin_is_loaded_in_one_way_at_a_time(void **state) {
    oph_test *test = *state;
    oph_library *library = load_risky(test, NULL);
    oph_assert_error(oph_host_load_plugin(test->host, RISKY, NULL), OPH_ALREADY_EXISTS,
                     "it is already loaded in a worker");
    oph_assert_ok(oph_host_load_plugin(test->host, "risky", NULL));
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    oph_assert_ok(oph_host_load_plugin(test->host, RISKY, &library));
    assert_false(oph_library_describe_worker(library, NULL));
    oph_library_release(library);
    oph_assert_error(oph_host_load_isolated(test->host, RISKY, NULL, NULL), OPH_ALREADY_EXISTS,
                     "it is already loaded in this process");
    oph_assert_error(oph_host_load_isolated(test->host, "risky", NULL, NULL), OPH_ALREADY_EXISTS,
                     "it is already loaded in this process");
}

static void a_host_can_isolate_the_plugins_that_it_finds(void **state) {
    oph_test *test = *state;
    oph_host_options options = test->options;
    char folder[] = RISKY;
    *strrchr(folder, '/') = '\0';
    options.plugin_path = folder;
    options.flags = 0;
    oph_host *host = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_host_create(&options, &host));
    oph_assert_ok(oph_host_isolate(host, NULL));
    oph_assert_ok(oph_test_create_session(host, RISK_MODEL, &session));
    assert_true(oph_library_describe_worker(oph_session_describe(session)->libraries[0], NULL));
    oph_session_release(session);
    oph_host_release(host);
}

static void add_bytes(void *total, const oph_library_info *plugin, uint64_t bytes) {
    if (strcmp(plugin->domain, "risky") == 0) *(uint64_t *)total += bytes;
}

static uint64_t bytes_of_risky(oph_host *host) {
    uint64_t total = 0;
    oph_host_measure_plugins(host, add_bytes, &total);
    return total;
}

/* Each of the two states is one int64. */
static void assert_states_are_measured(oph_test *test, oph_library *library) {
    oph_session *session =
        create_session(test, MODEL "g () => (a, b) { a = risky.Tick()  b = risky.Tick() }", 0);
    assert_int_equal(bytes_of_risky(test->host), 16);
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    assert_int_equal(bytes_of_risky(test->host), 16);
    oph_session_release(session);
    assert_int_equal(bytes_of_risky(test->host), 0);
}

static void what_a_plugin_allocates_is_measured_in_either_process(void **state) {
    oph_test *test = *state;
    oph_library *library = NULL;
    oph_assert_ok(oph_host_load_plugin(test->host, RISKY, &library));
    assert_states_are_measured(test, library);
    oph_library_release(library);
    oph_assert_ok(oph_host_load_isolated(test->host, RISKY, NULL, &library));
    assert_states_are_measured(test, library);
    oph_library_release(library);
}

static void a_dead_worker_holds_nothing_and_is_not_started_to_say_so(void **state) {
    oph_test *test = *state;
    oph_library *library = load_risky(test, NULL);
    oph_session *session = create_session(test, MODEL "g () => (a) { a = risky.Tick() }", 0);
    assert_int_equal(bytes_of_risky(test->host), 8);
    crash_worker(test);
    assert_int_equal(bytes_of_risky(test->host), 0);
    assert_int_equal(worker_info(library).process_id, 0);
    oph_session_release(session);
}

static void bad_options_are_refused(void **state) {
    oph_host *host = ((oph_test *)*state)->host;
    oph_assert_error(oph_host_isolate(host, WORKER_OPTIONS(.grace_microseconds = -1)),
                     OPH_INVALID_ARGUMENT, "grace period");
    oph_assert_error(
        oph_host_load_isolated(host, RISKY, WORKER_OPTIONS(.save_crashes = RISKY), NULL),
        OPH_IO_ERROR, "cannot save failing calls in");
    oph_assert_error(oph_host_load_isolated(host, "./absent.so", NULL, NULL), OPH_NOT_FOUND,
                     "absent.so");
}

static void device_kernels_are_refused_by_name(void **state) {
    setenv("BORROWER_HAS_DEVICE", "1", 1);
    oph_error *error = oph_host_load_isolated(((oph_test *)*state)->host, BORROWER, NULL, NULL);
    unsetenv("BORROWER_HAS_DEVICE");
    oph_assert_error(error, OPH_UNSUPPORTED, "it has a cuda kernel of \"risky.Pass\"");
}

static void an_instance_never_reaches_a_kernel_in_another_process(void **state) {
    oph_test *test = *state;
    const char *const plugins[] = {RISKY, BORROWER};
    for (int isolated = 0; isolated < 2; isolated++) {
        oph_test_reopen(test, 0, 1);
        oph_assert_ok(oph_host_load_isolated(test->host, plugins[isolated], NULL, NULL));
        oph_assert_ok(oph_host_load_plugin(test->host, plugins[!isolated], NULL));
        oph_session *session =
            oph_test_session(test, BOTH "g () => (y) { h = risky.Load()  y = borrower.Double(h) }");
        oph_assert_error(run_error(session, NULL, 0), OPH_INVALID_ARGUMENT,
                         isolated ? "lives in the host's process, but the op runs in a worker"
                                  : "lives in a worker, but the op runs in the host's process");
        oph_session_release(session);

        /* The borrower's kernel needs nothing of an op in this process. */
        oph_error *error = oph_test_create_session(
            test->host, MODEL "g (int64 x) => (y) { y = risky.Pass(x) }", &session);
        oph_assert_error(error, isolated ? OPH_OK : OPH_UNSUPPORTED,
                         isolated ? "" : "in another process");
        if (!isolated) continue;
        oph_assert_run(session, OPH_SCALAR(int64_t, 42), OPH_INPUTS(OPH_SCALAR(int64_t, 1)));
        oph_session_release(session);
    }
}

static void a_kernel_shares_the_worker_of_its_op_in_either_order(void **state) {
    oph_test *test = *state;
    const char *const plugins[] = {RISKY, BORROWER};
    setenv("BORROWER_HAS_KERNEL_ONLY", "1", 1);
    for (int first = 0; first < 2; first++) {
        oph_test_reopen(test, 0, 1);
        oph_assert_ok(oph_host_load_isolated(test->host, plugins[first], NULL, NULL));
        oph_assert_ok(oph_host_load_isolated(test->host, plugins[!first], NULL, NULL));
        oph_session *session =
            oph_test_session(test, MODEL "g (int64 x) => (y) { y = risky.Pass(x) }");
        oph_assert_run(session, OPH_SCALAR(int64_t, 42), OPH_INPUTS(OPH_SCALAR(int64_t, 1)));
        oph_session_release(session);
    }
    unsetenv("BORROWER_HAS_KERNEL_ONLY");
}

static oph_code make_own(oph_call *call) {
    static int own;
    return oph_output_resource(call, 0, &own);
}

static oph_code peek(oph_call *call) {
    *(bool *)oph_output(call, 0)->data = oph_input_resource(call, 0) != NULL;
    return OPH_OK;
}

static oph_code load_risky_number(oph_call *call) {
    oph_resource *resource = NULL;
    return oph_load_resource(call, "risky.Load", NULL, 0, &resource);
}

static void a_handle_of_any_type_can_only_be_passed_on(void **state) {
    oph_test *test = *state;
    const oph_op *const ops[] = {
        &(oph_op){sizeof(oph_op), "Make() -> (h: resource<own.Own>)", .compute = make_own},
        &(oph_op){sizeof(oph_op), "Peek(h: T) -> (y: bool[])", .compute = peek},
        &(oph_op){sizeof(oph_op), "Borrow() -> (y: bool[])", .compute = load_risky_number}, NULL};
    const oph_resource_type *const types[] = {
        &(oph_resource_type){sizeof(oph_resource_type), "own.Own", .version = 1}, NULL};
    oph_assert_ok(oph_host_register_plugin(
        test->host, "own", &(oph_plugin){sizeof(oph_plugin), "own", ops, .resource_types = types},
        NULL));
    load_risky(test, NULL);
#define OWN "<ir_version: 10, opset_import: [\"risky\" : 1, \"own\" : 1]>\n"
    oph_session *session = oph_test_session(
        test, OWN "g () => (y) { a = own.Make()  b = risky.Pass(a)  y = own.Peek(b) }");
    oph_assert_run(session, OPH_SCALAR(bool, true), NULL, 0);
    oph_session_release(session);
    const char *const refused[] = {OWN "g () => (y) { a = risky.New()  y = own.Peek(a) }",
                                   OWN "g () => (y) { y = own.Borrow() }"};
    for (int i = 0; i < 2; i++) {
        session = oph_test_session(test, refused[i]);
        oph_assert_error(run_error(session, NULL, 0), OPH_INVALID_ARGUMENT, "in a worker");
        oph_session_release(session);
    }
}

/* ---- The process ---- */

static void a_worker_has_none_of_the_descriptors_of_its_host(void **state) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    load_risky(*state, NULL);
    close(ends[1]);
    char byte = 0;
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
}

static void *load_on_thread(void *test) {
    return load_risky(test, NULL);
}

static void a_worker_outlives_the_thread_that_spawned_it(void **state) {
    pthread_t thread;
    void *library = NULL;
    assert_int_equal(pthread_create(&thread, NULL, load_on_thread, *state), 0);
    pthread_join(thread, &library);
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    usleep(20000);
    oph_assert_ok(take_risk(session, RISK_NONE));
    assert_int_equal(worker_info(library).restart_count, 0);
    oph_session_release(session);
}

static long count_ticks(int64_t process) {
    FILE *file = fopen(proc_path(process, "stat").data, "re");
    char line[1024];
    assert_non_null(fgets(line, sizeof line, file));
    (void)fclose(file);
    char *at = strrchr(line, ')');
    for (int i = 0; i < 12; i++) at = strchr(at + 1, ' ');
    long ticks = strtol(at, &at, 10);
    return ticks + strtol(at, NULL, 10);
}

static void an_idle_worker_uses_no_processor_time(void **state) {
    int64_t worker = worker_info(load_risky(*state, NULL)).process_id;
    long before = count_ticks(worker);
    usleep(300000);
    assert_in_range(count_ticks(worker) - before, 0, 1);
}

/* The host here is a child, with a child of its own that keeps the worker's socket open. */
static void kill_host_of_hung_worker(void **state, bool stops_worker) {
    int ends[2];
    assert_int_equal(pipe(ends) | prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t host = fork();
    if (host == 0) {
        pid_t ids[] = {(pid_t)worker_info(load_risky(*state, NULL)).process_id, 0};
        oph_session *session = oph_test_session(*state, RISK_MODEL);
        if ((ids[1] = fork()) == 0) _exit(pause());
        if (write(ends[1], ids, sizeof ids) == sizeof ids) take_risk(session, RISK_HANG);
        _exit(1);
    }
    pid_t ids[2];
    assert_int_equal(read(ends[0], ids, sizeof ids), sizeof ids);
    usleep(20000);
    if (stops_worker) kill(ids[0], SIGSTOP);
    kill(host, SIGKILL);
    assert_int_equal(waitpid(host, NULL, 0), host);
    assert_int_equal(waitpid(ids[0], NULL, 0), ids[0]);
    kill(ids[1], SIGKILL);
    waitpid(ids[1], NULL, 0);
    close(ends[0]);
    close(ends[1]);
}

static void a_hung_worker_ends_when_its_host_is_killed(void **state) {
    kill_host_of_hung_worker(state, false);
}

static void a_stopped_worker_ends_when_its_host_is_killed(void **state) {
    kill_host_of_hung_worker(state, true);
}

static void what_a_plugin_has_started_ends_with_its_worker(void **state) {
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    load_risky(*state, NULL);
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    oph_value *id = oph_test_run(
        session, OPH_INPUTS(OPH_SCALAR(int64_t, RISK_LEAVE_CHILD), OPH_VECTOR(float, 0)));
    pid_t child = (pid_t)oph_f32(oph_value_tensor(id))[0];
    crash_worker(*state);
    assert_int_equal(waitpid(child, NULL, 0), child);
    oph_value_release(id);
    oph_session_release(session);
}

static void the_exit_of_a_forked_child_is_not_the_workers(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *session = oph_test_session(test, RISK_MODEL);
    for (int i = 0; i < 3; i++) oph_assert_ok(take_risk(session, RISK_FORK_AND_EXIT));
    oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "(risky_write_nowhere)");
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGSEGV");
    oph_session_release(session);
}

static void the_threads_of_a_loop_leave_the_memory_limit_to_the_plugin(void **state) {
#ifdef SANITIZED
    print_message("a sanitizer's shadow memory is past any limit\n");
    skip();
#endif
    oph_test_reopen(*state, 0, 16);
    load_risky(*state, WORKER_OPTIONS(.memory_limit = 64 << 20));
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    oph_assert_ok(take_risk(session, RISK_MALLOC_AFTER_LOOP));
    oph_assert_error(take_risk(session, RISK_MALLOC_MUCH), OPH_OUT_OF_MEMORY, "malloc gave NULL");
    oph_session_release(session);
}

static void one_large_call_does_not_keep_its_shared_memory(void **state) {
#ifdef SANITIZED
    print_message("a sanitizer's shadow memory is resident too\n");
    skip();
#endif
    enum { BYTES = 128 << 20 };
    oph_library *library = load_risky(*state, NULL);
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 n) => (y) { y = risky.CountUp(n) }");
    oph_assert_ok(run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, BYTES / sizeof(int64_t)))));
    assert_in_range(worker_info(library).resident_bytes, 1, BYTES * 3 / 4);
    oph_session_release(session);
}

static void a_forked_child_gets_a_worker_of_its_own(void **state) {
    oph_library *library = load_risky(*state, NULL);
    oph_session *pure = oph_test_session(*state, RISK_MODEL);
    oph_session *counting = oph_test_session(*state, MODEL "g () => (y) { y = risky.Tick() }");
    oph_assert_run(counting, OPH_SCALAR(int64_t, 1), NULL, 0);
    int64_t worker = worker_info(library).process_id;
    pid_t child = fork();
    if (child == 0)
        _exit(take_risk(pure, RISK_NONE) || worker_info(library).process_id == worker ||
              oph_error_code(run_error(counting, NULL, 0)) != OPH_STATE_LOST);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    oph_assert_run(counting, OPH_SCALAR(int64_t, 2), NULL, 0);
    oph_session_release(pure);
    oph_session_release(counting);
}

static void a_host_that_ignores_its_children_still_learns_the_signal(void **state) {
    (void)signal(SIGCHLD, SIG_IGN);
    load_risky(*state, NULL);
    crash_worker(*state);
    crash_worker(*state);
    (void)signal(SIGCHLD, SIG_DFL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(the_host_never_maps_the_plugin),
        oph_unit_test(a_plugin_is_loaded_in_one_way_at_a_time),
        oph_unit_test(a_host_can_isolate_the_plugins_that_it_finds),
        oph_unit_test(what_a_plugin_allocates_is_measured_in_either_process),
        oph_unit_test(a_dead_worker_holds_nothing_and_is_not_started_to_say_so),
        oph_unit_test(bad_options_are_refused),
        oph_unit_test(device_kernels_are_refused_by_name),
        oph_unit_test(an_instance_never_reaches_a_kernel_in_another_process),
        oph_unit_test(a_kernel_shares_the_worker_of_its_op_in_either_order),
        oph_unit_test(a_handle_of_any_type_can_only_be_passed_on),
        oph_unit_test(a_worker_has_none_of_the_descriptors_of_its_host),
        oph_unit_test(a_worker_outlives_the_thread_that_spawned_it),
        oph_unit_test(an_idle_worker_uses_no_processor_time),
        oph_unit_test(a_hung_worker_ends_when_its_host_is_killed),
        oph_unit_test(a_stopped_worker_ends_when_its_host_is_killed),
        oph_unit_test(what_a_plugin_has_started_ends_with_its_worker),
        oph_unit_test(the_exit_of_a_forked_child_is_not_the_workers),
        oph_unit_test(the_threads_of_a_loop_leave_the_memory_limit_to_the_plugin),
        oph_unit_test(one_large_call_does_not_keep_its_shared_memory),
        oph_unit_test(a_forked_child_gets_a_worker_of_its_own),
        oph_unit_test(a_host_that_ignores_its_children_still_learns_the_signal),
    };
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
