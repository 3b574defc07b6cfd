/* The @NAME@ plugin: a table that is loaded once, and ops that read and change it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

enum { LARGEST_SIZE = 1 << 24 };

struct table {
    int64_t size;
    int64_t squares[];
};

/* ---- The resource ---- */

/* Only the host counts references, and it calls this after the last has gone. */
static void destroy_table(oph_call *call, void *instance) {
    (void)call;
    free(instance);
}

static void describe_table(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    const struct table *table = instance;
    (void)snprintf(text, capacity, "%" PRId64 " squares", table->size);
}

static uint64_t table_bytes(oph_call *call, const void *instance) {
    (void)call;
    const struct table *table = instance;
    return sizeof *table + (uint64_t)table->size * sizeof *table->squares;
}

static oph_code save_table(oph_call *call, const void *instance) {
    const struct table *table = instance;
    return oph_write_state(call, table->squares, (uint64_t)table->size * sizeof *table->squares);
}

/* Check all of the data before you change anything, since a failure must leave it as it was. */
static oph_code restore_table(oph_call *call, void *instance, const void *data, uint64_t bytes,
                              int64_t version) {
    (void)version; /* the `state_version` that saved it */
    struct table *table = instance;
    if (bytes != (uint64_t)table->size * sizeof *table->squares)
        return oph_fail(call, OPH_BAD_FILE, "the state is not of %" PRId64 " squares", table->size);
    memcpy(table->squares, data, bytes);
    return OPH_OK;
}

static const oph_resource_type table_type = {
    .size = sizeof(oph_resource_type),
    .name = "@NAME@.Table",
    .version = 1, /* raise it when `struct table` changes, so that a reload keeps the two apart */
    .destroy = destroy_table,
    .describe = describe_table,
    .bytes = table_bytes,
    .save = save_table,
    .restore = restore_table,
};

/* ---- The ops ---- */

static oph_code load_table(oph_call *call) {
    const int64_t size = oph_int_attribute(call, 0);
    if (size < 0 || size > LARGEST_SIZE)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"size\" is %" PRId64 ", but must be 0 to %d",
                        size, LARGEST_SIZE);
    struct table *table = malloc(sizeof *table + (size_t)size * sizeof *table->squares);
    if (!table) return OPH_OUT_OF_MEMORY;
    table->size = size;
    for (int64_t i = 0; i < size; i++) table->squares[i] = i * i;
    return oph_output_resource(call, 0, table); /* the host owns it now, even if this fails */
}

static const oph_op load_table_op = {
    .size = sizeof(oph_op),
    .signature = "LoadTable<size: int = 10, container: string = \"\", shared_name: string = \"\">()"
                 " -> (table: resource<@NAME@.Table>)",
    .doc = "Makes a table of the first `size` squares.",
    .compute = load_table,
};

static oph_code look_up(oph_call *call) {
    const struct table *table = oph_input_resource(call, 0); /* borrowed for this call */
    const oph_tensor *x = oph_input(call, 1);
    int64_t *out = oph_i64(oph_output(call, 0));
    for (int64_t i = 0, n = oph_count(x); i < n; i++) {
        const int64_t index = oph_i64(x)[i];
        if (index < 0 || index >= table->size)
            return oph_fail(call, OPH_OUT_OF_RANGE,
                            "%" PRId64 " is not in a table of %" PRId64 " squares", index,
                            table->size);
        out[i] = table->squares[index];
    }
    return OPH_OK;
}

static const oph_op look_up_op = {
    .size = sizeof(oph_op),
    .signature = "LookUp(table: resource<@NAME@.Table>, x: int64[*S]) -> (y: int64[*S])",
    .doc = "Gives the table's entry for each element.",
    .compute = look_up,
    .samples = "[{\"inputs\": {\"table\": {\"attributes\": {\"size\": 50}}, \"x\": [0, 7, 49]}}]",
};

/* `mut` gives this op the table to itself, and each fork of a session a private one of its own. */
static oph_code store(oph_call *call) {
    struct table *table = oph_input_resource(call, 0);
    const int64_t index = *oph_i64(oph_input(call, 1));
    if (index < 0 || index >= table->size)
        return oph_fail(call, OPH_OUT_OF_RANGE, "there is no entry %" PRId64, index);
    *oph_i64(oph_output(call, 0)) = table->squares[index];
    table->squares[index] = *oph_i64(oph_input(call, 2));
    return OPH_OK;
}

static const oph_op store_op = {
    .size = sizeof(oph_op),
    .signature = "Store(table: mut resource<@NAME@.Table>, index: int64[], value: int64[])"
                 " -> (old: int64[])",
    .doc = "Replaces one entry, and gives the old one.",
    .compute = store,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&load_table_op, &look_up_op, &store_op, NULL};
    static const oph_resource_type *const resource_types[] = {&table_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "@NAME@",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE, /* it leaves no threads or handlers behind */
    };
    (void)api;
    return &plugin;
}
