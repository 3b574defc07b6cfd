/* Ops that show which build of a plugin answered, and that keep a request in flight. */
#include <string.h>
#include <unistd.h>

#include <ophost/plugin.h>

#ifndef STAMP
#define STAMP 1
#endif

/* Large enough that leaking one in each reload shows in the memory of the process. */
enum { BLOCK_BYTES = 1 << 20 };

static oph_code load(oph_call *call) {
    void *block = oph_allocate(call, BLOCK_BYTES);
    if (!block) return OPH_OUT_OF_MEMORY;
    memset(block, STAMP, BLOCK_BYTES);
    return oph_output_resource(call, 0, block);
}

static oph_code read_stamps(oph_call *call) {
    int64_t *stamps = oph_i64(oph_output(call, 0));
    stamps[0] = STAMP;
    stamps[1] = *(const uint8_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static oph_code hold(oph_call *call) {
    oph_code code = OPH_OK;
    while (access(oph_string_attribute(call, 0), F_OK) == 0 && !(code = oph_cancelled(call)))
        usleep(2000);
    *oph_i64(oph_output(call, 0)) = STAMP;
    return code;
}

static oph_code fail(oph_call *call) {
    return oph_fail(call, OPH_FAILED, "the kernel gave up");
}

static uint64_t block_bytes(oph_call *call, const void *block) {
    (void)call, (void)block;
    return BLOCK_BYTES;
}

static const oph_op *const ops[] = {
    &(const oph_op){sizeof(oph_op),
                    "Load<container: string = \"\", shared_name: string = \"\">()"
                    " -> (block: resource<stamp.Block>)",
                    .compute = load},
    &(const oph_op){sizeof(oph_op), "Read(block: resource<stamp.Block>) -> (stamps: int64[2])",
                    .compute = read_stamps},
    &(const oph_op){sizeof(oph_op), "Hold<while_exists: path>() -> (stamp: int64[])",
                    .compute = hold, .flags = OPH_OP_EFFECT},
    &(const oph_op){sizeof(oph_op), "Fail() -> (never: int64[])", .compute = fail,
                    .flags = OPH_OP_EFFECT},
    NULL};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){sizeof(oph_resource_type), "stamp.Block", .destroy = oph_free,
                               .bytes = block_bytes},
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "stamp", ops, types,
                                      .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    return &plugin;
}
