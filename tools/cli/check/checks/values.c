/* Checks that edge values do no harm, each in turn among valid ones, in inputs and attributes. */
#include <inttypes.h>
#include <math.h>

#include "checks.h"
#include "child.h"
#include "common/elements.h"
#include "damage.h"
#include "keep.h"
#include "probe.h"

enum { BUDGET_MILLISECONDS = 500, ALL = -1 };

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* An element of an input, or an attribute. */
struct target {
    const struct subject *subject;
    const struct example *base;
    int index;
    int64_t element; /* or ALL */
};

static const oph_tensor *tensor_of(const struct target *target) {
    return target->base->inputs[target->index].tensor;
}

static struct example *derive(const struct target *target, const char *value) {
    const char *name = target->base->inputs[target->index].name;
    return example_derive(target->base, target->element == ALL
                                            ? keep_text("all of \"%s\" set to %s", name, value)
                                            : keep_text("element %" PRId64 " of \"%s\" set to %s",
                                                        target->element, name, value));
}

/* ---- Numbers ---- */

static enum reply try_number(const struct target *target, long double number) {
    const void *mark = keep_mark();
    const bool is_float = dtype_is_float(tensor_of(target)->dtype);
    struct example *example = derive(target, keep_text(is_float ? "%Lg" : "%.0Lf", number));
    const oph_tensor *tensor = example_edit(example, target->index);
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        if (target->element == ALL || target->element == i) tensor_set_number(tensor, i, number);
    return probe_and_drop(target->subject, example, 0, mark);
}

static enum reply try_integer(void *target, int64_t number) {
    const oph_dtype dtype = tensor_of(target)->dtype;
    const int64_t bits = 8 * oph_dtype_size(dtype) - dtype_is_signed(dtype);
    if ((number < 0 && !dtype_is_signed(dtype)) ||
        (bits < 63 && (number < 0 ? ~number : number) >> bits))
        return REPLY_TOO_COSTLY;
    return try_number(target, (long double)number);
}

/* An index is most often let through when it equals a size. */
static void try_sizes_of(struct target *target, const struct example *example, int64_t most) {
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        const oph_attribute *attribute = example_attribute(example, i);
        if (attribute && attribute->kind == OPH_ATTRIBUTE_INT && attribute->ints[0] > 8 &&
            attribute->ints[0] <= most)
            try_integer(target, attribute->ints[0]);
    }
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *tensor = example->inputs[i].tensor;
        for (int32_t axis = 0; tensor && axis < tensor->rank; axis++)
            if (tensor->shape[axis] > 8) try_integer(target, tensor->shape[axis]);
        if (example->inputs[i].maker) try_sizes_of(target, example->inputs[i].maker, most);
    }
}

static void try_small_integers(struct target target) {
    CLIMB(try_integer, &target, 0, 1, 2, 3, 4, 5, 6, 7, 8, 16, 64, 128, 255, 256);
    CLIMB(try_integer, &target, -1, -2, -128);
    try_sizes_of(&target, target.base, 256);
    if (target.element == 0) return;
    target.element = 0;
    try_integer(&target, -1);
    try_integer(&target, 100);
    target.element = ALL;
    CLIMB(try_integer, &target, 0, 1, 255);
}

static void try_large_integers(struct target target) {
    const oph_dtype dtype = tensor_of(&target)->dtype;
    const long double end = ldexpl(1, 8 * (int)oph_dtype_size(dtype) - dtype_is_signed(dtype));
    try_sizes_of(&target, target.base, INT64_MAX);
    CLIMB(try_integer, &target, 256, 1024, 65536);
    const int64_t wrapping[] = {INT32_MAX, INT32_MIN, (INT64_C(1) << 32) + 1,
                                (INT64_C(1) << 62) + 1};
    for (size_t i = 0; i < COUNT(wrapping); i++) try_integer(&target, wrapping[i]);
    try_number(&target, end - 1);
    if (dtype_is_signed(dtype)) try_number(&target, -end);
}

static void try_floats(struct target target, bool are_large) {
    static const double small[] = {NAN, 0, 1, -1},
                        large[] = {1000, -1000, 6e4, 1e30, INFINITY, -INFINITY, 1e-40};
    const double *numbers = are_large ? large : small;
    for (size_t i = 0; i < (are_large ? COUNT(large) : COUNT(small)); i++)
        try_number(&target, numbers[i]);
    if (target.element == 0) return;
    target.element = ALL;
    if (are_large) try_number(&target, -INFINITY);
    for (size_t i = 0; !are_large && i < COUNT(small); i++) try_number(&target, small[i]);
}

/* ---- Text and bytes ---- */

static enum reply try_string(const struct target *target, oph_string string, const char *name,
                             const void *mark) {
    struct example *example = derive(target, name);
    oph_strings(example_edit(example, target->index))[target->element] = string;
    return probe_and_drop(target->subject, example, 0, mark);
}

static enum reply try_length(void *target, int64_t length) {
    const void *mark = keep_mark();
    return try_string(target, string_of_length(length, 0), keep_text("%" PRId64 " letters", length),
                      mark);
}

static void try_strings(struct target target) {
    static const struct {
        oph_string string;
        const char *name;
    } strings[] = {{{" ", 1}, "a space"},
                   {{" A  b, ,c. ", 11}, "spaces and stops"},
                   {{"a\0b", 3}, "text with a zero byte"},
                   {{"caf\xc3\xa9 \xf0\x9f\x98\x80", 10}, "text beyond ASCII"},
                   {{"a\xf0\x9f", 3}, "a character that is cut short"},
                   {{"\xff\x80", 2}, "bytes that are not UTF-8"},
                   {{"%s%s%s%s%n", 10}, "a format of printf"},
                   {{"\"<&'\\", 5}, "characters that need escapes"},
                   {{"a%", 2}, "a last % sign"},
                   {{"-1", 2}, "a negative number"}};
    for (size_t i = 0; i < COUNT(strings); i++)
        try_string(&target, strings[i].string, strings[i].name, keep_mark());
    CLIMB(try_length, &target, 0, 1, 8, 15, 16, 17, 32, 63, 64, 65, 128, 255, 256, 257, 512, 1024,
          4096, 4100);
}

/* A string, or a vector of bytes from a sample, is likely to be parsed. */
static void try_damage(const struct target *target, bool changes_numbers) {
    const oph_tensor *tensor = tensor_of(target);
    const bool is_string = tensor->dtype == OPH_STRING;
    if (!is_string && (tensor->dtype != OPH_UINT8 || tensor->rank != 1 || target->base->is_made_up))
        return;
    const oph_string whole = is_string ? oph_strings(tensor)[target->element]
                                       : (oph_string){tensor->data, oph_count(tensor)};
    const void *mark = keep_mark();
    struct damage damage;
    for (int i = 0; damage_bytes(whole, changes_numbers, i, &damage); i++) {
        const char *name = target->base->inputs[target->index].name;
        struct example *example =
            example_derive(target->base, keep_text("\"%s\" %s", name, damage.name));
        if (is_string)
            oph_strings(example_edit(example, target->index))[target->element] = damage.bytes;
        else
            example->inputs[target->index].tensor =
                tensor_copy(&(oph_tensor){(void *)damage.bytes.data, .rank = 1, .dtype = OPH_UINT8,
                                          .shape = &damage.bytes.length});
        probe_and_drop(target->subject, example, 0, mark);
    }
}

static void try_input(struct target target, bool are_large) {
    const oph_tensor *tensor = tensor_of(&target);
    if (!tensor || !oph_count(tensor)) return;
    target.element = oph_count(tensor) - 1;
    if (tensor->dtype == OPH_STRING) {
        if (!are_large) try_strings(target);
    } else if (tensor->dtype == OPH_BOOL) {
        target.element = ALL;
        if (!are_large) CLIMB(try_integer, &target, 0, 1);
    } else if (dtype_is_float(tensor->dtype)) {
        try_floats(target, are_large);
    } else {
        (are_large ? try_large_integers : try_small_integers)(target);
    }
    try_damage(&target, are_large);
}

/* ---- Attributes ---- */

static enum reply try_attribute_number(void *context, int64_t number) {
    const struct target *target = context;
    const void *mark = keep_mark();
    const char *name = target->base->op->attributes[target->index]->name;
    struct example *example =
        example_derive(target->base, keep_text("%s = %" PRId64, name, number));
    example_set_number(example, target->index, (double)number);
    return probe_and_drop(target->subject, example, 0, mark);
}

static enum reply try_attribute_length(void *context, int64_t length) {
    const struct target *target = context;
    const void *mark = keep_mark();
    const char *name = target->base->op->attributes[target->index]->name;
    struct example *example =
        example_derive(target->base, keep_text("%s = %" PRId64 " letters", name, length));
    example_set_text(example, target->index, string_of_length(length, 0).data);
    return probe_and_drop(target->subject, example, 0, mark);
}

static void try_attribute(struct target target, bool are_large) {
    const oph_attribute_info *info = target.base->op->attributes[target.index];
    const bool is_integer = info->kind == OPH_ATTRIBUTE_INT || info->kind == OPH_ATTRIBUTE_INTS;
    if (are_large) {
        /* A negative one may be taken as unsigned. */
        if (is_integer) CLIMB(try_attribute_number, &target, -1, -7);
        if (is_integer) CLIMB(try_attribute_number, &target, 67, 1031);
    } else if (is_integer) {
        CLIMB(try_attribute_number, &target, 0, 1, 2, 7, 67);
    } else if (info->kind == OPH_ATTRIBUTE_FLOAT || info->kind == OPH_ATTRIBUTE_FLOATS) {
        CLIMB(try_attribute_number, &target, -1, 0, 1, 2);
    } else if (info->kind == OPH_ATTRIBUTE_STRING && !attribute_is_for_sharing(info)) {
        CLIMB(try_attribute_length, &target, 0, 1, 16, 64, 300);
    }
}

/* ---- The check ---- */

/* Whether an earlier example has had this input, of this type. Of integers, only the widest two are
 * tried, as they are the ones that index. */
static bool is_covered(const struct examples *examples, const struct example *example, int input) {
    const oph_tensor *tensor = example->inputs[input].tensor;
    if (example == examples->filled) return false;
    bool has_any = false;
    for (const struct example *other = examples->accepted; tensor && other != example;
         other = other->next) {
        const oph_tensor *theirs = input < other->input_count ? other->inputs[input].tensor : NULL;
        if (theirs && theirs->dtype == tensor->dtype) return true;
        has_any |= theirs != NULL;
    }
    return has_any && tensor->dtype != OPH_INT64 && tensor->dtype != OPH_INT32 &&
           tensor->dtype != OPH_STRING;
}

void check_values(const struct subject *subject) {
    const struct examples *examples = own_examples(subject);
    const struct example *variants = find_variants(subject, subject->op);
    for (int are_large = 0; are_large < 2; are_large++) {
        probe_set_budget(BUDGET_MILLISECONDS);
        expect_large_numbers(are_large);
        for (const struct example *variant = variants; variant && !are_large;
             variant = variant->next)
            probe(subject, variant, PROBE_PREPARED);
        for (const struct example *base = examples->accepted; base; base = base->next)
            for (int i = 0; i < base->input_count; i++)
                if (!is_covered(examples, base, i))
                    try_input((struct target){subject, base, i, 0}, are_large);
        probe_set_budget(BUDGET_MILLISECONDS / 2.0);
        for (int i = 0; examples->accepted && i < subject->op->attribute_count; i++)
            try_attribute((struct target){subject, examples->accepted, i, 0}, are_large);
    }
    expect_large_numbers(false);
    child_pass("%s", "");
}
