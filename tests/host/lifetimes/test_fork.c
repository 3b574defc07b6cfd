/* Forks while another thread is inside the host, and uses the host in the child. */
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ophost/testing.h>

enum { HANG_SECONDS = 60 };

/* The first callback to run once `is_armed` is set stays inside until the fork is over. */
static atomic_bool is_armed;
static sem_t entered;
static sem_t resume;

static void stay_if_armed(void) {
    if (!atomic_exchange(&is_armed, false)) return;
    sem_post(&entered);
    sem_wait(&resume);
}

static oph_code load(oph_call *call) {
    stay_if_armed();
    static int instance;
    return oph_output_resource(call, 0, &instance);
}

static void destroy(oph_call *call, void *instance) {
    (void)call;
    (void)instance;
}

static oph_code create(oph_call *call, void **out_state) {
    *out_state = call;
    return OPH_OK;
}

static oph_code touch(oph_call *call) {
    stay_if_armed();
    *oph_i64(oph_output(call, 0)) = 7;
    return OPH_OK;
}

static int setup(void **state) {
    static const oph_op ops[] = {
        {sizeof *ops,
         "Load<container: string = \"\", shared_name: string = \"\">() -> (box: resource<f.Box>)",
         .compute = load},
        {sizeof *ops, "Read(box: resource<f.Box>) -> (y: int64[])", .compute = touch},
        {sizeof *ops, "Write(box: mut resource<f.Box>) -> (y: int64[])", .compute = touch},
        {sizeof *ops, "Count() -> (y: int64[])", .compute = touch, .create = create,
         .destroy = destroy, .flags = OPH_OP_EFFECT},
    };
    static const oph_resource_type type = {sizeof type, "f.Box", .destroy = destroy};
    const oph_plugin plugin = {sizeof plugin, "f",
                               (const oph_op *[]){ops, ops + 1, ops + 2, ops + 3, NULL},
                               .resource_types = (const oph_resource_type *[]){&type, NULL}};
    sem_init(&entered, 0, 0);
    sem_init(&resume, 0, 0);
    alarm(HANG_SECONDS);
    if (oph_test_setup(state) != 0) return -1;
    oph_assert_ok(oph_host_register_plugin(((oph_test *)*state)->host, "f", &plugin, NULL));
    return 0;
}

#define MODEL(nodes) "<ir_version: 10, opset_import: [\"f\" : 1]> model () => (int64 y) {" nodes "}"
#define ON_BOX(op) MODEL("box = f.Load<shared_name = \"box\">() y = f." op "(box)")

/* Runs a session, or else makes one of `text` and runs that. */
struct job {
    oph_host *host;
    const char *text;
    oph_session *session;
};

static void *work(void *context) {
    const struct job *job = context;
    oph_session *made = NULL;
    oph_value *y = NULL;
    oph_error *error = job->text ? oph_test_create_session(job->host, job->text, &made) : NULL;
    if (!error) error = oph_session_run(made ? made : job->session, NULL, NULL, 0, NULL, &y, 1);
    oph_value_release(y);
    oph_session_release(made);
    return error;
}

/* The child's job must succeed, or with a `failure`, fail with those words. */
static void fork_during(struct job interrupted, struct job in_child, const char *failure) {
    pthread_t thread;
    is_armed = true;
    assert_int_equal(pthread_create(&thread, NULL, work, &interrupted), 0);
    sem_wait(&entered);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS / 2);
        oph_error *error = work(&in_child);
        oph_ledger *ledger = NULL;
        bool is_right = failure ? error && strstr(oph_error_message(error), failure) : !error;
        _exit(!is_right || oph_ledger_create(in_child.host, &ledger));
    }
    int status = -1;
    waitpid(child, &status, 0);
    sem_post(&resume);
    void *error = NULL;
    pthread_join(thread, &error);
    oph_assert_ok(error);
    assert_int_equal(status, 0);
    oph_host_clear_container(in_child.host, "");
}

static void a_child_loads_again_what_another_thread_was_loading(void **state) {
    struct job job = {((oph_test *)*state)->host, ON_BOX("Read"), NULL};
    fork_during(job, job, NULL);
}

static void fork_during_run(oph_test *test, const char *text, const char *in_child,
                            const char *failure) {
    struct job job = {test->host, NULL, oph_test_session(test, text)};
    fork_during(job, in_child ? (struct job){test->host, in_child, NULL} : job, failure);
    oph_assert_ok(work(&job));
    oph_session_release(job.session);
    oph_host_clear_container(test->host, "");
}

static void a_child_can_change_what_another_thread_was_reading(void **state) {
    fork_during_run(*state, ON_BOX("Read"), ON_BOX("Write"), NULL);
}

static void a_child_refuses_a_resource_that_was_half_changed(void **state) {
    fork_during_run(*state, ON_BOX("Write"), ON_BOX("Read"), "f.Box was being changed by another");
}

static void a_child_refuses_a_state_that_was_half_changed_but_can_make_its_own(void **state) {
    fork_during_run(*state, MODEL("y = f.Count()"), NULL, "its state was being changed by another");
    fork_during_run(*state, MODEL("y = f.Count()"), MODEL("y = f.Count()"), NULL);
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_child_loads_again_what_another_thread_was_loading),
        TEST(a_child_can_change_what_another_thread_was_reading),
        TEST(a_child_refuses_a_resource_that_was_half_changed),
        TEST(a_child_refuses_a_state_that_was_half_changed_but_can_make_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
