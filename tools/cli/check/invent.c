/* Makes up attributes and input tensors that fit an op's signature. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "example.h"

const struct recipe plain_recipe = {
    .rank = 2, .sizes = {3, 4, 5, 2}, .number = 2, .optional_outputs = true};

/* ---- Types ---- */

/* The argument's types, with the likeliest to work first. Handles come only from makers. */
static int list_dtypes(const oph_argument_info *argument, oph_dtype *dtypes) {
    static const oph_dtype preferred[] = {
        OPH_FLOAT32, OPH_INT64, OPH_FLOAT64, OPH_INT32,  OPH_UINT8,  OPH_FLOAT16, OPH_BOOL,
        OPH_STRING,  OPH_INT8,  OPH_INT16,   OPH_UINT16, OPH_UINT32, OPH_UINT64};
    int count = 0;
    for (size_t i = 0; i < sizeof preferred / sizeof *preferred; i++)
        for (int64_t j = 0; j < argument->dtype_count; j++)
            if (argument->dtypes[j] == preferred[i]) dtypes[count++] = preferred[i];
    return count;
}

enum { MOST_DTYPES = 16 };

int variant_count(const oph_op_info *op) {
    int most = 1;
    for (int64_t i = 0; i < op->input_count; i++) {
        oph_dtype dtypes[MOST_DTYPES];
        int count = list_dtypes(op->inputs[i], dtypes);
        if (count > most) most = count;
    }
    return most;
}

oph_dtype invent_dtype(const struct example *example, const oph_argument_info *argument,
                       int variant) {
    for (int i = 0; argument->type_variable && i < example->input_count; i++) {
        const struct operand *other = &example->inputs[i];
        const char *variable = other->argument->type_variable;
        if (other->tensor && variable && strcmp(variable, argument->type_variable) == 0)
            return other->tensor->dtype;
    }
    oph_dtype dtypes[MOST_DTYPES];
    int count = list_dtypes(argument, dtypes);
    if (!count) child_give_up("no tensor can be made for the input \"%s\"", argument->name);
    return dtypes[variant % count];
}

/* ---- Shapes ---- */

/* The sizes that the names in a signature have been given. */
struct bindings {
    struct binding {
        const char *name;
        int32_t rank; /* 1, unless the name starts with a star */
        int64_t sizes[OPH_MAX_RANK];
    } items[MOST_OPERANDS * 2];
    int count;
    int sizes_used;
};

static struct binding *find_binding(struct bindings *bindings, const char *name) {
    for (int i = 0; i < bindings->count; i++)
        if (strcmp(bindings->items[i].name, name) == 0) return &bindings->items[i];
    return NULL;
}

static void bind(struct bindings *bindings, const char *name, int32_t rank, const int64_t *sizes) {
    if (bindings->count == MOST_OPERANDS * 2 || find_binding(bindings, name)) return;
    struct binding *binding = &bindings->items[bindings->count++];
    *binding = (struct binding){.name = name, .rank = rank};
    for (int32_t i = 0; i < rank; i++) binding->sizes[i] = sizes[i];
}

static void bind_attributes(struct bindings *bindings, const struct example *example) {
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        const oph_attribute_info *info = example->op->attributes[i];
        const oph_attribute *value = example->attributes[i];
        if (!value) value = info->default_value;
        if (value && info->kind == OPH_ATTRIBUTE_INT && value->ints[0] >= 0)
            bind(bindings, info->name, 1, value->ints);
    }
}

/* Inputs with no written shape all get one, as if each were [*]. */
static const char *const *written_dims(const oph_argument_info *argument, int64_t *out_count) {
    static const char *const any[] = {"*"};
    *out_count = argument->dim_count < 0 ? 1 : argument->dim_count;
    return argument->dim_count < 0 ? any : argument->dims;
}

static void bind_input(struct bindings *bindings, const struct operand *input) {
    int64_t count = 0;
    const char *const *dims = written_dims(input->argument, &count);
    for (int32_t i = 0, axis = 0; i < count; i++) {
        int32_t rank = dims[i][0] == '*' ? input->tensor->rank - (int32_t)count + 1 : 1;
        if (rank < 0 || axis + rank > input->tensor->rank) return; /* the host will refuse it */
        if (dims[i][0] != '?') bind(bindings, dims[i], rank, input->tensor->shape + axis);
        axis += rank;
    }
}

static int64_t recipe_size(const struct recipe *recipe, int position) {
    return recipe->sizes[position < RECIPE_SIZES ? position : RECIPE_SIZES - 1];
}

/* Appends what one written dimension stands for, and returns the new rank. */
static int32_t invent_dimension(struct bindings *bindings, const struct recipe *recipe,
                                const char *written, int64_t *shape, int32_t rank) {
    const struct binding *bound = find_binding(bindings, written);
    int32_t count = bound ? bound->rank : written[0] == '*' ? recipe->rank : 1;
    if (rank + count > OPH_MAX_RANK) return rank;
    for (int32_t i = 0; i < count; i++) {
        if (isdigit((unsigned char)written[0]))
            shape[rank + i] = strtoll(written, NULL, 10);
        else if (written[0] == '?')
            shape[rank + i] = recipe_size(recipe, rank);
        else
            shape[rank + i] = bound ? bound->sizes[i] : recipe_size(recipe, bindings->sizes_used++);
    }
    if (written[0] != '?') bind(bindings, written, count, shape + rank);
    return rank + count;
}

bool invent_inputs(const struct subject *subject, struct example *example) {
    struct bindings bindings;
    bindings.count = bindings.sizes_used = 0;
    bind_attributes(&bindings, example);
    for (int i = 0; i < example->input_count; i++)
        if (example->inputs[i].tensor) bind_input(&bindings, &example->inputs[i]);
    for (int i = 0; i < example->input_count; i++) {
        struct operand *input = &example->inputs[i];
        if (!input->present || input->tensor || input->maker) continue;
        int64_t shape[OPH_MAX_RANK], count = 0;
        int32_t rank = 0;
        const char *const *dims = written_dims(input->argument, &count);
        for (int64_t j = 0; j < count; j++)
            rank = invent_dimension(&bindings, &example->recipe, dims[j], shape, rank);
        oph_dtype dtype = invent_dtype(example, input->argument, example->recipe.variant);
        input->tensor = tensor_random(subject, dtype, rank, shape, example->recipe.wide_integers);
        if (!input->tensor) return false;
    }
    return true;
}

/* ---- Attributes ---- */

void invent_attributes(const struct subject *subject, struct example *example) {
    static const float half = 0.5F;
    static const oph_string word = {"a", 1};
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        const oph_attribute_info *info = example->op->attributes[i];
        if (example->attributes[i] || info->flags & OPH_ARGUMENT_OPTIONAL) continue;
        oph_attribute *value = child_keep(sizeof *value);
        *value = (oph_attribute){sizeof *value, info->name, info->kind, .count = 1};
        switch (info->kind) {
        case OPH_ATTRIBUTE_INT:
        case OPH_ATTRIBUTE_INTS: value->ints = &example->recipe.number; break;
        case OPH_ATTRIBUTE_FLOAT:
        case OPH_ATTRIBUTE_FLOATS: value->floats = &half; break;
        case OPH_ATTRIBUTE_STRING:
        case OPH_ATTRIBUTE_STRINGS: value->strings = &word; break;
        case OPH_ATTRIBUTE_TENSOR:
            value->tensor = tensor_random(subject, OPH_FLOAT32, 1, example->recipe.sizes, false);
            break;
        default:
            child_give_up("%s needs a file; add a sample with \"files\", or give --attr %s.%s=PATH",
                          example->op->name, example->op->name, info->name);
        }
        example->attributes[i] = value;
    }
}
