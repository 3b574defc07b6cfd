/* The inputs of one op. Literals whose inputs share a type variable get one type: that of a file
 * among those inputs, or else the first that the variable allows and that all of them fit. */
#include "op_inputs.h"

#include <stdlib.h>
#include <string.h>

#include "common/json_read.h"

/* One tensor of an argument, described as the input of a graph is. */
typedef struct slot {
    int64_t argument;
    oph_value_info info;
    oph_type type;
    oph_dim dims[OPH_MAX_RANK];
} slot;

typedef struct op_feeding {
    oph_host *host;
    const oph_op_info *op;
    run_inputs *inputs;
    slot *slots;
    int64_t count;
} op_feeding;

/* ---- Slots ---- */

static int64_t count_slots(const oph_argument_info *argument, const arguments *given) {
    const size_t length = strlen(argument->name);
    int64_t count = 0;
    for (int i = 0; i < option_count(given, "input"); i++) {
        const char *pair = option_text(given, "input", i);
        count += strncmp(pair, argument->name, length) == 0 && pair[length] == '=';
    }
    return argument->flags & OPH_ARGUMENT_VARIADIC && count ? count : 1;
}

static void describe_slot(slot *described, const oph_argument_info *argument) {
    oph_type *type = &described->type;
    *type = (oph_type){sizeof *type, .rank = (int32_t)argument->dim_count, .dims = described->dims};
    if (argument->resource_type || argument->dtype_count == 1)
        type->dtype = argument->resource_type ? OPH_HANDLE : argument->dtypes[0];
    for (int64_t i = 0; i < argument->dim_count && type->rank != OPH_RANK_UNKNOWN; i++) {
        char *end = NULL;
        const int64_t size = strtoll(argument->dims[i], &end, 10);
        if (*end == '*' || i == OPH_MAX_RANK)
            type->rank = OPH_RANK_UNKNOWN;
        else
            described->dims[i] = *end ? OPH_DIM_UNKNOWN : size;
    }
    described->info = (oph_value_info){sizeof described->info, argument->name, .type = type};
}

/* ---- Type variables ---- */

static const oph_argument_info *argument_of(const op_feeding *self, int64_t index) {
    return self->op->inputs[self->slots[index].argument];
}

static bool has_variable(const oph_argument_info *argument, const char *variable) {
    return argument->type_variable && strcmp(argument->type_variable, variable) == 0;
}

static bool is_in_fixed(const oph_argument_info *const *list, int64_t count, const char *variable) {
    for (int64_t i = 0; i < count; i++)
        if (!(list[i]->flags & OPH_ARGUMENT_VARIADIC) && has_variable(list[i], variable))
            return true;
    return false;
}

/* A variable that only variadic arguments have is bound anew for each position. */
static bool share_a_type(const op_feeding *self, int64_t first, int64_t second) {
    const oph_op_info *op = self->op;
    const char *variable = argument_of(self, first)->type_variable;
    if (first == second) return true;
    return variable && has_variable(argument_of(self, second), variable) &&
           (is_in_fixed(op->inputs, op->input_count, variable) ||
            is_in_fixed(op->outputs, op->output_count, variable));
}

/* The type that a literal takes when it is read as `dtype`, or by its elements with none. It is
 * unknown if the literal does not fit, or has no element to go by. */
static oph_dtype try_literal(const op_feeding *self, int64_t index, oph_dtype dtype) {
    const oph_type type = {sizeof type, dtype, .rank = OPH_RANK_UNKNOWN};
    oph_value *value = NULL;
    problem ignored;
    if (!tensor_from_json_text(self->host, self->inputs->literals[index], &type, &value, &ignored))
        return OPH_DTYPE_UNKNOWN;
    if (oph_count(oph_value_tensor(value))) dtype = oph_value_tensor(value)->dtype;
    oph_value_release(value);
    return dtype;
}

static bool allows(const oph_argument_info *argument, oph_dtype dtype) {
    for (int64_t i = 0; i < argument->dtype_count; i++)
        if (argument->dtypes[i] == dtype) return true;
    return false;
}

static bool suits_all(const op_feeding *self, int64_t index, oph_dtype dtype) {
    for (int64_t i = 0; i < self->count; i++)
        if (self->inputs->literals[i] && share_a_type(self, index, i) &&
            !try_literal(self, i, dtype))
            return false;
    return true;
}

/* If none suits, it gives the likeliest, and reading the literals as that says why not. */
static oph_dtype choose_dtype(const op_feeding *self, int64_t index) {
    oph_dtype written = OPH_DTYPE_UNKNOWN;
    for (int64_t i = 0; i < self->count; i++) {
        if (!share_a_type(self, index, i)) continue;
        if (self->inputs->values[i]) return oph_value_tensor(self->inputs->values[i])->dtype;
        if (!self->inputs->literals[i]) continue;
        const oph_dtype own = try_literal(self, i, OPH_DTYPE_UNKNOWN);
        if (!written || own == OPH_FLOAT32) written = own;
    }
    const oph_argument_info *argument = argument_of(self, index);
    const oph_dtype preferred[] = {written, OPH_FLOAT32, OPH_FLOAT64};
    const int64_t count = sizeof preferred / sizeof *preferred;
    oph_dtype likeliest = OPH_DTYPE_UNKNOWN;
    for (int64_t i = 0; i < count + argument->dtype_count; i++) {
        const oph_dtype dtype = i < count ? preferred[i] : argument->dtypes[i - count];
        if (!allows(argument, dtype)) continue;
        if (suits_all(self, index, dtype)) return dtype;
        if (!likeliest) likeliest = dtype;
    }
    return likeliest;
}

/* ---- Reading ---- */

static bool read_slots(op_feeding *self, const oph_value_info **infos, const arguments *given,
                       problem *why) {
    for (int64_t i = 0, next = 0; i < self->op->input_count; i++) {
        for (int64_t left = count_slots(self->op->inputs[i], given); left > 0; left--, next++) {
            self->slots[next].argument = i;
            describe_slot(&self->slots[next], self->op->inputs[i]);
            infos[next] = &self->slots[next].info;
        }
    }
    const oph_graph_info graph = {sizeof graph, .inputs = infos, .input_count = self->count};
    if (!run_inputs_read_files(self->inputs, self->host, &graph, self->op->name, given, why))
        return false;
    for (int64_t i = 0; i < self->count; i++)
        if (self->inputs->literals[i] && !self->slots[i].type.dtype)
            self->slots[i].type.dtype = choose_dtype(self, i);
    return run_inputs_read_literals(self->inputs, self->host, &graph, why);
}

static void close_gaps(const op_feeding *self, int64_t *fed_counts) {
    run_inputs *inputs = self->inputs;
    inputs->count = 0;
    for (int64_t i = 0; i < self->count; i++) {
        if (!inputs->values[i]) continue;
        inputs->values[inputs->count++] = inputs->values[i];
        fed_counts[self->slots[i].argument]++;
    }
}

bool op_inputs_read(run_inputs *inputs, oph_host *host, const oph_op_info *op,
                    const arguments *given, int64_t *fed_counts, problem *why) {
    op_feeding self = {.host = host, .op = op, .inputs = inputs};
    for (int64_t i = 0; i < op->input_count; i++) self.count += count_slots(op->inputs[i], given);
    self.slots = calloc((size_t)self.count + 1, sizeof *self.slots);
    const oph_value_info **infos = calloc((size_t)self.count + 1, sizeof *infos);
    const bool has_memory = self.slots && infos;
    if (!has_memory) problem_set(why, "out of memory");
    const bool is_read = has_memory && read_slots(&self, infos, given, why);
    if (is_read) close_gaps(&self, fed_counts);
    free(infos);
    free(self.slots);
    return is_read;
}
