/* Compares the results of two runs, element by element. */
#include "outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "child.h"
#include "common/elements.h"
#include "common/json_write.h"
#include "monitor/heap.h"

void outcome_clear(struct outcome *outcome) {
    while (outcome->count > 0) oph_value_release(outcome->values[--outcome->count]);
}

static bool same_type(const oph_tensor *first, const oph_tensor *second) {
    bool same = first->dtype == second->dtype && first->rank == second->rank;
    for (int32_t i = 0; same && i < first->rank; i++) same = first->shape[i] == second->shape[i];
    return same;
}

double largest_finite(const oph_tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        double size = fabs(element_float(tensor, i));
        if (isfinite(size) && size > largest) largest = size;
    }
    return largest;
}

static bool same_element(const oph_tensor *first, const oph_tensor *second, int64_t index,
                         double margin) {
    if (first->dtype == OPH_STRING) {
        oph_string a = oph_strings(first)[index], b = oph_strings(second)[index];
        return a.length == b.length && (!a.length || !memcmp(a.data, b.data, (size_t)a.length));
    }
    if (dtype_is_float(first->dtype)) {
        double a = element_float(first, index), b = element_float(second, index);
        return a == b || fabs(a - b) <= margin || (isnan(a) && isnan(b));
    }
    int64_t size = oph_dtype_size(first->dtype);
    return memcmp(oph_u8(first) + index * size, oph_u8(second) + index * size, (size_t)size) == 0;
}

enum { TEXT_CAPACITY = 128 };

static const char *element_text(char text[TEXT_CAPACITY], const oph_tensor *tensor, int64_t index) {
    FILE *stream = fmemopen(memset(text, 0, TEXT_CAPACITY), TEXT_CAPACITY - 1, "w");
    if (stream) write_json_element(stream, tensor, index);
    if (stream) (void)fclose(stream);
    return text;
}

/* Says how two tensors differ, with `link` between them; NULL if they do not. A float may be off by
 * `margin`, by `part` of the second, and by its own of `margins` unless that is NULL. */
static const char *tensor_difference(const char *name, const oph_tensor *first,
                                     const oph_tensor *second, double margin, double part,
                                     const double *margins, const char *link) {
    static _Thread_local char words[512];
    char texts[2][TEXT_CAPACITY];
    if (!same_type(first, second)) {
        oph_tensor_format(first, texts[0], sizeof texts[0]);
        oph_tensor_format(second, texts[1], sizeof texts[1]);
        (void)snprintf(words, sizeof words, "\"%s\" is %s, %s %s", name, texts[0], link, texts[1]);
        return words;
    }
    const bool is_float = dtype_is_float(first->dtype);
    for (int64_t i = 0, count = oph_count(first); i < count; i++) {
        const double size = is_float ? fabs(element_float(second, i)) : 0;
        const double own = margins ? margins[i] : 0;
        if (isinf(own) ||
            same_element(first, second, i, margin + own + (isfinite(size) ? part * size : 0)))
            continue;
        (void)snprintf(words, sizeof words, "element %" PRId64 " of \"%s\" is %s, %s %s", i, name,
                       element_text(texts[0], first, i), link, element_text(texts[1], second, i));
        return words;
    }
    return NULL;
}

const char *difference_beyond(const char *name, const oph_tensor *first, const oph_tensor *second,
                              const double *margins, const char *link) {
    return tensor_difference(name, first, second, 0, 0, margins, link);
}

static bool are_identical(const oph_tensor *first, const oph_tensor *second) {
    return same_type(first, second) && first->dtype != OPH_STRING &&
           (!oph_count(first) || !memcmp(first->data, second->data, (size_t)oph_bytes(first)));
}

double tolerance_for(oph_dtype dtype, double tolerance) {
    return dtype == OPH_BFLOAT16 && tolerance > 0 ? fmax(tolerance, 0x1p-6) : tolerance;
}

const char *outcome_difference(const struct outcome *first, const struct outcome *second,
                               double tolerance) {
    if (first->count != second->count) return "one run is refused, and the other is not";
    const char *words = NULL;
    for (int i = 0; !words && i < first->count; i++) {
        if (!first->values[i] || !second->values[i]) continue;
        const oph_tensor *a = oph_value_tensor(first->values[i]);
        const oph_tensor *b = oph_value_tensor(second->values[i]);
        if (a->dtype == OPH_HANDLE || are_identical(a, b)) continue;
        const double margin = dtype_is_float(a->dtype)
                                  ? tolerance_for(a->dtype, tolerance) * (1 + largest_finite(a))
                                  : 0;
        words = tensor_difference(first->outputs[i]->name, a, b, margin, 0, NULL, "and then");
    }
    return words;
}

void outcome_require_same(const struct outcome *first, const struct outcome *second,
                          double tolerance, const char *when) {
    const char *words = outcome_difference(first, second, tolerance);
    if (words) child_fail("results differ %s: %s", when, words);
}

void require_expected(const char *name, const oph_tensor *actual, const oph_tensor *expected,
                      double tolerance) {
    const char *words =
        tensor_difference(name, actual, expected, tolerance, tolerance, NULL, "not the expected");
    if (words) child_fail("wrong result: %s", words);
}

static bool is_filled_with(const oph_tensor *tensor, int64_t index, uint8_t fill) {
    int64_t size = oph_dtype_size(tensor->dtype);
    for (int64_t i = 0; i < size; i++)
        if (oph_u8(tensor)[index * size + i] != fill) return false;
    return true;
}

void outcome_require_written(const struct outcome *first, const struct outcome *second) {
    for (int i = 0; i < first->count && i < second->count; i++) {
        if (!first->values[i] || !second->values[i]) continue;
        const oph_tensor *a = oph_value_tensor(first->values[i]);
        const oph_tensor *b = oph_value_tensor(second->values[i]);
        if (!same_type(a, b) || a->dtype == OPH_STRING || a->dtype == OPH_HANDLE ||
            are_identical(a, b))
            continue;
        for (int64_t j = 0, count = oph_count(a); j < count; j++)
            if (is_filled_with(a, j, FIRST_FILL) && is_filled_with(b, j, SECOND_FILL))
                child_fail("unwritten output: element %" PRId64 " of the %" PRId64
                           " in \"%s\" was never set",
                           j, count, first->outputs[i]->name);
    }
}
