/* Examples that are derived from others. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/elements.h"
#include "example.h"
#include "keep.h"

const char *example_label(const struct example *example) {
    static char label[320];
    size_t length = (size_t)snprintf(label, sizeof label, "%s", example->origin);
    const char *separator = ": ";
    for (int i = 0; i < example->input_count && length < sizeof label; i++) {
        if (!example->inputs[i].tensor) continue;
        char type[128];
        oph_tensor_format(example->inputs[i].tensor, type, sizeof type);
        length += (size_t)snprintf(label + length, sizeof label - length, "%s%s %s", separator,
                                   example->inputs[i].name, type);
        separator = ", ";
    }
    return label;
}

struct example *example_derive(const struct example *example, const char *change) {
    struct example *copy = keep(sizeof *copy);
    *copy = *example;
    if (change) copy->origin = keep_text("%s, %s", example->origin, change);
    copy->is_sample = false;
    copy->expected = NULL;
    copy->next = NULL;
    return copy;
}

const oph_tensor *example_edit(struct example *example, int input) {
    return example->inputs[input].tensor = tensor_copy(example->inputs[input].tensor);
}

void example_vary(struct example *example) {
    for (int i = 0; i < example->input_count; i++) {
        if (!example->inputs[i].tensor || !dtype_is_float(example->inputs[i].tensor->dtype))
            continue;
        const oph_tensor *tensor = example_edit(example, i);
        for (int64_t j = 0, count = oph_count(tensor); j < count; j++)
            element_set_float(tensor, j,
                              element_float(tensor, j) * (double)(500 + random_below(450)) / 1000);
    }
}

/* ---- Attributes ---- */

const oph_attribute *example_attribute(const struct example *example, int64_t index) {
    const oph_attribute *given = example->attributes[index];
    return given ? given : example->op->attributes[index]->default_value;
}

static oph_attribute *replace_attribute(struct example *example, int64_t index) {
    const oph_attribute_info *info = example->op->attributes[index];
    oph_attribute *attribute = keep(sizeof *attribute);
    *attribute = (oph_attribute){sizeof *attribute, info->name, info->kind, .count = 1};
    example->attributes[index] = attribute;
    return attribute;
}

void example_set_number(struct example *example, int64_t index, double number) {
    const oph_attribute *old = example_attribute(example, index);
    oph_attribute *attribute = replace_attribute(example, index);
    const bool is_list =
        attribute->kind == OPH_ATTRIBUTE_INTS || attribute->kind == OPH_ATTRIBUTE_FLOATS;
    if (is_list && old && old->count) attribute->count = old->count;
    const int64_t last = attribute->count - 1;
    if (attribute->kind == OPH_ATTRIBUTE_INT || attribute->kind == OPH_ATTRIBUTE_INTS) {
        int64_t *ints = keep((size_t)attribute->count * sizeof *ints);
        for (int64_t i = 0; old && i < last; i++) ints[i] = old->ints[i];
        ints[last] = (int64_t)number;
        attribute->ints = ints;
    } else {
        float *floats = keep((size_t)attribute->count * sizeof *floats);
        for (int64_t i = 0; old && i < last; i++) floats[i] = old->floats[i];
        floats[last] = (float)number;
        attribute->floats = floats;
    }
}

void example_set_text(struct example *example, int64_t index, const char *text) {
    replace_attribute(example, index)->strings = string_new(text);
}

bool attribute_is_for_sharing(const oph_attribute_info *attribute) {
    return strcmp(attribute->name, "container") == 0 || strcmp(attribute->name, "shared_name") == 0;
}

/* ---- Sizes ---- */

/* What the signature calls an axis: "N", "?" or "3", or "*S" and its place in that. */
struct dimension {
    const char *name;
    int32_t place;
};

static struct dimension name_axis(const struct operand *input, int32_t axis) {
    int64_t count = 0;
    const char *const *dims = written_dims(input->argument, &count);
    for (int32_t i = 0, first = 0; i < count; i++) {
        const int32_t rank = dims[i][0] == '*' ? input->tensor->rank - (int32_t)count + 1 : 1;
        if (axis < first + rank) return (struct dimension){dims[i], axis - first};
        first += rank;
    }
    return (struct dimension){"0", 0};
}

static bool is_unnamed(struct dimension dimension) {
    return strcmp(dimension.name, "?") == 0 || strcmp(dimension.name, "*") == 0;
}

int64_t example_size(const struct example *example, struct axis axis) {
    return example->inputs[axis.input].tensor->shape[axis.index];
}

/* Axes with no name go together if they are equal and in different inputs. */
static bool go_together(const struct example *example, struct axis first, struct axis second) {
    if (first.input == second.input && first.index == second.index) return true;
    if (first.is_alone || example_size(example, first) != example_size(example, second))
        return false;
    const struct dimension a = name_axis(&example->inputs[first.input], first.index);
    const struct dimension b = name_axis(&example->inputs[second.input], second.index);
    if (is_unnamed(a) || is_unnamed(b))
        return first.input != second.input && !isdigit((unsigned char)b.name[0]);
    return strcmp(a.name, b.name) == 0 && a.place == b.place;
}

int example_axes(const struct example *example, struct axis out_axes[MOST_AXES]) {
    int count = 0;
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *tensor = example->inputs[i].tensor;
        for (int32_t j = 0; tensor && j < tensor->rank && count < MOST_AXES; j++) {
            const struct dimension dimension = name_axis(&example->inputs[i], j);
            struct axis axis = {i, j, false};
            for (int k = 0; k < count; k++)
                axis.is_alone |= go_together(example, out_axes[k], axis);
            if (!isdigit((unsigned char)dimension.name[0]) &&
                (!axis.is_alone || is_unnamed(dimension)))
                out_axes[count++] = axis;
        }
    }
    return count;
}

static void refill(const struct example *example, const oph_tensor *to, const oph_tensor *from) {
    const int64_t size = oph_dtype_size(from->dtype), available = oph_count(from);
    if (!available || (example->is_made_up && dtype_is_float(from->dtype))) {
        tensor_randomize(to, example->recipe.values);
        return;
    }
    for (int64_t done = 0, count = oph_count(to); done < count; done += available)
        memcpy(oph_u8(to) + done * size, from->data,
               (size_t)((count - done < available ? count - done : available) * size));
}

bool example_resize(struct example *example, struct axis axis, int64_t size,
                    int64_t most_elements) {
    const oph_tensor *resized[MOST_OPERANDS] = {0};
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *old = example->inputs[i].tensor;
        int64_t shape[OPH_MAX_RANK];
        bool changes = false;
        for (int32_t j = 0; old && j < old->rank; j++) {
            const bool goes = go_together(example, axis, (struct axis){i, j, false});
            shape[j] = goes ? size : old->shape[j];
            changes |= goes;
        }
        if (changes && !(resized[i] = tensor_new(old->dtype, old->rank, shape, most_elements)))
            return false;
    }
    for (int i = 0; i < example->input_count; i++) {
        if (!resized[i]) continue;
        refill(example, resized[i], example->inputs[i].tensor);
        example->inputs[i].tensor = resized[i];
    }
    return true;
}
