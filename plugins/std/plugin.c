/* The entry of std.so, which serves ONNX's own domain, and the gradients of its ops.
 *
 * Each folder lists its ops in tables, with the callbacks declared in its ops.h. A row is
 *
 *     SINCE2(6, 13, "signature", "doc", compute, infer, SAMPLES({...})),
 *
 * and stands for one oph_op for each version that it lists. Versions share a row when they differ
 * only in ways that the signature does not show, such as types that ophost lacks. */
#include "basic/ops.h"
#include "defined/ops.h"
#include "fused/ops.h"
#include "grad/ops.h"
#include "nn/epilogue.h"
#include "nn/ops.h"
#include "quantized/ops.h"
#include "signal/ops.h"
#include "vision/ops.h"

enum { NEWEST_OPSET = 29 };

#define SINCE1(a, ...)                                                                             \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .since = (a), .signature = __VA_ARGS__                             \
    }
#define SINCE2(a, b, ...) SINCE1(a, __VA_ARGS__), SINCE1(b, __VA_ARGS__)
#define SINCE3(a, b, c, ...) SINCE1(a, __VA_ARGS__), SINCE2(b, c, __VA_ARGS__)
#define SINCE4(a, b, c, d, ...) SINCE1(a, __VA_ARGS__), SINCE3(b, c, d, __VA_ARGS__)
#define SINCE5(a, b, c, d, e, ...) SINCE1(a, __VA_ARGS__), SINCE4(b, c, d, e, __VA_ARGS__)
#define SINCE6(a, b, c, d, e, f, ...) SINCE1(a, __VA_ARGS__), SINCE5(b, c, d, e, f, __VA_ARGS__)
#define SINCE7(a, b, c, d, e, f, g, ...)                                                           \
    SINCE1(a, __VA_ARGS__), SINCE6(b, c, d, e, f, g, __VA_ARGS__)

/* The `samples` field, from JSON objects written as they are. */
#define SAMPLES(...) .samples = "[" #__VA_ARGS__ "]"

/* The `gradient` field, for a row of grad/ops.inc; and two masks of inputs. */
#define GRADIENT(name) .gradient = GRAD_FULL_NAME(name)
#define SHAPE_ONLY(mask) .shape_only_inputs = (mask)
#define IN_PLACE(mask) .in_place_inputs = (mask)

static const oph_op *const ops[] = {
#include "basic/elementwise.inc"
#include "basic/movement.inc"
#include "basic/reductions.inc"
#include "nn/ops.inc"
/* These rows use macros of those above. */
#include "defined/early.inc"
#include "defined/ops.inc"
#include "fused/ops.inc"
#include "grad/ops.inc"
#include "nn/epilogues.inc"
#include "quantized/ops.inc"
#include "signal/ops.inc"
#include "vision/ops.inc"
    NULL};

/* Not OPH_PLUGIN_UNLOADABLE: OpenBLAS keeps threads and fork handlers of its own. */
static const oph_plugin plugin = {
    .size = sizeof(oph_plugin),
    .domain = "",
    .ops = ops,
    .flags = OPH_PLUGIN_BFLOAT16,
    .domain_version = NEWEST_OPSET,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    (void)api;
    return &plugin;
}
