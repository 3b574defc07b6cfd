/* Shape inference. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "attributes.h"
#include "custom_op.h"

struct shape {
    oph_dim dims[OPH_MAX_RANK];
    const char *names[OPH_MAX_RANK];
};

/* The types of a node's inputs, and then of its outputs. */
struct types {
    oph_type *items;
    struct shape *shapes;
    bool *has_input;
};

static bridge_error *types_create(struct types *types, int64_t inputs, int64_t outputs) {
    types->items = calloc((size_t)(inputs + outputs + 1), sizeof *types->items);
    types->shapes = calloc((size_t)inputs + 1, sizeof *types->shapes);
    types->has_input = calloc((size_t)inputs + 1, sizeof *types->has_input);
    return types->items && types->shapes && types->has_input ? NULL : oph_bridge_no_memory();
}

static void types_free(struct types *types) {
    free(types->items);
    free(types->shapes);
    free(types->has_input);
}

/* ONNX Runtime shows a shape of unknown rank as one with no dimensions. So a scalar is read as of
 * unknown rank, which is true of both. Names last as long as `source`. */
static bridge_error *read_type(const struct ort *ort, const OrtTensorTypeAndShapeInfo *source,
                               struct shape *shape, oph_type *type) {
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    ORT_TRY(GetTensorElementType(source, &element));
    ORT_TRY(GetDimensionsCount(source, &rank));
    *type = (oph_type){sizeof *type, ort_to_dtype(element), OPH_RANK_UNKNOWN, NULL, NULL, NULL};
    if (!rank || rank > OPH_MAX_RANK) return NULL;
    ORT_TRY(GetDimensions(source, shape->dims, rank));
    ORT_TRY(GetSymbolicDimensions(source, shape->names, rank));
    for (size_t i = 0; i < rank; i++)
        if (shape->dims[i] >= 0 || (shape->names[i] && !*shape->names[i])) shape->names[i] = NULL;
    type->rank = (int32_t)rank;
    type->dims = shape->dims;
    type->dim_names = shape->names;
    return NULL;
}

/* ---- The shape function ---- */

/* Only a name that came in may go out. One that the host made up is unique to this node, and ONNX
 * Runtime would take it for the same size in the next. */
static bool is_input_name(const struct types *types, int64_t input_count, const char *name) {
    for (int64_t i = 0; name && i < input_count; i++)
        for (int32_t axis = 0; axis < types->items[i].rank; axis++) {
            const char *known = types->shapes[i].names[axis];
            if (known && strcmp(known, name) == 0) return true;
        }
    return false;
}

/* An unknown dimension needs a name too, or ONNX Runtime takes -1 for its size. */
static const char *new_name(char name[32]) {
    static atomic_ulong count;
    snprintf(name, 32, "ophost_%lu", ++count);
    return name;
}

static void write_output(const struct ort *ort, OrtShapeInferContext *context,
                         const struct types *types, int64_t input_count, int64_t output) {
    const oph_type *type = &types->items[input_count + output];
    OrtTensorTypeAndShapeInfo *info = NULL;
    if (type->rank < 0 || !type->dtype ||
        !ort_succeeded(ort, ort->CreateTensorTypeAndShapeInfo(&info)))
        return;
    struct shape shape;
    char fresh[OPH_MAX_RANK][32];
    size_t rank = (size_t)type->rank;
    for (size_t i = 0; i < rank; i++) {
        const char *name = type->dim_names ? type->dim_names[i] : NULL;
        shape.dims[i] = type->dims[i] < 0 ? -1 : type->dims[i];
        if (type->dims[i] >= 0)
            shape.names[i] = "";
        else
            shape.names[i] = is_input_name(types, input_count, name) ? name : new_name(fresh[i]);
    }
    /* The last call fails for an optional output that the node lacks, which does no harm. */
    if (ort_succeeded(ort, ort->SetTensorElementType(info, ort_from_dtype(type->dtype))) &&
        ort_succeeded(ort, ort->SetDimensions(info, shape.dims, rank)) &&
        ort_succeeded(ort, ort->SetSymbolicDimensions(info, shape.names, rank)))
        ort_succeeded(ort,
                      ort->ShapeInferContext_SetOutputTypeShape(context, (size_t)output, info));
    ort->ReleaseTensorTypeAndShapeInfo(info);
}

static bool ends_variadic(const oph_argument_info *const *arguments, int64_t count) {
    return count && arguments[count - 1]->flags & OPH_ARGUMENT_VARIADIC;
}

/* How many outputs may be set. A shape function is not told how many the node has, and release 1.24
 * writes out of bounds if given one too many. From 1.32 on, that is known to be an error. */
static int64_t count_safe_outputs(const struct custom_op *custom, int64_t inferred) {
    if (custom->ort->release >= 32) return inferred;
    int64_t required = 0;
    for (int64_t i = 0; i < custom->op->info->output_count; i++) {
        OrtCustomOpInputOutputCharacteristic kind =
            custom->base.GetOutputCharacteristic(&custom->base, (size_t)i);
        if (kind == INPUT_OUTPUT_REQUIRED ||
            (kind == INPUT_OUTPUT_VARIADIC &&
             custom->base.GetVariadicOutputMinArity(&custom->base)))
            required = i + 1;
    }
    return required;
}

static bridge_error *infer_outputs(const struct custom_op *custom, OrtShapeInferContext *context,
                                   struct attributes *attributes, struct types *types) {
    const struct ort *ort = custom->ort;
    const oph_op_info *op = custom->op->info;
    size_t count = 0;
    ORT_TRY(ShapeInferContext_GetInputCount(context, &count));
    bridge_node_spec spec = {
        .op = custom->op, .input_count = (int64_t)count, .output_count = op->output_count};
    /* The number of outputs is not told, so it must follow from the inputs. */
    if (ends_variadic(op->outputs, op->output_count)) {
        if (!ends_variadic(op->inputs, op->input_count) || spec.input_count < op->input_count)
            return NULL;
        spec.output_count += spec.input_count - op->input_count;
    }
    BRIDGE_TRY(types_create(types, spec.input_count, spec.output_count));
    for (size_t i = 0; i < count; i++) {
        OrtTensorTypeAndShapeInfo *source = NULL;
        types->has_input[i] =
            ort_succeeded(ort, ort->ShapeInferContext_GetInputTypeShape(context, i, &source));
        if (types->has_input[i])
            BRIDGE_TRY(read_type(ort, source, &types->shapes[i], &types->items[i]));
    }
    BRIDGE_TRY(attributes_of_inference(ort, op, context, attributes));
    spec.has_input = types->has_input;
    spec.attributes = attributes->list;
    spec.attribute_count = attributes->count;
    oph_inference *inference = NULL;
    BRIDGE_TRY(oph_bridge_infer(&spec, types->items, types->items + count, &inference));
    for (int64_t i = 0, safe = count_safe_outputs(custom, spec.output_count); i < safe; i++)
        write_output(ort, context, types, spec.input_count, i);
    oph_inference_release(inference);
    return NULL;
}

/* ONNX Runtime ignores an error from here, so shapes_check finds it again for the kernel. */
OrtStatus *shapes_infer(const OrtCustomOp *base, OrtShapeInferContext *context) {
    const struct custom_op *custom = custom_op_of(base);
    struct attributes attributes = {0};
    struct types types = {0};
    oph_bridge_error_release(infer_outputs(custom, context, &attributes, &types));
    attributes_free(custom->ort, &attributes);
    types_free(&types);
    return NULL;
}

/* ---- The check for a kernel ---- */

static bridge_error *read_input(const struct ort *ort, const OrtKernelInfo *info, size_t input,
                                struct types *types) {
    OrtTypeInfo *whole = NULL;
    const OrtTensorTypeAndShapeInfo *source = NULL;
    ORT_TRY(KernelInfo_GetInputTypeInfo(info, input, &whole));
    bridge_error *error = ort_error(ort, ort->CastTypeInfoToTensorInfo(whole, &source));
    if (!error && !source)
        error = oph_bridge_error(OPH_UNSUPPORTED, "input %zu is not a tensor", input);
    if (!error) error = read_type(ort, source, &types->shapes[input], &types->items[input]);
    types->items[input].dim_names = NULL;
    ort->ReleaseTypeInfo(whole);
    return error;
}

bridge_error *shapes_check(const struct ort *ort, const bridge_node_spec *spec,
                           const OrtKernelInfo *info) {
    struct types types = {0};
    bridge_error *error = types_create(&types, spec->input_count, spec->output_count);
    for (int64_t i = 0; !error && i < spec->input_count; i++)
        if (spec->has_input[i]) error = read_input(ort, info, (size_t)i, &types);
    oph_inference *inference = NULL;
    if (!error)
        error = oph_bridge_infer(spec, types.items, types.items + spec->input_count, &inference);
    oph_inference_release(inference);
    types_free(&types);
    return error;
}
