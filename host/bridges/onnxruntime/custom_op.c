/* The schemas of custom ops.
 *
 * A shape function cannot give ONNX Runtime an element type without a rank. So that types are known
 * whatever the ranks, an op is registered once for each choice of its outputs' type variables.
 * ONNX Runtime then takes the output types from the first choice that fits the inputs. */
#include "custom_op.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

/* Past this, the remaining variables are left to the shape function. */
enum { MAX_CHOICES = 256 };

static const oph_op_info *info_of(const OrtCustomOp *base) {
    return custom_op_of(base)->op->info;
}

/* A session has one schema for each name, and asks for the names as it starts to load its model. So
 * only the version that the model imports answers with the op's. */
static const char *get_name(const OrtCustomOp *base) {
    const struct custom_op *custom = custom_op_of(base);
    int64_t version = model_version(info_of(base)->domain, custom->assumed_version);
    return bridge_op_is_in_version(custom->op, version) ? info_of(base)->name : custom->unused_name;
}

static const char *get_provider(const OrtCustomOp *base) {
    return custom_op_of(base)->is_cuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
}

static OrtMemType get_memory_type(const OrtCustomOp *base, size_t index) {
    return custom_op_of(base)->host_inputs >> index & 1 ? OrtMemTypeCPUInput : OrtMemTypeDefault;
}

static int get_start_version(const OrtCustomOp *base) {
    return (int)info_of(base)->since;
}

static size_t get_input_count(const OrtCustomOp *base) {
    return (size_t)info_of(base)->input_count;
}

static size_t get_output_count(const OrtCustomOp *base) {
    return (size_t)info_of(base)->output_count;
}

static ONNXTensorElementDataType get_input_type(const OrtCustomOp *base, size_t index) {
    return ort_from_dtype(custom_op_of(base)->inputs[index]);
}

static ONNXTensorElementDataType get_output_type(const OrtCustomOp *base, size_t index) {
    return ort_from_dtype(custom_op_of(base)->outputs[index]);
}

static OrtCustomOpInputOutputCharacteristic characteristic(const oph_argument_info *argument) {
    if (argument->flags & OPH_ARGUMENT_VARIADIC) return INPUT_OUTPUT_VARIADIC;
    return argument->flags & OPH_ARGUMENT_OPTIONAL ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

static OrtCustomOpInputOutputCharacteristic get_input_kind(const OrtCustomOp *base, size_t index) {
    return characteristic(info_of(base)->inputs[index]);
}

/* ONNX Runtime refuses a required output of open type, unless exactly one input is open too. */
static OrtCustomOpInputOutputCharacteristic get_output_kind(const OrtCustomOp *base, size_t index) {
    OrtCustomOpInputOutputCharacteristic kind = characteristic(info_of(base)->outputs[index]);
    bool is_open = !custom_op_of(base)->outputs[index];
    return kind == INPUT_OUTPUT_REQUIRED && is_open ? INPUT_OUTPUT_OPTIONAL : kind;
}

static int get_input_arity(const OrtCustomOp *base) {
    return !(info_of(base)->inputs[get_input_count(base) - 1]->flags & OPH_ARGUMENT_OPTIONAL);
}

static int get_output_arity(const OrtCustomOp *base) {
    return !(info_of(base)->outputs[get_output_count(base) - 1]->flags & OPH_ARGUMENT_OPTIONAL);
}

static int get_input_homogeneity(const OrtCustomOp *base) {
    return custom_op_of(base)->inputs[get_input_count(base) - 1] != OPH_DTYPE_UNKNOWN;
}

static int get_output_homogeneity(const OrtCustomOp *base) {
    return custom_op_of(base)->outputs[get_output_count(base) - 1] != OPH_DTYPE_UNKNOWN;
}

static const OrtCustomOp callbacks = {
    .version = NEEDED_API_VERSION,
    .GetName = get_name,
    .GetExecutionProviderType = get_provider,
    .GetInputType = get_input_type,
    .GetInputTypeCount = get_input_count,
    .GetOutputType = get_output_type,
    .GetOutputTypeCount = get_output_count,
    .KernelDestroy = kernel_destroy,
    .GetInputCharacteristic = get_input_kind,
    .GetOutputCharacteristic = get_output_kind,
    .GetInputMemoryType = get_memory_type,
    .GetVariadicInputMinArity = get_input_arity,
    .GetVariadicInputHomogeneity = get_input_homogeneity,
    .GetVariadicOutputMinArity = get_output_arity,
    .GetVariadicOutputHomogeneity = get_output_homogeneity,
    .CreateKernelV2 = kernel_create,
    .KernelComputeV2 = kernel_compute,
    .InferOutputShapeFn = shapes_infer,
    .GetStartVersion = get_start_version,
};

/* ---- Choices of types ---- */

struct variable {
    const char *name;
    oph_dtype dtypes[DTYPE_COUNT];
    int64_t count;
};

struct variables {
    struct variable items[BRIDGE_MAX_FORMALS];
    int64_t count;
    int64_t choices;
};

static bool has_variable(const oph_argument_info *argument, const char *name) {
    return argument->type_variable && strcmp(argument->type_variable, name) == 0;
}

/* Whether a fixed argument has this type variable. One that only variadic arguments have may differ
 * at each position, so no kernel is registered for a choice of it. */
static bool is_shared(const oph_op_info *op, const char *name) {
    for (int64_t i = 0; i < op->input_count + op->output_count; i++) {
        const oph_argument_info *argument =
            i < op->input_count ? op->inputs[i] : op->outputs[i - op->input_count];
        if (has_variable(argument, name) && !(argument->flags & OPH_ARGUMENT_VARIADIC)) return true;
    }
    return false;
}

static void add_variable(const oph_op_info *op, const oph_argument_info *argument,
                         struct variables *variables) {
    if (!argument->type_variable || !is_shared(op, argument->type_variable)) return;
    for (int64_t i = 0; i < variables->count; i++)
        if (has_variable(argument, variables->items[i].name)) return;
    struct variable variable = {.name = argument->type_variable};
    for (int64_t i = 0; i < argument->dtype_count; i++)
        if (ort_from_dtype(argument->dtypes[i]))
            variable.dtypes[variable.count++] = argument->dtypes[i];
    if (!variable.count || variables->choices * variable.count > MAX_CHOICES) return;
    variables->choices *= variable.count;
    variables->items[variables->count++] = variable;
}

/* Lists the type variables whose choices need a kernel each: those of the outputs, and if a shape
 * function sets one of them, those of the inputs too. */
static void list_variables(const oph_op_info *op, struct variables *variables) {
    variables->choices = 1;
    bool is_computed = false;
    for (int64_t i = 0; i < op->output_count; i++) {
        const char *name = op->outputs[i]->type_variable;
        bool is_given = !name;
        for (int64_t j = 0; !is_given && j < op->input_count; j++)
            is_given = has_variable(op->inputs[j], name);
        is_computed |= !is_given;
        add_variable(op, op->outputs[i], variables);
    }
    for (int64_t i = 0; is_computed && i < op->input_count; i++)
        add_variable(op, op->inputs[i], variables);
}

/* `choice` has one digit for each variable. */
static oph_dtype chosen_dtype(const oph_argument_info *argument, const struct variables *variables,
                              int64_t choice) {
    if (argument->resource_type) return OPH_INT64;
    if (argument->dtype_count == 1) return argument->dtypes[0];
    for (int64_t i = 0; i < variables->count; i++) {
        const struct variable *variable = &variables->items[i];
        if (has_variable(argument, variable->name))
            return variable->dtypes[choice % variable->count];
        choice /= variable->count;
    }
    return OPH_DTYPE_UNKNOWN;
}

/* Whether the op's default attributes give other output types than this choice has. It matters
 * where a shape function sets a variable that no input has. */
static bool is_unlikely(const struct custom_op *choice) {
    const oph_op_info *op = choice->op->info;
    oph_type inputs[BRIDGE_MAX_FORMALS];
    oph_type outputs[BRIDGE_MAX_FORMALS];
    for (int64_t i = 0; i < op->input_count; i++)
        inputs[i] = (oph_type){.dtype = choice->inputs[i], .rank = OPH_RANK_UNKNOWN};
    bridge_node_spec spec = {
        .op = choice->op, .input_count = op->input_count, .output_count = op->output_count};
    oph_inference *inference = NULL;
    oph_bridge_error_release(oph_bridge_infer(&spec, inputs, outputs, &inference));
    bool differs = false;
    for (int64_t i = 0; inference && i < op->output_count; i++)
        differs |= outputs[i].dtype && choice->outputs[i] && outputs[i].dtype != choice->outputs[i];
    oph_inference_release(inference);
    return differs;
}

bridge_error *custom_ops_create(const struct ort *ort, const bridge_op *op, int64_t assumed_version,
                                struct custom_op **out_ops, int64_t *out_count) {
    const oph_op_info *info = op->info;
    struct variables variables = {0};
    list_variables(info, &variables);
    struct custom_op *ops = *out_ops = calloc((size_t)variables.choices, sizeof *ops);
    if (!ops) return oph_bridge_no_memory();
    int64_t front = 0;
    int64_t back = *out_count = variables.choices;
    for (int64_t choice = 0; choice < variables.choices; choice++) {
        struct custom_op chosen = {
            .base = callbacks, .ort = ort, .op = op, .assumed_version = assumed_version};
        snprintf(chosen.unused_name, sizeof chosen.unused_name, "%p", (const void *)op);
        for (int64_t i = 0; i < info->input_count; i++)
            chosen.inputs[i] = chosen_dtype(info->inputs[i], &variables, choice);
        for (int64_t i = 0; i < info->output_count; i++)
            chosen.outputs[i] = chosen_dtype(info->outputs[i], &variables, choice);
        ops[variables.choices > 1 && is_unlikely(&chosen) ? --back : front++] = chosen;
    }
    return NULL;
}
