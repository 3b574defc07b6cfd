/* Matching the arguments of a gradient op with those of the op that it serves, by name. */
#include <stdbool.h>
#include <string.h>

#include "base/error.h"

#define SUFFIX "_grad"

/* Finds the argument whose name, with `suffix`, is that of `wanted`. */
static bool find(const oph_argument_info *const *arguments, int64_t count, const char *suffix,
                 const oph_argument_info *wanted, int32_t kind, oph_match *match) {
    for (int32_t i = 0; i < count; i++) {
        size_t length = strlen(arguments[i]->name);
        if (strncmp(wanted->name, arguments[i]->name, length) != 0 ||
            strcmp(wanted->name + length, suffix) != 0 ||
            (arguments[i]->flags ^ wanted->flags) & OPH_ARGUMENT_VARIADIC)
            continue;
        *match = (oph_match){kind, i};
        return true;
    }
    return false;
}

static bool match_input(const oph_op_info *op, const oph_argument_info *input, oph_match *match) {
    return find(op->inputs, op->input_count, "", input, OPH_MATCH_INPUT, match) ||
           find(op->outputs, op->output_count, "", input, OPH_MATCH_OUTPUT, match) ||
           find(op->outputs, op->output_count, SUFFIX, input, OPH_MATCH_OUTPUT_GRADIENT, match);
}

static bool match_output(const oph_op_info *op, const oph_argument_info *output, oph_match *match) {
    return find(op->inputs, op->input_count, SUFFIX, output, OPH_MATCH_INPUT_GRADIENT, match);
}

oph_error *oph_op_match_gradient(const oph_op_info *op, const oph_op_info *gradient,
                                 oph_match *matches) {
    REQUIRE(op);
    REQUIRE(gradient);
    REQUIRE(matches);
    for (int64_t i = 0; i < gradient->input_count + gradient->output_count; i++) {
        bool is_input = i < gradient->input_count;
        const oph_argument_info *argument =
            is_input ? gradient->inputs[i] : gradient->outputs[i - gradient->input_count];
        matches[i] = (oph_match){OPH_MATCH_NOTHING, 0};
        /* An optional one may name nothing, so that one gradient op can serve several versions. */
        if ((is_input ? match_input : match_output)(op, argument, &matches[i]) ||
            argument->flags & OPH_ARGUMENT_OPTIONAL)
            continue;
        return error_new(OPH_INVALID_ARGUMENT,
                         "its gradient op \"%s%s%s\" has the %s \"%s\", which is not %s",
                         gradient->domain, *gradient->domain ? "." : "", gradient->name,
                         is_input ? "input" : "output", argument->name,
                         is_input ? "the name of an input or output, or an output's with " SUFFIX
                                  : "an input's name with " SUFFIX);
    }
    return NULL;
}
