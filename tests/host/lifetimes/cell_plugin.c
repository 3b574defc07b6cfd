/* A plugin whose resources and results say which build made them. It logs each birth and death as
 * "DOMAIN +cell", "DOMAIN -state" and so on, so they can be counted after their host has closed. */
#include <stdatomic.h>

#include "stamp.h"

struct cell {
    int64_t layout, maker, serial;
};

static void destroy_cell(oph_call *call, void *cell);

static struct stamp stamp = {
    STAMP_MARK, "cells", 1, {sizeof(oph_resource_type), "cells.Cell", 1, .destroy = destroy_cell}};

static void destroy_cell(oph_call *call, void *cell) {
    if (((struct cell *)cell)->maker != stamp.generation)
        oph_log(call, OPH_LOG_ERROR, "a cell was destroyed by code that did not make it");
    oph_log(call, OPH_LOG_DEBUG, "%s -cell", stamp.domain);
    oph_free(call, cell);
}

static oph_code make_cell(oph_call *call) {
    static _Atomic int64_t serial;
    struct cell *cell = oph_allocate(call, sizeof *cell);
    if (!cell) return OPH_OUT_OF_MEMORY;
    *cell = (struct cell){stamp.cell_type.version, stamp.generation, ++serial};
    oph_log(call, OPH_LOG_DEBUG, "%s +cell", stamp.domain);
    return oph_output_resource(call, 0, cell);
}

static oph_code create_state(oph_call *call, void **out_state) {
    if (!(*out_state = oph_allocate(call, sizeof(int64_t)))) return OPH_OUT_OF_MEMORY;
    *(int64_t *)*out_state = stamp.generation;
    oph_log(call, OPH_LOG_DEBUG, "%s +state", stamp.domain);
    return OPH_OK;
}

static void destroy_state(oph_call *call, void *state) {
    oph_log(call, OPH_LOG_DEBUG, "%s -state", stamp.domain);
    oph_free(call, state);
}

static oph_code read_cell(oph_call *call) {
    const struct cell *cell = oph_input_resource(call, 0);
    if (cell->layout != stamp.cell_type.version || *(int64_t *)call->state != stamp.generation)
        return oph_fail(call, OPH_FAILED, "the host mixed up two generations");
    *(struct reading *)oph_output(call, 0)->data =
        (struct reading){stamp.generation, cell->maker, cell->serial};
    return OPH_OK;
}

static const oph_op load_op = {
    sizeof(oph_op),
    "Load<container: string = \"\", shared_name: string = \"\">() -> (cell: resource<cells.Cell>)",
    .compute = make_cell};
static const oph_op fresh_op = {sizeof(oph_op), "Fresh() -> (cell: resource<cells.Cell>)",
                                .compute = make_cell, .flags = OPH_OP_EFFECT};
static const oph_op read_op = {
    sizeof(oph_op), "Read(cell: resource<cells.Cell>) -> (reading: int64[3])", .compute = read_cell,
    .create = create_state, .destroy = destroy_state};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&load_op, &fresh_op, &read_op, NULL};
    static const oph_resource_type *const types[] = {&stamp.cell_type, NULL};
    static const oph_plugin plugin = {sizeof plugin, stamp.domain, ops, types,
                                      .flags = OPH_PLUGIN_UNLOADABLE};
    static const oph_op bad_op = {sizeof bad_op, "Bad(", .compute = read_cell};
    static const oph_op *const bad_ops[] = {&load_op, &bad_op, NULL};
    static const oph_plugin bad_plugin = {sizeof plugin, stamp.domain, bad_ops, types,
                                          .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    return stamp.generation < 0 ? &bad_plugin : &plugin;
}
