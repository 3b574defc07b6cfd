/* Checks that a pure op gives the same results again, on other threads, and from constants. */
#include <pthread.h>
#include <string.h>

#include "checks.h"
#include "child.h"
#include "guard.h"

enum { THREADS = 4, RUNS_PER_THREAD = 3, MOST_GROWTH = 8 };

/* An example, and what the op first gave for it. */
struct reference {
    struct feed feed;
    struct outcome outcome;
};

struct worker {
    struct trial trial;
    const struct reference *reference;
    pthread_barrier_t *start;
};

/* An op with an effect is run only to see that it survives: it may answer otherwise, or refuse. */
static void run_again(struct trial *trial, const struct reference *reference, double tolerance,
                      const char *when) {
    struct outcome outcome;
    oph_error *error = trial_run(trial, &reference->feed, &outcome);
    if (op_is_pure(trial->example->op)) {
        require_success(trial->example, error, when);
        outcome_require_same(&reference->outcome, &outcome, tolerance, when);
    }
    oph_error_release(error);
    outcome_clear(&outcome);
}

static void *work(void *context) {
    struct worker *worker = context;
    pthread_barrier_wait(worker->start);
    for (int run = 0; run < RUNS_PER_THREAD; run++)
        run_again(&worker->trial, worker->reference, 0, "between threads");
    return NULL;
}

/* Neighbours get different inputs, so that sharing a buffer by mistake changes a result. */
static void run_on_threads(const struct trial *trial, const struct reference references[2],
                           int count) {
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    child_phase("running on several threads (compute)");
    for (int i = 0; i < count; i++) {
        workers[i].reference = &references[i % 2];
        workers[i].start = &start;
        child_require(trial_open_twin(&workers[i].trial, trial));
        if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0)
            child_give_up("a thread could not be started");
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < count; i++) trial_close(&workers[i].trial);
    pthread_barrier_destroy(&start);
}

static void run_in_new_session(const struct subject *subject, oph_host *host,
                               const struct reference *reference, struct trial_options options,
                               double tolerance, const char *when) {
    struct trial trial;
    const struct example *example = reference->feed.example;
    require_success(example, trial_open(&trial, subject, host, example, options), when);
    run_again(&trial, reference, tolerance, when);
    trial_close(&trial);
}

static void close_reference(struct reference *reference) {
    outcome_clear(&reference->outcome);
    feed_close(&reference->feed);
}

static oph_error *open_reference(struct reference *reference, struct trial *trial, oph_host *host,
                                 const struct example *example) {
    reference->outcome.count = 0;
    oph_error *error = feed_open(&reference->feed, trial->subject, host, example);
    if (!error) error = trial_run(trial, &reference->feed, &reference->outcome);
    if (error) close_reference(reference);
    return error;
}

static void compare_runs(const struct subject *subject, oph_host *host,
                         const struct example *example) {
    struct trial trial;
    struct reference references[2] = {0};
    const struct example *varied = example_vary(example);
    oph_error *error = trial_open(&trial, subject, host, example, (struct trial_options){0});
    if (!error) error = open_reference(&references[0], &trial, host, example);
    if (!error && is_refusal(varied, open_reference(&references[1], &trial, host, varied)))
        error = open_reference(&references[1], &trial, host, example);
    require_success(example, error, "a second time");
    run_again(&trial, &references[0], 0, "between runs");

    guard_set_fill(SECOND_FILL);
    run_in_new_session(subject, host, &references[0], (struct trial_options){0}, 0,
                       "between runs, as if it read uninitialised or freed memory");
    guard_set_fill(FIRST_FILL);
    /* One other thread first: a fault that needs no race is then reported alike every time. */
    run_on_threads(&trial, references, 1);
    run_on_threads(&trial, references, THREADS);
    run_in_new_session(subject, host, &references[0], (struct trial_options){.threads = THREADS},
                       ROUNDING_TOLERANCE, "between threads, in a session that has several");
    if (example->input_count > 1)
        run_in_new_session(subject, host, &references[0], (struct trial_options){.constants = true},
                           ROUNDING_TOLERANCE, "when inputs are constants");
    close_reference(&references[0]);
    run_again(&trial, &references[1], 0,
              "once an earlier input is gone, as if it were used after release");
    close_reference(&references[1]);
    trial_close(&trial);
}

/* Whether the op accepts the example, with results in proportion to `size`. */
static bool scales(const struct subject *subject, oph_host *host, const struct example *example,
                   int64_t size) {
    struct outcome outcome;
    bool fits = !is_refusal(
        example, trial_once(subject, host, example, (struct trial_options){0}, &outcome));
    for (int i = 0; i < outcome.count; i++)
        fits &= oph_count(oph_value_tensor(outcome.values[i])) <= size * MOST_GROWTH;
    outcome_clear(&outcome);
    return fits;
}

/* The largest made-up example that scales, or NULL. Going up in steps spares an op whose results
 * grow faster than its input. */
static const struct example *find_large_example(const struct subject *subject, oph_host *host) {
    /* The last is enough for most ops to use oph_parallel_for. */
    static const int64_t sizes[] = {131, 2063, 33001};
    const struct example *base = first_made_up(subject), *largest = NULL;
    for (size_t i = 0; base && base->input_count && i < sizeof sizes / sizeof *sizes; i++) {
        struct recipe recipe = base->recipe;
        memcpy(recipe.sizes, (int64_t[]){sizes[i], 2, 1, 1}, sizeof recipe.sizes);
        const struct example *example = example_from_recipe(subject, &recipe);
        if (!example || !scales(subject, host, example, sizes[i])) break;
        largest = example;
    }
    return largest;
}

void check_repeats(const struct subject *subject) {
    oph_host *host = subject_open_host(subject);
    for (const struct example *example = NULL; (example = next_main_example(subject, example));)
        compare_runs(subject, host, example);
    const struct example *large = find_large_example(subject, host);
    if (large) compare_runs(subject, host, large);
    close_host(host);
    child_pass("%s", op_is_pure(subject->op) ? "" : "it has an effect, so its results may differ");
}
