/* Checks that calls can run at the same time, wherever the declared locks let them.
 *
 * It leaves nothing to luck. It traces the steps of a history, and looks for two that touch the
 * same memory under no common lock. It then takes the history again, holds the first of them just
 * before that access, and runs the second on another thread. Whatever keeps threads apart, of
 * anyone's making, stops the second there, and so raises no alarm. */
#include <pthread.h>
#include <unistd.h>

#include "checks.h"
#include "child.h"
#include "common/clock.h"
#include "history/history.h"
#include "keep.h"
#include "monitor/monitor.h"
#include "races.h"
#include "scene.h"
#include "supervisor.h"

enum {
    BUDGET_MILLISECONDS = 2000,
    MOST_LENGTH = 24,
    EXTRA_STEP = MOST_STEPS - 1,
    LONGEST_SPIN_MILLISECONDS = 20,
    LONGEST_SLEEP = 50, /* looks, of which there are about five a millisecond */
    THREADS = 4,
    STEPS_PER_THREAD = 8,
    REPEATS = 4,
};

/* Step `index` of a history is held before access `pause_at`, while a copy of `other` runs. */
struct meeting {
    const struct cast *cast;
    int number, length, index, pause_at;
    const struct trace *alone; /* of the step, when nothing held it */
    const struct step *other;
    bool is_mirrored;
    int64_t first_serial;
    struct step *first, *second;
    struct trace traces[2];
    pthread_t thread;
    bool has_started;
    _Atomic int second_thread;
    _Atomic bool second_is_done;
    enum collision collision;
};

/* ---- One meeting ---- */

static void *run_second(void *context) {
    struct meeting *meeting = context;
    this_thread.is_helper = true;
    trace_record(&meeting->traces[1]);
    meeting->second_thread = gettid();
    step_perform(meeting->second);
    meeting->second_is_done = true;
    return NULL;
}

static void start_thread(pthread_t *out_thread, void *(*run)(void *), void *context) {
    if (pthread_create(out_thread, NULL, run, context) != 0)
        child_give_up("a thread could not be started");
}

/* Until it is done, or waits for the first: for a lock, asleep, or spinning. */
static void await_second(const struct meeting *meeting) {
    clockid_t clock = 0;
    pthread_getcpuclockid(meeting->thread, &clock);
    for (int times_asleep = 0;
         !meeting->second_is_done && trace_is_on() && times_asleep < LONGEST_SLEEP;) {
        usleep(200);
        const int thread = meeting->second_thread;
        times_asleep = thread && !thread_is_awake(getpid(), thread) ? times_asleep + 1 : 0;
        if (nanoseconds_on(clock) > LONGEST_SPIN_MILLISECONDS * 1000000) return;
    }
}

static void hold_first(void *context, const struct access *access) {
    struct meeting *meeting = context;
    meeting->has_started = true;
    child_preface("data race: when a call was held while another ran, ");
    start_thread(&meeting->thread, run_second, meeting);
    await_second(meeting);
    trace_stop();
    const struct access *alone = &meeting->alone->accesses[meeting->pause_at];
    if (alone->instruction != access->instruction) return; /* it took another way this time */
    const struct party parties[] = {{meeting->first, meeting->alone},
                                    {meeting->second, &meeting->traces[1]}};
    meeting->collision =
        judge_collision(parties, alone, access, meeting->second_is_done, meeting->first_serial);
}

enum order { ORDER_HELD, ORDER_FIRST_FIRST, ORDER_SECOND_FIRST };

static void perform_pair(struct meeting *meeting, enum order order) {
    if (order != ORDER_HELD) {
        step_perform(order == ORDER_FIRST_FIRST ? meeting->first : meeting->second);
        step_perform(order == ORDER_FIRST_FIRST ? meeting->second : meeting->first);
        return;
    }
    meeting->has_started = false;
    meeting->second_is_done = false;
    meeting->second_thread = 0;
    meeting->collision = COLLISION_NONE;
    meeting->traces[0] = new_trace();
    meeting->traces[1] = new_trace();
    meeting->traces[0].pause = hold_first;
    meeting->traces[0].context = meeting;
    meeting->traces[0].pause_at = meeting->pause_at;
    perform_traced(meeting->first, &meeting->traces[0]);
    if (meeting->has_started) pthread_join(meeting->thread, NULL);
}

/* The rest of the history follows, to bring out any damage. */
static struct history *meet(struct meeting *meeting, enum order order) {
    meeting->first_serial = heap_next_serial();
    struct history *history = history_open(meeting->cast, meeting->number, true);
    history_advance(history, 0, meeting->index);
    meeting->second = choose_copy(history, meeting->other, meeting->is_mirrored);
    if (meeting->second) {
        meeting->first = history_begin_step(history, meeting->index, "held midway");
        history->steps[EXTRA_STEP] = meeting->second;
        step_prepare(history, meeting->second, true, "meanwhile on another thread");
        child_history(meeting->number, meeting->length);
        perform_pair(meeting, order);
        step_finish(history, meeting->first);
        step_finish(history, meeting->second);
        if (meeting->collision != COLLISION_NONE)
            history_advance(history, meeting->index + 1, meeting->length);
        child_history(meeting->number, meeting->length);
    }
    history_close(history);
    child_preface(NULL);
    return history;
}

static bool gives_the_same(struct meeting *meeting, enum order order,
                           const struct history *expected) {
    struct history *history = meet(meeting, order);
    const bool is_same = history_find_difference(expected, history) < 0;
    history_forget(history);
    return is_same;
}

/* The accesses might be atomic ones, so only a result that neither order gives is a fault. It must
 * come again, and the others too, or else the op's results are not fixed by its history. */
static void require_an_order(struct meeting *meeting, const struct history *held) {
    struct history *orders[] = {meet(meeting, ORDER_FIRST_FIRST),
                                meet(meeting, ORDER_SECOND_FIRST)};
    const int index = history_find_difference(orders[0], held);
    bool is_wrong = index >= 0 && history_find_difference(orders[1], held) >= 0;
    for (int i = 0; is_wrong && i < REPEATS; i++)
        is_wrong = gives_the_same(meeting, ORDER_FIRST_FIRST, orders[0]) &&
                   gives_the_same(meeting, ORDER_SECOND_FIRST, orders[1]) &&
                   gives_the_same(meeting, ORDER_HELD, held) &&
                   meeting->collision != COLLISION_NONE;
    if (is_wrong)
        fail_for_last_collision(outcome_difference(&orders[0]->steps[index]->outcome,
                                                   &held->steps[index]->outcome, LAYOUT_TOLERANCE));
    history_forget(orders[0]);
    history_forget(orders[1]);
}

static void arrange(struct meeting meeting) {
    const void *mark = keep_mark();
    struct history *held = meet(&meeting, ORDER_HELD);
    if (meeting.collision == COLLISION_DOUBTFUL) require_an_order(&meeting, held);
    history_forget(held);
    scene_clear();
    keep_rewind(mark);
}

/* ---- Choosing meetings ---- */

struct search {
    const struct cast *cast;
    int length;
    double deadline;
    int meeting_count;
    bool has_traced, pure_ops_write;
};

/* Watching makes a system call fail, if it is given watched memory. Such a step is left alone. */
static struct history *trace_history(const struct search *search, int number,
                                     struct trace *traces) {
    struct history *plain = history_open(search->cast, number, true);
    history_advance(plain, 0, search->length);
    history_close(plain);
    struct history *history = history_open(search->cast, number, true);
    for (int i = 0; i < search->length; i++) {
        traces[i] = new_trace();
        struct step *step = history_begin_step(history, i, NULL);
        if (!step) continue;
        perform_traced(step, &traces[i]);
        step_finish(history, step);
        if (step->kind == STEP_RELEASE || step->outcome.count != plain->steps[i]->outcome.count)
            traces[i].count = 0;
    }
    history_close(history);
    history_forget(plain);
    return history;
}

static void arrange_all(struct search *search, const struct history *history,
                        const struct trace *traces, int first, int second) {
    const struct step *other = history->steps[second];
    for (int at = 0; at < traces[first].count && child_clock() < search->deadline; at++) {
        const struct access *access = &traces[first].accesses[at];
        const enum interest interest = find_interest(&traces[first], at, &traces[second]);
        const bool is_mirrored = interest == INTEREST_IN_LOCK_ORDER && first == second;
        if (!interest || !is_still_new(access, other, first == second, interest)) continue;
        search->meeting_count++;
        arrange((struct meeting){search->cast, history->number, search->length, first, at,
                                 &traces[first], other, .is_mirrored = is_mirrored});
    }
}

/* Neighbours first, as the second step was traced in nearly the state that it will meet. */
static void search_history(struct search *search, int number) {
    const void *mark = keep_mark();
    struct trace traces[MOST_LENGTH];
    struct history *history = trace_history(search, number, traces);
    search->has_traced = true;
    for (int i = 0; i < search->length; i++)
        if (traces[i].count && history->steps[i]->example &&
            op_is_pure(history->steps[i]->example->op))
            search->pure_ops_write |= trace_changes_memory(&traces[i]);
    for (int distance = 0; distance < search->length; distance++) {
        for (int first = 0; first < search->length; first++) {
            if (first + distance < search->length)
                arrange_all(search, history, traces, first, first + distance);
            if (distance && first >= distance)
                arrange_all(search, history, traces, first, first - distance);
        }
    }
    history_forget(history);
    scene_clear();
    keep_rewind(mark);
}

/* ---- Running freely ---- */

/* For what cannot be traced, and for ThreadSanitizer to see. */
struct runner {
    struct step *steps[STEPS_PER_THREAD];
    struct outcome expected[STEPS_PER_THREAD];
    bool compares;
    pthread_barrier_t *start;
};

static void *run_freely(void *context) {
    struct runner *runner = context;
    this_thread.is_helper = true;
    pthread_barrier_wait(runner->start);
    for (int i = 0; i < REPEATS * STEPS_PER_THREAD; i++) {
        struct step *step = runner->steps[i % STEPS_PER_THREAD];
        if (step) step_perform(step);
        if (step && runner->compares)
            outcome_require_same(&runner->expected[i % STEPS_PER_THREAD], &step->outcome,
                                 LAYOUT_TOLERANCE, "between threads");
    }
    return NULL;
}

static void prepare_runner(struct runner *runner, struct history *history, int first_index) {
    for (int i = 0; i < STEPS_PER_THREAD; i++) {
        struct step *step = choose_step(history, first_index + i);
        const bool is_pure = step->kind == STEP_CALL && op_is_pure(step->example->op);
        if (step->kind == STEP_RELEASE || (runner->compares && !is_pure)) continue;
        step_prepare(history, runner->steps[i] = step, true, "on one of several threads");
        if (!runner->compares) continue;
        step_perform(step);
        runner->expected[i] = step->outcome;
        step->outcome.count = 0;
    }
}

/* A pure op may yet count its uses of a resource, atomically, for another to report. */
static bool are_results_known(const struct search *search) {
    const struct cast *cast = search->cast;
    return cast->has_resources ? search->has_traced && !search->pure_ops_write
                               : op_is_pure(cast->family.ops[0]);
}

/* In every other history only pure ops run, and so their results can be compared. */
static void run_history_freely(const struct search *search, int number) {
    const void *mark = keep_mark();
    struct history *history = history_open(search->cast, number, true);
    history_advance(history, 0, search->length);
    child_history(0, 0); /* luck does not repeat, so there is nothing to shrink */
    struct runner *runners = keep(THREADS * sizeof *runners);
    pthread_t threads[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        runners[i].compares = number % 2 && are_results_known(search);
        runners[i].start = &start;
        prepare_runner(&runners[i], history, search->length + i * STEPS_PER_THREAD);
    }
    child_preface("data race: when calls ran on several threads, ");
    for (int i = 0; i < THREADS; i++) start_thread(&threads[i], run_freely, &runners[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS * STEPS_PER_THREAD; i++) {
        struct step *step = runners[i / STEPS_PER_THREAD].steps[i % STEPS_PER_THREAD];
        outcome_clear(&runners[i / STEPS_PER_THREAD].expected[i % STEPS_PER_THREAD]);
        if (step) outcome_clear(&step->outcome);
        if (step) step_finish(history, step);
    }
    pthread_barrier_destroy(&start);
    history_close(history);
    child_preface(NULL);
    history_forget(history);
    scene_clear();
    keep_rewind(mark);
}

static void *do_nothing(void *unused) {
    return unused;
}

void check_threads(const struct subject *subject) {
    const struct cast *cast = cast_find(subject);
    if (!cast) {
        child_skip();
        return;
    }
    /* The C and C++ libraries do without atomics until a process has had a second thread. */
    pthread_t thread;
    start_thread(&thread, do_nothing, NULL);
    pthread_join(thread, NULL);
    const int count = cast->has_resources ? 12 : cast->has_state ? 3 : 1;
    const double budget = BUDGET_MILLISECONDS / (cast->has_resources ? 1.0 : 4.0);
    struct search search = {cast, count > 1 ? MOST_LENGTH : 6, .deadline = child_clock() + budget};
    for (int number = 1; number <= count && trace_is_possible() && child_clock() < search.deadline;
         number++)
        if (history_is_wanted(cast, number)) search_history(&search, number);
    if (!subject->settings->only.history) require_guarded_caches(cast);
    search.deadline = child_clock() + budget / 4;
    for (int number = 1;
         number <= count && !subject->settings->only.history && child_clock() < search.deadline;
         number++)
        run_history_freely(&search, number);
    child_pass("%s", trace_is_possible() ? keep_text("calls held midway: %d", search.meeting_count)
                                         : "calls ran freely, as they cannot be held midway here");
}
