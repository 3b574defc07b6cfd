/* A plugin as written for release 1.1: it uses all that the release added for ops and resources. */
#include <stdlib.h>
#include <string.h>

#include "../version1/frozen.h"

/* ---- Plus: 16-bit floats ---- */

static double element(const oph_tensor *tensor, int64_t index) {
    switch (tensor->dtype) {
    case OPH_FLOAT16: return oph_float16_load(oph_u16(tensor)[index]);
    case OPH_BFLOAT16: return oph_bfloat16_load(oph_u16(tensor)[index]);
    case OPH_FLOAT32: return oph_f32(tensor)[index];
    default: return oph_f64(tensor)[index];
    }
}

/* Adds the first input and the last, which may be the same one. */
static oph_code plus(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0), *b = oph_input(call, call->input_count - 1);
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = 0; i < oph_count(y); i++) {
        const double sum = element(a, i) + element(b, i);
        switch (y->dtype) {
        case OPH_FLOAT16: oph_u16(y)[i] = oph_float16_store((float)sum); break;
        case OPH_BFLOAT16: oph_u16(y)[i] = oph_bfloat16_store((float)sum); break;
        case OPH_FLOAT32: oph_f32(y)[i] = (float)sum; break;
        default: oph_f64(y)[i] = sum;
        }
    }
    return OPH_OK;
}

static const oph_op plus_op = {
    .size = sizeof(oph_op),
    .signature = "Plus(a: T[*S], b: T[*S]) -> (y: T[*S]) where T: float",
    .compute = plus,
};

/* ---- Twice and Minus: definitions ---- */

static oph_code twice(oph_call *call) {
    if (oph_input(call, 0)->data == oph_output(call, 0)->data)
        oph_log(call, OPH_LOG_DEBUG, "Twice ran in place.");
    return plus(call);
}

static const oph_op twice_op = {
    .size = sizeof(oph_op),
    .signature = "Twice(x: float32[*S]) -> (y: float32[*S])",
    .compute = twice,
    .flags = OPH_OP_REPLACES_DEFINITION,
    .definition = "y = frozen2.Plus(x, x)",
    .spellings = (const char *const[]){"y = frozen2.Minus<negates = 0>(x, x)", NULL},
    .in_place_inputs = 1,
};

static oph_code define_minus(oph_call *call, const char **out_definition) {
    REACHED(call);
    *out_definition =
        oph_int_attribute(call, 0) ? "n = Neg(b)  y = Add(a, n)" : "y = frozen2.Plus(b, a)";
    return OPH_OK;
}

static const oph_op minus_op = {
    .size = sizeof(oph_op),
    .signature = "Minus<negates: int = 1>(a: float32[*S], b: float32[*S]) -> (y: float32[*S])",
    .define = define_minus,
};

/* ---- Tallies: saved states ---- */

/* Adding this ends the process. */
enum { FATAL_AMOUNT = 20261231 };

static void destroy_tally(oph_call *call, void *instance) {
    oph_free(call, instance);
}

static oph_code save_tally(oph_call *call, const void *instance) {
    return oph_write_state(call, instance, sizeof(uint64_t));
}

static oph_code restore_tally(oph_call *call, void *instance, const void *data, uint64_t bytes,
                              int64_t version) {
    if (version != 7 || bytes != sizeof(uint64_t))
        return oph_fail(call, OPH_BAD_FILE, "it is not a tally's state");
    memcpy(instance, data, sizeof(uint64_t));
    return OPH_OK;
}

static const oph_resource_type tally_type = {
    .size = sizeof(oph_resource_type),
    .name = "frozen2.Tally",
    .destroy = destroy_tally,
    .save = save_tally,
    .restore = restore_tally,
    .state_version = 7,
};

static oph_code create_tally(oph_call *call) {
    int64_t *tally = oph_allocate(call, sizeof *tally);
    if (!tally) return OPH_OUT_OF_MEMORY;
    *tally = oph_int_attribute(call, 0);
    return oph_output_resource(call, 0, tally);
}

static const oph_op tally_op = {
    .size = sizeof(oph_op),
    .signature = "Tally<start: int = 0, container: string = \"\", shared_name: string = \"\">()"
                 " -> (tally: resource<frozen2.Tally>)",
    .compute = create_tally,
};

static oph_code count(oph_call *call) {
    uint64_t *tally = oph_input_resource(call, 0);
    const int64_t amount = *oph_i64(oph_input(call, 1));
    if (amount == FATAL_AMOUNT) _Exit(3);
    *tally += (uint64_t)amount;
    *oph_i64(oph_output(call, 0)) = (int64_t)*tally;
    return OPH_OK;
}

static const oph_op count_op = {
    .size = sizeof(oph_op),
    .signature = "Count(tally: mut resource<frozen2.Tally>, amount: int64[]) -> (total: int64[])",
    .compute = count,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&plus_op, &twice_op, &minus_op, &tally_op, &count_op, NULL};
    static const oph_resource_type *const resource_types[] = {&tally_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "frozen2",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE | OPH_PLUGIN_BFLOAT16,
        .oldest_api_version = 2,
        .needed_feature = "saved states",
    };
    return api->size < sizeof *api || api->version < OPH_API_VERSION ? NULL : &plugin;
}
