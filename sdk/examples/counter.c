/* A plugin with a mutable resource: a counter that lasts across runs. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <ophost/plugin.h>

typedef struct counter {
    int64_t total;
} counter;

static void destroy_counter(oph_call *call, void *instance) {
    oph_free(call, instance);
}

static void describe_counter(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    (void)snprintf(text, capacity, "total %" PRId64, ((const counter *)instance)->total);
}

static oph_code save_counter(oph_call *call, const void *instance) {
    return oph_write_state(call, &((const counter *)instance)->total, sizeof(int64_t));
}

/* Check all of the data first, since a restore that fails must change nothing. */
static oph_code restore_counter(oph_call *call, void *instance, const void *data, uint64_t bytes,
                                int64_t version) {
    (void)version; /* there has been only one */
    if (bytes != sizeof(int64_t))
        return oph_fail(call, OPH_BAD_FILE, "a counter's state has 8 bytes, not %" PRIu64, bytes);
    memcpy(&((counter *)instance)->total, data, sizeof(int64_t));
    return OPH_OK;
}

static const oph_resource_type counter_type = {
    .size = sizeof(oph_resource_type),
    .name = "counter.Counter",
    .destroy = destroy_counter,
    .describe = describe_counter,
    .save = save_counter,
    .restore = restore_counter,
};

/* The host runs a loading op when a session is created, and keeps what it makes. */
static oph_code create_counter(oph_call *call) {
    counter *created = (counter *)oph_allocate(call, sizeof *created);
    if (!created) return OPH_OUT_OF_MEMORY;
    created->total = oph_int_attribute(call, 0);
    return oph_output_resource(call, 0, created);
}

static const oph_op create_op = {
    .size = sizeof(oph_op),
    .signature = "Counter<start: int = 0, container: string = \"\", shared_name: string = \"\">()"
                 " -> (handle: resource<counter.Counter>)",
    .doc = "Makes a counter. Sessions that give the same `shared_name` get the same one.",
    .compute = create_counter,
};

/* `mut` makes the host let in one writer at a time, and keep writes in the model's order. */
static oph_code increment(oph_call *call) {
    counter *target = (counter *)oph_input_resource(call, 0);
    int64_t amount = *oph_i64(oph_input(call, 1));
    if (amount > 0 ? target->total > INT64_MAX - amount : target->total < INT64_MIN - amount)
        return oph_fail(call, OPH_OUT_OF_RANGE, "%" PRId64 " + %" PRId64 " does not fit in int64",
                        target->total, amount);
    target->total += amount;
    *oph_i64(oph_output(call, 0)) = target->total;
    return OPH_OK;
}

static const oph_op increment_op = {
    .size = sizeof(oph_op),
    .signature = "Increment(handle: mut resource<counter.Counter>, amount: int64[])"
                 " -> (total: int64[])",
    .doc = "Adds `amount` to the counter, and gives its new total.",
    .compute = increment,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&create_op, &increment_op, NULL};
    static const oph_resource_type *const resource_types[] = {&counter_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "counter",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
