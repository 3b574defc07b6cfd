/* Faults that tests/host/worker/risky.c lacks: on other threads, and a hang that can be ended. */
#include <pthread.h>
#include <unistd.h>

#include <ophost/plugin.h>

static volatile int forever = 1;

static int recurse(const volatile char *above) { /* NOLINT(misc-no-recursion) */
    volatile char frame[512] = {above[0]};
    return forever ? recurse(frame) + frame[1] : 0;
}

static void overflow_unless_caller(void *context, int64_t begin, int64_t end, int64_t worker) {
    (void)context, (void)begin, (void)end;
    while (forever) worker ? recurse("") : usleep(1000);
}

static oph_code overflow_in_task(oph_call *call) {
    oph_parallel_for(call, 2, 1, overflow_unless_caller, NULL);
    return OPH_OK;
}

static void *write_to(void *nowhere) {
    *(volatile int *)nowhere = 1;
    return NULL;
}

static oph_code crash_on_own_thread(oph_call *call) {
    (void)call;
    pthread_t thread;
    if (pthread_create(&thread, NULL, write_to, NULL) == 0) pthread_join(thread, NULL);
    return OPH_OK;
}

/* It never polls, and holds its resource meanwhile. */
static oph_code wedge(oph_call *call) {
    while (access(oph_string_attribute(call, 0), F_OK) == 0) usleep(2000);
    *oph_i64(oph_output(call, 0)) = 1;
    return OPH_OK;
}

static oph_code load(oph_call *call) {
    return oph_output_resource(call, 0, (void *)&forever);
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("OverflowInTask() -> (y: int64[])", .compute = overflow_in_task, .flags = OPH_OP_EFFECT),
    OP("OwnThread() -> (y: int64[])", .compute = crash_on_own_thread, .flags = OPH_OP_EFFECT),
    OP("Load<container: string = \"\", shared_name: string = \"\">() -> (h: "
       "resource<faults.Thing>)",
       .compute = load),
    OP("Wedge<while_exists: path>(h: mut resource<faults.Thing>) -> (y: int64[])",
       .compute = wedge),
    NULL};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){.size = sizeof(oph_resource_type), .name = "faults.Thing"}, NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "faults", ops, types};
    (void)api;
    return &plugin;
}
