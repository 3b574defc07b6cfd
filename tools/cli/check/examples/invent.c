/* Makes up attributes and input tensors that fit an op's signature. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "example.h"
#include "keep.h"
#include "tensor/dtype.h"

const struct recipe plain_recipe = {
    .rank = 2, .sizes = {3, 4, 5, 2}, .number = 2, .optional_outputs = true};

/* ---- Types ---- */

/* The argument's types, with the likeliest to work first. Handles come only from makers. */
static int list_dtypes(const oph_argument_info *argument, oph_dtype *dtypes) {
    static const oph_dtype preferred[] = {OPH_FLOAT32, OPH_INT64, OPH_FLOAT64, OPH_INT32,
                                          OPH_UINT8};
    enum { PREFERRED = sizeof preferred / sizeof *preferred };
    int count = 0;
    for (int wanted = 0; wanted <= PREFERRED; wanted++) {
        for (int64_t i = 0; i < argument->dtype_count; i++) {
            int rank = 0;
            while (rank < PREFERRED && preferred[rank] != argument->dtypes[i]) rank++;
            if (rank == wanted && argument->dtypes[i] != OPH_HANDLE)
                dtypes[count++] = argument->dtypes[i];
        }
    }
    return count;
}

int variant_count(const oph_op_info *op) {
    int most = 1;
    for (int64_t i = 0; i < op->input_count; i++) {
        oph_dtype dtypes[DTYPE_COUNT];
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
    oph_dtype dtypes[DTYPE_COUNT];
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

const char *const *written_dims(const oph_argument_info *argument, int64_t *out_count) {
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

void invent_inputs(struct example *example, int64_t most_elements) {
    struct bindings bindings;
    bindings.count = bindings.sizes_used = 0;
    bind_attributes(&bindings, example);
    for (int i = 0; i < example->input_count; i++)
        if (example->inputs[i].tensor) bind_input(&bindings, &example->inputs[i]);
    for (int i = 0; i < example->input_count; i++) {
        struct operand *input = &example->inputs[i];
        if (!input->present || input->tensor || input->argument->resource_type) continue;
        int64_t shape[OPH_MAX_RANK], count = 0;
        int32_t rank = 0;
        const char *const *dims = written_dims(input->argument, &count);
        for (int64_t j = 0; j < count; j++)
            rank = invent_dimension(&bindings, &example->recipe, dims[j], shape, rank);
        oph_dtype dtype = invent_dtype(example, input->argument, example->recipe.variant);
        input->tensor = tensor_new(dtype, rank, shape, most_elements);
        if (input->tensor)
            tensor_randomize(input->tensor, example->recipe.values);
        else
            example->obstacle = "its inputs are too large to make up; add a sample";
    }
}

/* ---- Attributes ---- */

/* The commonest forms of a text file: words, words with numbers, a table, and lines of text. */
static const char *invent_file(int form) {
    static const char *const texts[FILE_FORMS] = {"a\nb\nthe\ncat\nsat\n",
                                                  "a 0\nb 1\nthe 2\ncat 3\n",
                                                  "a\t0\nb\t1\nthe\t2\ncat\t3\n",
                                                  "0.5 1.5\n2 3\n4 5\n",
                                                  "1\n2\n3\n4\n",
                                                  "1,2\n3,4\n5,6\n",
                                                  "2 2\n1 2\n3 4\n",
                                                  "a=1\nb=2\n"};
    return file_write((oph_string){texts[form], (int64_t)strlen(texts[form])});
}

void invent_attributes(struct example *example) {
    static const float half = 0.5F;
    static const oph_string word = {"a", 1};
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        const oph_attribute_info *info = example->op->attributes[i];
        if (example->attributes[i] || info->flags & OPH_ARGUMENT_OPTIONAL) continue;
        oph_attribute *value = keep(sizeof *value);
        *value = (oph_attribute){sizeof *value, info->name, info->kind, .count = 1};
        switch (info->kind) {
        case OPH_ATTRIBUTE_INT:
        case OPH_ATTRIBUTE_INTS: value->ints = &example->recipe.number; break;
        case OPH_ATTRIBUTE_FLOAT:
        case OPH_ATTRIBUTE_FLOATS: value->floats = &half; break;
        case OPH_ATTRIBUTE_STRING:
        case OPH_ATTRIBUTE_STRINGS: value->strings = &word; break;
        case OPH_ATTRIBUTE_TENSOR:
            value->tensor = tensor_new(OPH_FLOAT32, 1, plain_recipe.sizes, MOST_ELEMENTS);
            tensor_randomize(value->tensor, VALUES_PLAIN);
            break;
        default:
            value->strings = string_new(invent_file(example->recipe.file_form));
            example->invented_file = info->name;
        }
        example->attributes[i] = value;
    }
}
