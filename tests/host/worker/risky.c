/* A plugin that uses every kind of callback, and goes wrong when it is told to. */
#include "risky.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ophost/plugin.h>

#ifndef BUILD
#define BUILD 1
#endif

/* The faults must reach the system, and not a sanitizer. */
#define UNCHECKED __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

static volatile int forever = 1;

/* It is exported, so that a backtrace has its name. */
OPH_EXPORT void risky_write_nowhere(void);
UNCHECKED void risky_write_nowhere(void) {
    static int *volatile nowhere;
    *nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

UNCHECKED static int recurse(const volatile char *above) { /* NOLINT(misc-no-recursion) */
    volatile char frame[512] = {above[0]};
    return forever ? recurse(frame) + frame[1] : 0;
}

static void crash_on_another_thread(void *caller, int64_t begin, int64_t end, int64_t worker) {
    (void)begin, (void)end, (void)worker;
    if (!pthread_equal(pthread_self(), *(pthread_t *)caller)) risky_write_nowhere();
    usleep(1000);
}

UNCHECKED static void scribble(uint64_t seed) {
    FILE *maps = fopen("/proc/self/maps", "re");
    for (char line[512]; maps && fgets(line, sizeof line, maps);) {
        if (!strstr(line, "ophost-channel")) continue;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        volatile char *memory = (char *)(uintptr_t)strtoull(line, NULL, 16);
        /* Odd seeds hit a few bytes, and even ones all that is in use. */
        for (size_t i = 0; i < 4096; i++) {
            seed = seed * 6364136223846793005U + 1442695040888963407U * 2;
            if (!(seed & 1) || !(seed >> 58)) memory[i] = (char)(seed >> 40);
        }
    }
    if (maps) (void)fclose(maps);
}

static void do_nothing(void *context, int64_t begin, int64_t end, int64_t worker) {
    (void)context, (void)begin, (void)end, (void)worker;
}

static oph_code try_malloc(oph_call *call, size_t bytes) {
    void *volatile memory = malloc(bytes);
    if (!memory) return oph_fail(call, OPH_OUT_OF_MEMORY, "malloc gave NULL");
    free(memory);
    return OPH_OK;
}

static void fork_and_exit(void) {
    pid_t child = fork();
    if (child == 0) exit(0);
    waitpid(child, NULL, 0);
}

static void *crash_on_own_thread(void *unused) {
    risky_write_nowhere();
    return unused;
}

static pid_t leave_child(void) {
    pid_t child = fork();
    if (child == 0) _exit(pause());
    return child;
}

static oph_code take_risk(oph_call *call, int64_t risk) {
    pthread_t self = pthread_self();
    const oph_tensor *y = oph_output(call, 0);
    switch (risk) {
    case RISK_SEGV: risky_write_nowhere(); break;
    case RISK_ABORT: abort();
    case RISK_EXIT: exit(7);
    case RISK_HANG:
        oph_log(call, OPH_LOG_DEBUG, "hanging");
        while (forever) usleep(1000);
        break;
    case RISK_POLL:
        oph_log(call, OPH_LOG_DEBUG, "polling");
        while (!oph_cancelled(call)) usleep(100);
        return oph_cancelled(call);
    case RISK_LOG_FOREVER:
        while (forever) oph_shape_text(call, 0, NULL), usleep(100);
        break;
    case RISK_OVERFLOW_STACK: return recurse("");
    case RISK_SEGV_IN_TASK:
        while (forever) oph_parallel_for(call, 64, 1, crash_on_another_thread, &self);
        break;
    case RISK_END_THREAD: pthread_exit(NULL);
    case RISK_WRITE_PAST_OUTPUT: oph_f32(y)[oph_count(y)] = 1; break;
    case RISK_MALLOC_MUCH: return try_malloc(call, (size_t)256 << 20);
    case RISK_IGNORE_REFUSAL: oph_free(call, oph_allocate(call, UINT64_MAX - 8)); break;
    case RISK_FAIL:
        oph_log(call, OPH_LOG_WARNING, "about to fail in build %d", BUILD);
        return oph_fail(call, OPH_OUT_OF_RANGE, "no luck with %s",
                        oph_shape_text(call, 1, y->shape));
    case RISK_ROUND_UP: fesetround(FE_UPWARD); break;
    case RISK_ALLOCATE_BAD_RANK: oph_allocate_output(call, 0, -1, NULL); break;
    case RISK_ALLOCATE_AS_INFERRED: oph_allocate_output(call, 0, 1, y->shape); break;
    case RISK_FORK_AND_EXIT: fork_and_exit(); break;
    case RISK_MALLOC_AFTER_LOOP:
        oph_parallel_for(call, 64, 1, do_nothing, NULL);
        return try_malloc(call, (size_t)32 << 20);
    case RISK_DESCRIBE_OUTPUT: oph_set_output_dtype(call, 0, OPH_FLOAT32); break;
    case RISK_DEVICE_SCRATCH: oph_device_scratch(call, 1); break;
    case RISK_UPLOAD: oph_upload(call, NULL, y, 1); break;
    case RISK_ALLOCATE_PREPARED: oph_allocate_prepared(call, 1); break;
    case RISK_OUTPUT_RESOURCE: oph_output_resource(call, 0, NULL); break;
    case RISK_SEGV_IN_OWN_THREAD:
        if (pthread_create(&self, NULL, crash_on_own_thread, NULL) == 0) pthread_join(self, NULL);
        break;
    case RISK_EXIT_AT_ONCE: _exit(0);
    case RISK_LEAVE_CHILD: oph_f32(y)[0] = (float)leave_child(); break;
    default:
        if (risk >= RISK_SCRIBBLE) scribble((uint64_t)risk);
    }
    return OPH_OK;
}

static oph_code risk(oph_call *call) {
    const oph_tensor *x = oph_input(call, 1);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] / 3;
    return take_risk(call, oph_i64(oph_input(call, 0))[0]);
}

static oph_code give_build(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = BUILD;
    return OPH_OK;
}

static oph_code crash_in_infer(oph_call *call) {
    (void)call;
    risky_write_nowhere();
    return OPH_OK;
}

static oph_code hang_in_infer(oph_call *call) {
    (void)call;
    while (forever) sleep(1);
    return OPH_OK;
}

/* ---- Shapes and strings ---- */

static oph_code infer_repeat(oph_call *call) {
    int64_t count = 0;
    const oph_dim *times = oph_input_values(call, 1, &count);
    const oph_type *words = oph_input_type(call, 0);
    const oph_type *output = oph_output_type(call, 0);
    if (times && oph_dim_is_known(*times) && *times < 0)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "%s cannot be repeated %d times",
                        oph_shape_text(call, words->rank, words->dims), (int)*times);
    oph_code code = oph_set_output_shape(
        call, 0, 2, (oph_dim[]){times ? *times : OPH_DIM_UNKNOWN, words->dims[0]});
    /* What the host gave before follows what is set. */
    return code ? code : output->rank == 2 ? OPH_OK : OPH_FAILED;
}

static oph_code repeat(oph_call *call) {
    const oph_tensor *words = oph_input(call, 0);
    const oph_string *suffix = &call->attributes[0]->strings[0];
    for (int64_t i = 0; i < oph_count(oph_output(call, 0)); i++) {
        oph_string word = oph_strings(words)[i % oph_count(words)];
        char *text = oph_scratch(call, (uint64_t)(word.length + suffix->length));
        if (!text) return OPH_OUT_OF_MEMORY;
        memcpy(text, word.data, (size_t)word.length);
        memcpy(text + word.length, suffix->data, (size_t)suffix->length);
        oph_strings(oph_output(call, 0))[i] = (oph_string){text, word.length + suffix->length};
    }
    return OPH_OK;
}

static oph_code measure_text(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = (int64_t)strlen(oph_strings(oph_input(call, 0))[0].data);
    return OPH_OK;
}

static oph_code count_up(oph_call *call) {
    const int64_t *count = oph_i64(oph_input(call, 0));
    if (!oph_allocate_output(call, 0, 1, (int64_t[]){1})) return OPH_FAILED;
    const oph_tensor *y = oph_allocate_output(call, 0, 1, count);
    if (!y) return OPH_FAILED;
    for (int64_t i = 0; i < *count; i++) oph_i64(y)[i] = i;
    if (oph_output(call, 1)) oph_i64(oph_output(call, 1))[0] = *count;
    return OPH_OK;
}

static oph_code count_elements(oph_call *call) {
    oph_i64(oph_output(call, 1))[0] = oph_count(oph_output(call, 0));
    return OPH_OK;
}

static oph_code sum_attributes(oph_call *call) {
    const oph_attribute *const *given = call->attributes;
    float sum = given[3] ? 1000 : 0;
    for (int64_t i = 0; i < given[0]->count; i++) sum += (float)given[0]->ints[i];
    for (int64_t i = 0; i < given[1]->count; i++) sum += (float)strlen(given[1]->strings[i].data);
    for (int64_t i = 0; i < oph_count(given[2]->tensor); i++) sum += oph_f32(given[2]->tensor)[i];
    oph_f32(oph_output(call, 0))[0] = sum + oph_find_attribute(call, "extra")->floats[0];
    return OPH_OK;
}

/* ---- State and prepared inputs ---- */

static oph_code create_number(oph_call *call, void **out_state) {
    if (!(*out_state = oph_allocate(call, sizeof(int64_t)))) return OPH_OUT_OF_MEMORY;
    *(int64_t *)*out_state = oph_int_attribute(call, 0);
    return OPH_OK;
}

static void destroy_number(oph_call *call, void *number) {
    oph_log(call, OPH_LOG_DEBUG, "destroyed at %d", (int)*(int64_t *)number);
    oph_free(call, number);
}

static oph_code tick(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = ++*(int64_t *)call->state;
    return OPH_OK;
}

static oph_code prepare_sum(oph_call *call, int64_t input, const oph_tensor *value) {
    float *sum = input == 1 ? oph_allocate_prepared(call, sizeof *sum) : NULL;
    if (!sum) return input == 1 ? OPH_OUT_OF_MEMORY : OPH_OK;
    oph_log(call, OPH_LOG_DEBUG, "preparing");
    *sum = 0;
    for (int64_t i = 0; i < oph_count(value); i++) *sum += oph_f32(value)[i];
    return OPH_OK;
}

static oph_code weigh(oph_call *call) {
    const float *sum = call->prepared[1];
    oph_f32(oph_output(call, 0))[0] =
        oph_f32(oph_input(call, 0))[0] * (sum ? *sum : -1) + oph_f32(oph_input(call, 1))[0];
    return OPH_OK;
}

/* ---- Resources ---- */

static oph_code make_number(oph_call *call) {
    void *number = NULL;
    oph_code code = create_number(call, &number);
    if (code) return code;
    oph_log(call, OPH_LOG_DEBUG, "making a number");
    return oph_output_resource(call, 0, number);
}

/* It takes as many milliseconds as its number says. */
static oph_code make_number_slowly(oph_call *call) {
    usleep((useconds_t)oph_int_attribute(call, 0) * 1000);
    return make_number(call);
}

static void describe_number(oph_call *call, const void *number, char *text, uint64_t capacity) {
    (void)call;
    (void)snprintf(text, capacity, "at %d", (int)*(const int64_t *)number);
}

static uint64_t measure_number(oph_call *call, const void *number) {
    (void)call, (void)number;
    return sizeof(int64_t);
}

static oph_code read_number(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = *(int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static oph_code add_one(oph_call *call) {
    ++*(int64_t *)oph_input_resource(call, 0);
    return read_number(call);
}

static oph_code pass_on(oph_call *call) {
    *(oph_resource **)oph_output(call, 0)->data = oph_input_handle(call, 0);
    return OPH_OK;
}

/* Its state is a reference to the shared number "inner". */
static oph_code create_holder(oph_call *call, void **out_state) {
    const oph_attribute name = {.size = sizeof name,
                                .name = "shared_name",
                                .kind = OPH_ATTRIBUTE_STRING,
                                .strings = &(oph_string){"inner", 5}};
    return oph_load_resource(call, "risky.Load", (const oph_attribute *[]){&name}, 1,
                             (oph_resource **)out_state);
}

static void destroy_holder(oph_call *call, void *state) {
    oph_release(call, state);
}

static oph_code give_held(oph_call *call) {
    *(oph_resource **)oph_output(call, 0)->data = call->state;
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("Risk(risk: int64[], x: float32[N]) -> (y: float32[N])", .compute = risk),
    OP("Build() -> (build: int64[])", .compute = give_build, .flags = OPH_OP_EFFECT),
    OP("BadShape(x: float32[N]) -> (y: float32[N])", .compute = risk, .infer = crash_in_infer),
    OP("NoShape(x: float32[N]) -> (y: float32[N])", .compute = risk, .infer = hang_in_infer),
    OP("Repeat<suffix: string = \"!\">(words: string[N], times: int64[]) -> (repeated: string)",
       .compute = repeat, .infer = infer_repeat),
    OP("Length(words: string) -> (length: int64[])", .compute = measure_text),
    OP("CountUp(count: int64[]) -> (numbers: int64[M], again?: int64[])", .compute = count_up),
    OP("Same(x: float32[*S]) -> (y: float32[*S], count: int64[])", .compute = count_elements,
       .flags = OPH_OP_ALIASES_INPUT),
    OP("Sum<ints: ints, texts: strings, tensor: tensor, absent?: int, extra: float = 0.5>() -> "
       "(sum: float32[])",
       .compute = sum_attributes),
    OP("Tick<start: int = 0>() -> (count: int64[])", .compute = tick, .create = create_number,
       .destroy = destroy_number),
    OP("Weigh(x: float32[], w: float32[N]) -> (y: float32[])", .compute = weigh,
       .prepare = prepare_sum),
    OP("Load<start: int = 0, file: path = \"\", container: string = \"\", shared_name: string = "
       "\"\">() -> (handle: resource<risky.Number>)",
       .compute = make_number),
    OP("LoadSlowly<start: int, container: string = \"\", shared_name: string = \"\">() -> "
       "(handle: resource<risky.Number>)",
       .compute = make_number_slowly),
    OP("New<start: int = 0>() -> (handle: resource<risky.Number>)", .compute = make_number,
       .flags = OPH_OP_EFFECT),
    OP("Read(handle: resource<risky.Number>) -> (number: int64[])", .compute = read_number),
    OP("AddOne(handle: mut resource<risky.Number>) -> (number: int64[])", .compute = add_one),
    OP("Pass(x: T[]) -> (y: T[])", .compute = pass_on),
    OP("Held() -> (handle: resource<risky.Number>)", .compute = give_held, .create = create_holder,
       .destroy = destroy_holder),
    NULL,
};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){.size = sizeof(oph_resource_type),
                               .name = "risky.Number",
                               .destroy = destroy_number,
                               .describe = describe_number,
                               .bytes = measure_number},
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "risky", ops, types,
                                      .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    if (getenv("RISKY_CRASHES_ON_LOAD")) risky_write_nowhere();
    return &plugin;
}
