/* A test kit for cmocka, in C11: fixtures that fail a test which leaves anything alive, assertions,
 * and allocation failure on demand. It is all in this header; link ophost and cmocka.
 *
 * List a test as oph_unit_test(function), and its `*state` is an oph_test with an open host. As
 * with cmocka's own, make assertions only on the test's thread. docs/testing.md is the guide.
 *
 * Names with `detail` in them are this header's own, and may change. */
#ifndef OPHOST_TESTING_H
#define OPHOST_TESTING_H

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>
#include <ophost/host.h>

typedef struct oph_detail_line {
    struct oph_detail_line *next;
    int32_t level;
    char text[];
} oph_detail_line;

/* Tests read these fields, and change them only through the functions below. */
typedef struct oph_test {
    oph_host *host;           /* NULL after oph_test_close */
    oph_host_options options; /* give them to a second host, and the fixture watches it too */
    _Atomic int64_t live_allocations;
    _Atomic int64_t live_bytes;
    _Atomic int64_t allocation_count;   /* all that were asked for */
    _Atomic int64_t failing_allocation; /* the value of that count which fails; zero for none */
    /* The rest is this header's own. */
    pthread_mutex_t log_lock;
    oph_detail_line *log; /* the lines that no assertion has taken, newest first */
} oph_test;

/* ---- Failing ---- */

typedef struct oph_detail_place {
    const char *file;
    int line;
} oph_detail_place;

#define OPH_DETAIL_HERE ((oph_detail_place){__FILE__, __LINE__})

OPH_PRINTF(2, 3)
static inline _Noreturn void oph_detail_fail(oph_detail_place place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(place.file, place.line);
    abort();
}

/* ---- Errors ---- */

/* The call gave no error. */
#define oph_assert_ok(call) oph_detail_assert_error(OPH_DETAIL_HERE, (call), OPH_OK, "")

/* The call gave an error with this code, whose message contains `text`. The error is released. */
#define oph_assert_error(call, code, text)                                                         \
    oph_detail_assert_error(OPH_DETAIL_HERE, (call), (code), (text))

static inline void oph_detail_assert_error(oph_detail_place place, oph_error *error, oph_code code,
                                           const char *text) {
    oph_code actual = oph_error_code(error);
    bool matches = actual == code && (!error || strstr(oph_error_message(error), text));
    if (error && !matches) print_error("%s\n", oph_error_message(error));
    oph_error_release(error);
    if (matches) return;
    if (actual == code) oph_detail_fail(place, "that message does not contain \"%s\"", text);
    oph_detail_fail(place, "expected \"%s\", but got \"%s\"", oph_code_name(code),
                    oph_code_name(actual));
}

/* ---- The allocator and the log ---- */

static inline void *oph_detail_allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    oph_test *test = user_data;
    if (++test->allocation_count == test->failing_allocation) return NULL;
    void *memory = memalign(alignment, bytes);
    if (!memory) return NULL;
    test->live_allocations++;
    test->live_bytes += (int64_t)bytes;
    return memory;
}

static inline void oph_detail_free(void *user_data, void *memory, uint64_t bytes) {
    oph_test *test = user_data;
    free(memory);
    test->live_bytes -= (int64_t)bytes;
    test->live_allocations--;
}

/* Lets `skipped` allocations succeed, and fails the one after them. */
static inline void oph_test_fail_allocation(oph_test *test, int64_t skipped) {
    test->failing_allocation = test->allocation_count + skipped + 1;
}

/* Calls that off, and says whether the allocation was reached. */
static inline bool oph_test_stop_failing(oph_test *test) {
    int64_t failing = atomic_exchange(&test->failing_allocation, 0);
    return failing && failing <= test->allocation_count;
}

static inline void oph_detail_log(void *user_data, int32_t level, const char *message) {
    oph_test *test = user_data;
    size_t bytes = strlen(message) + 1;
    oph_detail_line *line = malloc(sizeof *line + bytes);
    if (!line) abort();
    line->level = level;
    memcpy(line->text, message, bytes);
    pthread_mutex_lock(&test->log_lock);
    line->next = test->log;
    test->log = line;
    pthread_mutex_unlock(&test->log_lock);
}

/* Takes the lines of this level that contain `text` out of the log, and counts them. */
static inline int64_t oph_test_take_log(oph_test *test, int32_t level, const char *text) {
    int64_t count = 0;
    pthread_mutex_lock(&test->log_lock);
    for (oph_detail_line **link = &test->log, *line; (line = *link);) {
        if (line->level == level && strstr(line->text, text)) {
            *link = line->next;
            free(line);
            count++;
        } else {
            link = &line->next;
        }
    }
    pthread_mutex_unlock(&test->log_lock);
    return count;
}

static inline void oph_detail_print_log(oph_test *test) {
    pthread_mutex_lock(&test->log_lock);
    for (const oph_detail_line *line = test->log; line; line = line->next)
        print_error("logged at level %d: %s\n", line->level, line->text);
    pthread_mutex_unlock(&test->log_lock);
}

/* Such a line was logged. It is taken; a line at OPH_LOG_ERROR that is not fails the test. */
#define oph_assert_logged(test, level, text)                                                       \
    oph_detail_assert_logged(OPH_DETAIL_HERE, (test), (level), (text))

static inline void oph_detail_assert_logged(oph_detail_place place, oph_test *test, int32_t level,
                                            const char *text) {
    if (oph_test_take_log(test, level, text)) return;
    oph_detail_print_log(test);
    oph_detail_fail(place, "no line at level %d contains \"%s\"", level, text);
}

/* ---- Counts ---- */

/* The counts of the open host's ledger, without its list of resources. */
static inline oph_ledger_info oph_test_counts(oph_test *test) {
    oph_ledger *ledger = NULL;
    oph_assert_ok(oph_ledger_create(test->host, &ledger));
    oph_ledger_info counts = *oph_ledger_describe(ledger);
    counts.resources = NULL;
    oph_ledger_release(ledger);
    return counts;
}

/* So many resources are alive, or were destroyed; so many states, sessions or plugins are alive. */
#define oph_assert_live(test, count) assert_int_equal(oph_test_counts(test).resource_count, count)
#define oph_assert_destroyed(test, count)                                                          \
    assert_int_equal(oph_test_counts(test).destroyed_count, count)
#define oph_assert_states(test, count) assert_int_equal(oph_test_counts(test).state_count, count)
#define oph_assert_sessions(test, count)                                                           \
    assert_int_equal(oph_test_counts(test).session_count, count)
#define oph_assert_libraries(test, count)                                                          \
    assert_int_equal(oph_test_counts(test).library_count, count)

/* ---- Fixtures ---- */

/* Closes the host before the test ends, to show what outlives it. */
static inline void oph_test_close(oph_test *test) {
    oph_host_release(test->host);
    test->host = NULL;
}

/* Closes the host, and opens another with these OPH_HOST_ flags and threads. */
static inline void oph_test_reopen(oph_test *test, uint64_t flags, int64_t threads) {
    oph_test_close(test);
    test->options.flags = flags;
    test->options.threads = threads;
    oph_assert_ok(oph_host_create(&test->options, &test->host));
}

/* The fixtures of oph_unit_test, for building others on. The first host has no flags and one
 * thread. */
static inline int oph_test_setup(void **state) {
    oph_test *test = calloc(1, sizeof *test);
    if (!test) return -1;
    *state = test;
    pthread_mutex_init(&test->log_lock, NULL);
    test->options = (oph_host_options){.size = sizeof(oph_host_options),
                                       .allocate = oph_detail_allocate,
                                       .free = oph_detail_free,
                                       .log = oph_detail_log,
                                       .user_data = test};
    oph_test_reopen(test, 0, 1);
    return 0;
}

/* Closes the host, and fails if anything of it is still alive or an error was logged. Every object
 * is an allocation; the ledger and the host's warnings only say which it was. */
static inline int oph_test_teardown(void **state) {
    oph_test *test = *state;
    oph_test_stop_failing(test);
    oph_ledger_info counts = test->host ? oph_test_counts(test) : (oph_ledger_info){0};
    oph_test_close(test);
    bool leaked = test->live_allocations != 0, failed = leaked;
    for (const oph_detail_line *line = test->log; line; line = line->next)
        failed |= line->level == OPH_LOG_ERROR;
    if (failed) oph_detail_print_log(test);
    if (leaked) {
        print_error("left alive: %" PRId64 " allocations of %" PRId64 " bytes; before the host was "
                    "closed, it had %" PRId64 " sessions, %" PRId64 " states and %" PRId64
                    " resources\n",
                    test->live_allocations, test->live_bytes, counts.session_count,
                    counts.state_count, counts.resource_count);
        return -1; /* what is alive still points at `test`, so that stays */
    }
    for (oph_detail_line *line; (line = test->log); free(line)) test->log = line->next;
    pthread_mutex_destroy(&test->log_lock);
    free(test);
    return failed ? -1 : 0;
}

#define oph_unit_test(function)                                                                    \
    cmocka_unit_test_setup_teardown(function, oph_test_setup, oph_test_teardown)

/* ---- Failing each allocation in turn ---- */

/* Does some work with `host`, releases all that it made, and returns its first error. */
typedef oph_error *(*oph_test_scenario)(oph_host *host, void *context);

/* Runs the scenario with its first allocation failing, then its second, and so on until it gets
 * through. Each failure must come back as OPH_OUT_OF_MEMORY. Returns how many there were. Leaks
 * show when the test ends. */
#define oph_test_fail_each_allocation(test, scenario, context)                                     \
    oph_detail_fail_each(OPH_DETAIL_HERE, (test), false, (scenario), (context))

/* The same with a new host for each turn, whose creation is failed too, and which must leave
 * nothing behind. */
#define oph_test_fail_each_allocation_of_host(test, scenario, context)                             \
    oph_detail_fail_each(OPH_DETAIL_HERE, (test), true, (scenario), (context))

static inline int64_t oph_detail_fail_each(oph_detail_place place, oph_test *test, bool new_hosts,
                                           oph_test_scenario scenario, void *context) {
    for (int64_t turn = 0;; turn++) {
        int64_t live = test->live_allocations;
        oph_host *host = new_hosts ? NULL : test->host;
        oph_test_fail_allocation(test, turn);
        oph_error *error = new_hosts ? oph_host_create(&test->options, &host) : NULL;
        if (!error) error = scenario(host, context);
        bool failed_in_time = test->allocation_count >= test->failing_allocation;
        if (new_hosts) oph_host_release(host);
        bool failed = oph_test_stop_failing(test);

        oph_code expected = failed_in_time ? OPH_OUT_OF_MEMORY : OPH_OK;
        if (failed && oph_error_code(error) != expected)
            print_error("allocation %" PRId64 " was made to fail\n", turn);
        oph_detail_assert_error(place, error, expected, "");
        if (new_hosts && test->live_allocations != live)
            oph_detail_fail(place, "turn %" PRId64 " leaked %" PRId64 " allocations", turn,
                            test->live_allocations - live);
        if (!failed) return turn;
    }
}

/* ---- Tensors ---- */

/* Views that last until the end of the block: OPH_SCALAR(int64_t, 7), OPH_VECTOR(float, 1, 2) and
 * OPH_TENSOR(float, (2, 2), 1, 2, 3, 4). An oph_string element is written OPH_TEXT("word"). */
#define OPH_SCALAR(type, value) OPH_DETAIL_VIEW(type, 0, NULL, value)
#define OPH_VECTOR(type, ...) OPH_TENSOR(type, (OPH_DETAIL_LENGTH(type, __VA_ARGS__)), __VA_ARGS__)
#define OPH_TENSOR(type, dims, ...)                                                                \
    OPH_DETAIL_VIEW(type, OPH_DETAIL_LENGTH(int64_t, OPH_DETAIL_SPREAD dims),                      \
                    ((int64_t[]){OPH_DETAIL_SPREAD dims}), __VA_ARGS__)
#define OPH_TEXT(literal) ((oph_string){(literal), sizeof(literal) - 1})

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
#define OPH_DETAIL_SPREAD(...) __VA_ARGS__
#define OPH_DETAIL_LENGTH(type, ...) ((int32_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define OPH_DETAIL_DTYPE(type)                                                                       \
    _Generic((type){0}, float: OPH_FLOAT32, double: OPH_FLOAT64, int8_t: OPH_INT8,                 \
             int16_t: OPH_INT16, int32_t: OPH_INT32, int64_t: OPH_INT64, uint8_t: OPH_UINT8,       \
             uint16_t: OPH_UINT16, uint32_t: OPH_UINT32, uint64_t: OPH_UINT64, bool: OPH_BOOL,     \
             oph_string: OPH_STRING)
#define OPH_DETAIL_VIEW(type, view_rank, view_shape, ...)                                            \
    (&(const oph_tensor){.data = (type[]){__VA_ARGS__}, .device_type = OPH_DEVICE_CPU,             \
                         .rank = (view_rank), .dtype = OPH_DETAIL_DTYPE(type), .shape = (view_shape)})
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

/* Two dense views have the same type, shape and elements. NaN equals NaN. */
#define oph_assert_tensor_equal(actual, expected)                                                  \
    oph_detail_assert_tensor(OPH_DETAIL_HERE, (actual), (expected), 0)

/* The same, but a float may be off by tolerance * (1 + |expected|). */
#define oph_assert_tensor_close(actual, expected, tolerance)                                       \
    oph_detail_assert_tensor(OPH_DETAIL_HERE, (actual), (expected), (tolerance))

/* Element `index` as a number; the bits, for a handle. */
static inline long double oph_detail_number(const oph_tensor *tensor, int64_t index) {
    /* NOLINTBEGIN(clang-analyzer-core.uninitialized.UndefReturn): it loses count of elements */
    switch (tensor->dtype) {
    case OPH_FLOAT16: return oph_float16_load(oph_u16(tensor)[index]);
    case OPH_BFLOAT16: return oph_bfloat16_load(oph_u16(tensor)[index]);
    case OPH_FLOAT32: return oph_f32(tensor)[index];
    case OPH_FLOAT64: return oph_f64(tensor)[index];
    case OPH_INT8: return ((const int8_t *)tensor->data)[index];
    case OPH_INT16: return ((const int16_t *)tensor->data)[index];
    case OPH_INT32: return oph_i32(tensor)[index];
    case OPH_INT64: return oph_i64(tensor)[index];
    default: break;
    }
    /* NOLINTEND(clang-analyzer-core.uninitialized.UndefReturn) */
    uint64_t bits = 0;
    int64_t size = oph_dtype_size(tensor->dtype);
    memcpy(&bits, oph_u8(tensor) + index * size, (size_t)size);
    return bits;
}

static inline void oph_detail_assert_element(oph_detail_place place, const oph_tensor *actual,
                                             const oph_tensor *expected, int64_t index,
                                             double tolerance) {
    if (expected->dtype == OPH_STRING) {
        oph_string got = oph_strings(actual)[index], want = oph_strings(expected)[index];
        if (got.length == want.length &&
            (!got.length || !memcmp(got.data, want.data, (size_t)got.length)))
            return;
        oph_detail_fail(place, "element %" PRId64 " is \"%.*s\", not \"%.*s\"", index,
                        (int)got.length, got.data, (int)want.length, want.data);
    }
    long double got = oph_detail_number(actual, index), want = oph_detail_number(expected, index);
    if (got == want || (__builtin_isnan(got) && __builtin_isnan(want))) return;
    bool is_float = actual->dtype == OPH_FLOAT16 || actual->dtype == OPH_BFLOAT16 ||
                    actual->dtype == OPH_FLOAT32 || actual->dtype == OPH_FLOAT64;
    if (is_float && !__builtin_isinf(want) &&
        __builtin_fabsl(got - want) <= tolerance * (1 + __builtin_fabsl(want)))
        return;
    oph_detail_fail(place, "element %" PRId64 " is %.20Lg, not %.20Lg", index, got, want);
}

/* Inlined, it makes gcc warn of reading a literal as each of the types that it is not. */
__attribute__((noinline, unused)) static void oph_detail_assert_tensor(oph_detail_place place,
                                                                       const oph_tensor *actual,
                                                                       const oph_tensor *expected,
                                                                       double tolerance) {
    if (!actual) oph_detail_fail(place, "the tensor is NULL");
    bool same = actual->dtype == expected->dtype && actual->rank == expected->rank;
    for (int32_t i = 0; same && i < actual->rank; i++)
        same = actual->shape[i] == expected->shape[i];
    if (!same) {
        char got[256], want[256];
        oph_tensor_format(actual, got, sizeof got);
        oph_tensor_format(expected, want, sizeof want);
        oph_detail_fail(place, "the tensor is %s, not %s", got, want);
    }
    for (int64_t i = 0, count = oph_count(actual); i < count; i++)
        oph_detail_assert_element(place, actual, expected, i, tolerance);
}

/* ---- Sessions ---- */

/* A session of a model in ONNX's text syntax, whose paths are found from the current folder. */
static inline oph_error *oph_test_create_session(oph_host *host, const char *text,
                                                 oph_session **out_session) {
    oph_graph *graph = NULL;
    *out_session = NULL;
    oph_error *error =
        oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph);
    if (!error) error = oph_session_create(graph, NULL, out_session);
    oph_graph_release(graph);
    return error;
}

/* The same on the test's host, where it must succeed. The caller releases it. */
#define oph_test_session(test, text) oph_detail_session(OPH_DETAIL_HERE, (test), (text))

static inline oph_session *oph_detail_session(oph_detail_place place, oph_test *test,
                                              const char *text) {
    oph_session *session = NULL;
    oph_detail_assert_error(place, oph_test_create_session(test->host, text, &session), OPH_OK, "");
    return session;
}

/* The inputs of a run, as two arguments: an array and its length. */
#define OPH_INPUTS(...)                                                                            \
    (const oph_tensor *[]){__VA_ARGS__}, OPH_DETAIL_LENGTH(const oph_tensor *, __VA_ARGS__)

/* A full run of a session with one output, which must succeed; the caller releases the result:
 * oph_test_run(session, OPH_INPUTS(x, y)), or oph_test_run(session, NULL, 0). */
#define oph_test_run(session, ...) oph_detail_run(OPH_DETAIL_HERE, (session), __VA_ARGS__)

static inline oph_value *oph_detail_run(oph_detail_place place, oph_session *session,
                                        const oph_tensor *const *inputs, int64_t input_count) {
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, inputs, input_count, NULL, &output, 1);
    oph_detail_assert_error(place, error, OPH_OK, "");
    return output;
}

/* Such a run gives exactly `expected`: oph_assert_run(session, expected, OPH_INPUTS(x, y)). */
#define oph_assert_run(session, expected, ...)                                                     \
    oph_detail_assert_run(OPH_DETAIL_HERE, (session), (expected), __VA_ARGS__)

static inline void oph_detail_assert_run(oph_detail_place place, oph_session *session,
                                         const oph_tensor *expected,
                                         const oph_tensor *const *inputs, int64_t input_count) {
    oph_value *output = oph_detail_run(place, session, inputs, input_count);
    oph_detail_assert_tensor(place, oph_value_tensor(output), expected, 0);
    oph_value_release(output);
}

/* ---- Histories ---- */

/* The command that drives histories. Define it as a path if it is not on PATH. */
#ifndef OPH_TEST_COMMAND
#define OPH_TEST_COMMAND "ophost"
#endif

/* Random sequences of the plugin's ops, on one thread and on several, meet no fault. Any options of
 * `ophost check` may follow its path: oph_assert_histories(PLUGIN, "--seed", "7"). They run in
 * other processes, which guard the plugin's heap, and a failure prints its few steps. */
#define oph_assert_histories(...)                                                                  \
    oph_detail_assert_histories(OPH_DETAIL_HERE, (const char *[]){__VA_ARGS__, NULL})

static inline void oph_detail_assert_histories(oph_detail_place place, const char *const *given) {
    enum { MOST_WORDS = 64, CHECK = 4 };
    extern char **environ; /* NOLINT(readability-redundant-declaration) */
    const char *words[MOST_WORDS] = {OPH_TEST_COMMAND, "check", "--strict", "--only"};
    for (int i = 0; given[i]; i++) {
        if (CHECK + i + 2 == MOST_WORDS) oph_detail_fail(place, "there are too many options");
        words[CHECK + i + 1] = given[i];
    }
    for (int turn = 0; turn < 2; turn++) {
        words[CHECK] = turn ? "threads" : "histories";
        posix_spawn_file_actions_t actions; /* the standard output may be cmocka's TAP */
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, 2, 1);
        pid_t process = 0;
        int status = 0;
        int error = posix_spawnp(&process, words[0], &actions, NULL, (char *const *)words, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (error)
            oph_detail_fail(place, "cannot run %s: %s; define OPH_TEST_COMMAND as its path",
                            words[0], strerror(error));
        if (waitpid(process, &status, 0) != process || status != 0)
            oph_detail_fail(place, "the check \"%s\" of %s did not pass", words[CHECK], given[0]);
    }
}

#endif
