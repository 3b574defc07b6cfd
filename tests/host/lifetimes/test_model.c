/* 100,000 random steps against a model of what is alive, on one thread and then shared among eight.
 * Fewer are taken with the plugin in a worker, which some of them kill. OPHOST_TEST_SEED chooses
 * other steps. */
#include "model.h"

#include <uninstalled/host_private.h>

enum {
    STEPS = 100000,
    ISOLATED_STEPS = 5000,
    MOST_ACTORS = 8,
    STEPS_PER_ROUND = 50,
    STEPS_PER_HOST = 300
};

static struct actor actors[MOST_ACTORS];

void __tsan_init(void) __attribute__((weak));

/* The plugin's debug lines read "a3 +cell", where a3 is the domain of actor 3. */
static void count_event(void *user_data, int32_t level, const char *message) {
    if (level == OPH_LOG_ERROR) oph_detail_log(user_data, level, message);
    if (level != OPH_LOG_DEBUG || message[0] != 'a' || message[2] != ' ') return;
    struct actor *actor = &actors[message[1] - '0'];
    *(message[4] == 'c' ? &actor->live_cells : &actor->live_states) += message[3] == '+' ? 1 : -1;
}

static void close_or_open_host(oph_test *test, int count) {
    if (test->host)
        oph_test_close(test);
    else
        oph_test_reopen(test, test->options.flags, 1);
    if (test->host && actors[0].is_isolated) oph_assert_ok(oph_host_isolate(test->host, NULL));
    for (struct actor *actor = actors; actor < actors + count; actor++) {
        if (!test->host) actor_forget_entries(actor, actor->host_number, -1);
        actor->host = test->host;
        actor->host_number += test->host != NULL;
        actor->current = (struct generation){0};
    }
}

/* With no thread running, nothing is in doubt, and the ledger can be compared too. */
static void verify_all(oph_test *test, int count) {
    oph_ledger_info expected = {0};
    for (struct actor *actor = actors; actor < actors + count; actor++) {
        for (int i = 0; i < actor->entry_count; i++) {
            int64_t host = actor->entries[i].cell.maker.host;
            bool used = false;
            for (int other = 0; other < count; other++)
                used |= actor_uses_host(&actors[other], host);
            if (used) continue;
            actor_forget_entries(actor, host, -1);
            i = -1;
        }
        actor_verify(actor);
        oph_ledger_info own = actor_expected_counts(actor);
        expected.resource_count += own.resource_count;
        expected.session_count += own.session_count;
        expected.state_count += own.state_count;
        expected.library_count += own.library_count;
    }
    if (!test->host) return;
    oph_ledger_info actual = oph_test_counts(test);
    assert_int_equal(actual.resource_count, expected.resource_count);
    assert_int_equal(actual.created_count - actual.destroyed_count, expected.resource_count);
    assert_int_equal(actual.session_count, expected.session_count);
    assert_int_equal(actual.state_count, expected.state_count);
    assert_int_equal(actual.library_count, expected.library_count);
}

static void *take_round(void *actor) {
    for (int i = 0; i < STEPS_PER_ROUND; i++) actor_step(actor);
    return NULL;
}

static void take_round_on_threads(int count) {
    pthread_t threads[MOST_ACTORS];
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, take_round, &actors[i]), 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void agree_with_model(oph_test *test, int count, bool is_isolated) {
    const char *chosen = getenv("OPHOST_TEST_SEED");
    uint64_t seed = chosen ? strtoull(chosen, NULL, 10) : 1, random = seed;
    memset(actors, 0, sizeof actors);
    for (int i = 0; i < count; i++) {
        (void)snprintf(actors[i].domain, sizeof actors[i].domain, "a%c", '0' + i);
        actors[i].seed = seed;
        actors[i].is_isolated = is_isolated;
        actors[i].random = next_random(&random);
    }
    oph_test_close(test);
    test->options.log = count_event;
    uint64_t round = count == 1 ? 1 : STEPS_PER_ROUND;
    while (actors[0].step * count < (is_isolated ? ISOLATED_STEPS : STEPS)) {
        /* A host is open for most of the time. */
        uint64_t mean_life = test->host ? STEPS_PER_HOST : STEPS_PER_HOST / 5;
        if (next_random(&random) % mean_life < round) {
            close_or_open_host(test, count);
            verify_all(test, count);
        }
        if (count == 1)
            actor_step(actors);
        else
            take_round_on_threads(count);
        verify_all(test, count);
    }
    for (int i = 0; i < count; i++) actor_release_all(&actors[i]);
    if (test->host) close_or_open_host(test, count);
    verify_all(test, count);
    print_message("%" PRId64 " hosts; the first actor had %" PRId64 " generations\n",
                  actors[0].host_number, actors[0].generation_count);
}

static void one_thread_agrees_with_the_model(void **state) {
    if (__tsan_init) {
        print_message("one thread has no races for ThreadSanitizer to find\n");
        skip();
    }
    agree_with_model(*state, 1, false);
}

static void eight_threads_on_one_host_agree_with_the_model(void **state) {
    agree_with_model(*state, MOST_ACTORS, false);
}

static void workers_that_die_agree_with_the_model(void **state) {
    agree_with_model(*state, 1, true);
    assert_true(actors[0].death_count > 20);
    assert_int_equal(oph_test_take_log(*state, OPH_LOG_ERROR, "SIGKILL"), actors[0].death_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cells_test(one_thread_agrees_with_the_model),
        cells_test(eight_threads_on_one_host_agree_with_the_model),
        cells_test(workers_that_die_agree_with_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
