/* Gradient ops for the ops that have a definition and name none. Each has only a definition itself,
 * in which a Gradient node differentiates the op. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/tensor/dtype.h"
#include "bridge.h"

/* Whether the call has the gradient of a forward argument, among its inputs or else its outputs.
 * `next` counts along those. */
static bool has_gradient(oph_call *call, const oph_argument_info *argument, bool is_input,
                         int64_t *next) {
    bool is_float = false;
    for (int64_t i = 0; i < argument->dtype_count; i++)
        is_float |= dtype_is_float(argument->dtypes[i]);
    if (!is_float) return false;
    return is_input ? oph_input_type(call, (*next)++) : oph_output_type(call, (*next)++);
}

static void write_forward(FILE *text, oph_call *call, const oph_op_info *op, const bool *given) {
    for (int64_t i = 0; i < op->output_count; i++) {
        const bool is_made = given[i] || !(op->outputs[i]->flags & OPH_ARGUMENT_OPTIONAL);
        (void)fprintf(text, is_made ? "%s\"y %" PRId64 "\"" : "%s\"\"", i ? ", " : "", i);
    }
    (void)fprintf(text, " = \"%s\".%s", op->domain, op->name);
    for (int64_t i = 0; i < op->attribute_count; i++)
        (void)fprintf(text, "%s%s = @%s%s", i ? ", " : "<", op->attributes[i]->name,
                      op->attributes[i]->name, i + 1 < op->attribute_count ? "" : ">");
    (void)fputc('(', text);
    for (int64_t i = 0; i < op->input_count; i++)
        (void)fprintf(text, "%s\"%s\"", i ? ", " : "",
                      oph_input_type(call, i) ? op->inputs[i]->name : "");
    (void)fputs(")\n", text);
}

static bool gradients_share_a_type(oph_call *call, const oph_op_info *op) {
    oph_dtype shared = OPH_DTYPE_UNKNOWN;
    for (int64_t i = op->input_count; i < call->input_count; i++) {
        const oph_type *type = oph_input_type(call, i);
        if (type && shared && type->dtype != shared) return false;
        if (type) shared = type->dtype;
    }
    return shared;
}

/* The sum of each output times its gradient, whose derivatives are those of the inputs. It is in
 * float64 only if it must be, since a GPU has no kernels for that. */
static void write_loss(FILE *text, const oph_op_info *op, const bool *given, bool is_mixed) {
    for (int i = 0; i < op->output_count; i++) {
        if (!given[i]) continue;
        (void)fprintf(text, "\"term %d\" = Mul(\"y %d\", %s_grad)\n", i, i, op->outputs[i]->name);
        (void)fprintf(text, "\"sum %d\" = ReduceSum<keepdims = 0>(\"term %d\")\n", i, i);
        if (is_mixed) (void)fprintf(text, "\"wide %d\" = Cast<to = 11>(\"sum %d\")\n", i, i);
    }
    if (is_mixed) (void)fputs("\"no term\" = Constant<value = double {0}>()\n", text);
    (void)fputs(is_mixed ? "\"the loss\" = Sum(\"no term\"" : "\"the loss\" = Sum(", text);
    for (int i = 0, count = is_mixed; i < op->output_count; i++)
        if (given[i])
            (void)fprintf(text, "%s\"%s %d\"", count++ ? ", " : "", is_mixed ? "wide" : "sum", i);
    (void)fputs(")\n", text);
}

static void write_names(FILE *text, const oph_op_info *op, const bool *wanted, const char *suffix) {
    const char *separator = "";
    for (int64_t i = 0; i < op->input_count; i++) {
        if (!wanted[i]) continue;
        (void)fprintf(text, "%s\"%s%s\"", separator, op->inputs[i]->name, suffix);
        separator = ", ";
    }
}

static void write_definition(FILE *text, oph_call *call, const oph_op_info *op) {
    bool given[BRIDGE_MAX_FORMALS], wanted[BRIDGE_MAX_FORMALS];
    for (int64_t i = 0, next = op->input_count; i < op->output_count; i++)
        given[i] = has_gradient(call, op->outputs[i], true, &next);
    for (int64_t i = 0, next = 0; i < op->input_count; i++)
        wanted[i] = has_gradient(call, op->inputs[i], false, &next);
    (void)fprintf(text, "<opset_import: [\"%s\" : %" PRId64 "]>\n", op->domain, op->since);
    write_forward(text, call, op, given);
    write_loss(text, op, given, !gradients_share_a_type(call, op));
    write_names(text, op, wanted, "_grad");
    (void)fputs(" = ai.onnx.preview.training.Gradient<y = \"the loss\", xs = [", text);
    write_names(text, op, wanted, "");
    (void)fputs("]>(", text);
    write_names(text, op, wanted, "");
    (void)fputc(')', text);
}

static oph_code define(oph_call *call, const char **out_definition) {
    char *written = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&written, &length);
    if (text) write_definition(text, call, call->user_data);
    char *copy = text && fclose(text) == 0 ? oph_scratch(call, length + 1) : NULL;
    if (copy) *out_definition = memcpy(copy, written, length + 1);
    free(written);
    return copy ? OPH_OK : oph_fail(call, OPH_OUT_OF_MEMORY, "out of memory");
}

bridge_error *oph_bridge_derive_gradient(const oph_op_info *forward, const char *domain,
                                         const char *signature, const bridge_plugin **out_plugin) {
    const oph_op op = {.size = sizeof op,
                       .signature = signature,
                       .since = forward->since,
                       .define = define,
                       .user_data = (void *)forward};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = domain, .ops = (const oph_op *[]){&op, NULL}};
    oph_library *library = NULL;
    BRIDGE_TRY(oph_bridge_host_error(
        oph_host_register_plugin(oph_bridge_host(), domain, &plugin, &library)));
    return oph_bridge_adopt_library(library, out_plugin);
}
