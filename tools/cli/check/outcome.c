/* Compares the results of two runs, element by element. */
#include "outcome.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "child.h"
#include "common/elements.h"
#include "guard.h"

void outcome_clear(struct outcome *outcome) {
    child_phase("releasing a handle (a resource's destroy)");
    while (outcome->count > 0) oph_value_release(outcome->values[--outcome->count]);
}

static bool same_type(const oph_tensor *first, const oph_tensor *second) {
    bool same = first->dtype == second->dtype && first->rank == second->rank;
    for (int32_t i = 0; same && i < first->rank; i++) same = first->shape[i] == second->shape[i];
    return same;
}

static double largest_finite(const oph_tensor *tensor) {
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

static void require_same_tensor(const char *name, const oph_tensor *first, const oph_tensor *second,
                                double tolerance, const char *when) {
    if (!same_type(first, second)) {
        char types[2][256];
        oph_tensor_format(first, types[0], sizeof types[0]);
        oph_tensor_format(second, types[1], sizeof types[1]);
        child_fail("results differ %s: \"%s\" is %s, and then %s", when, name, types[0], types[1]);
    }
    if (first->dtype == OPH_HANDLE || oph_count(first) == 0) return;
    if (memcmp(first->data, second->data, (size_t)oph_bytes(first)) == 0) return;
    bool is_float = dtype_is_float(first->dtype);
    double margin = is_float ? tolerance * (1 + largest_finite(first)) : 0;
    for (int64_t i = 0, count = oph_count(first); i < count; i++) {
        if (same_element(first, second, i, margin)) continue;
        if (!is_float)
            child_fail("results differ %s: element %" PRId64 " of \"%s\"", when, i, name);
        child_fail("results differ %s: element %" PRId64 " of \"%s\" is %.9g, and then %.9g", when,
                   i, name, element_float(first, i), element_float(second, i));
    }
}

void outcome_require_same(const struct outcome *first, const struct outcome *second,
                          double tolerance, const char *when) {
    for (int i = 0; i < first->count; i++)
        require_same_tensor(first->outputs[i]->name, oph_value_tensor(first->values[i]),
                            oph_value_tensor(second->values[i]), tolerance, when);
}

static bool is_filled_with(const oph_tensor *tensor, int64_t index, uint8_t fill) {
    int64_t size = oph_dtype_size(tensor->dtype);
    for (int64_t i = 0; i < size; i++)
        if (oph_u8(tensor)[index * size + i] != fill) return false;
    return true;
}

void outcome_require_written(const struct outcome *first, const struct outcome *second) {
    for (int i = 0; i < first->count; i++) {
        const oph_tensor *a = oph_value_tensor(first->values[i]);
        const oph_tensor *b = oph_value_tensor(second->values[i]);
        if (!same_type(a, b) || a->dtype == OPH_STRING || a->dtype == OPH_HANDLE) continue;
        for (int64_t j = 0, count = oph_count(a); j < count; j++)
            if (is_filled_with(a, j, FIRST_FILL) && is_filled_with(b, j, SECOND_FILL))
                child_fail("unwritten output: element %" PRId64 " of the %" PRId64
                           " in \"%s\" was never set",
                           j, count, first->outputs[i]->name);
    }
}
