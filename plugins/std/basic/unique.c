/* Unique. An item is an element, or with `axis` a slice along it. */
#include <math.h>

#include "elements.h"
#include "ops.h"
#include "sort.h"

enum { AXIS, SORTED };
enum { Y, INDICES, INVERSE, COUNTS };

/* The input as [outer, count, inner], in a type that `compare` knows. */
typedef struct items {
    oph_dtype dtype;
    const void *data;
    int64_t outer, count, inner;
    int64_t work; /* of one comparison */
} items;

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_strings(oph_string a, oph_string b) {
    const int64_t shared = std_min(a.length, b.length);
    const int order = shared > 0 ? memcmp(a.data, b.data, (size_t)shared) : 0;
    return order ? order : ORDER(a.length, b.length);
}

/* All NaNs are one value, which comes last. */
static int compare_floats(double a, double b) {
    return isnan(a) || isnan(b) ? ORDER(isnan(a) != 0, isnan(b) != 0) : ORDER(a, b);
}

static int compare_elements(const items *self, int64_t a, int64_t b) {
    const oph_string *strings = self->data;
    const double *floats = self->data;
    const uint64_t *naturals = self->data;
    const int64_t *integers = self->data;
    switch (self->dtype) {
    case OPH_STRING: return compare_strings(strings[a], strings[b]);
    case OPH_FLOAT64: return compare_floats(floats[a], floats[b]);
    case OPH_UINT64: return ORDER(naturals[a], naturals[b]);
    default: return ORDER(integers[a], integers[b]);
    }
}

static int compare(const void *context, int64_t a, int64_t b) {
    const items *self = context;
    for (int64_t block = 0; block < self->outer; block++) {
        for (int64_t i = 0; i < self->inner; i++) {
            const int64_t first = block * self->count * self->inner + i;
            int order = compare_elements(self, first + a * self->inner, first + b * self->inner);
            if (order) return order;
        }
    }
    return 0;
}

/* The distinct items: where each first occurs, and for each item its number among them. */
typedef struct groups {
    int64_t count;
    int64_t *firsts, *numbers;
} groups;

static oph_code find_groups(oph_call *call, const items *self, groups *out_groups) {
    int64_t *firsts = std_scratch(call, self->count, 2 * sizeof *firsts);
    if (!firsts) return OPH_OUT_OF_MEMORY;
    int64_t *numbers = firsts + self->count, count = 0;
    poller poll = {.call = call};
    for (int64_t i = 0; i < self->count; i++) firsts[i] = i;
    STD_TRY(
        std_sort(&poll, (std_ordering){compare, self, self->work}, firsts, self->count, numbers));
    for (int64_t i = 0; i < self->count; i++) {
        STD_TRY(poll_after(&poll, self->work));
        const int64_t item = firsts[i];
        if (count == 0 || compare(self, firsts[count - 1], item) != 0) firsts[count++] = item;
        numbers[item] = count - 1;
    }
    *out_groups = (groups){count, firsts, numbers};
    if (oph_int_attribute(call, SORTED)) return OPH_OK;

    /* Numbers the groups anew as they occur. Each item is first pointed at its group's first. */
    for (int64_t i = 0; i < self->count; i++) numbers[i] = firsts[numbers[i]];
    for (int64_t i = 0, next = 0; i < self->count; i++) {
        const bool is_first = numbers[i] == i;
        if (is_first) firsts[next] = i;
        numbers[i] = is_first ? next++ : numbers[numbers[i]];
    }
    return OPH_OK;
}

static oph_code write_distinct(oph_call *call, const items *self, const groups *found) {
    const oph_tensor *x = oph_input(call, 0);
    int64_t shape[OPH_MAX_RANK] = {found->count};
    if (call->attributes[AXIS]) {
        memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
        shape[std_front_axis(oph_int_attribute(call, AXIS), x->rank)] = found->count;
    }
    const oph_tensor *y = oph_allocate_output(call, Y, call->attributes[AXIS] ? x->rank : 1, shape);
    if (!y) return OPH_FAILED;
    const int64_t bytes = self->inner * oph_dtype_size(x->dtype);
    for (int64_t block = 0; block < self->outer; block++) {
        for (int64_t i = 0; i < found->count; i++) {
            std_move(std_at(y->data, block * found->count + i, bytes),
                     std_at(x->data, block * self->count + found->firsts[i], bytes), bytes);
        }
    }
    return OPH_OK;
}

static oph_code write_positions(oph_call *call, const items *self, const groups *found) {
    const oph_tensor *inverse = oph_output(call, INVERSE);
    if (inverse) std_move(inverse->data, found->numbers, oph_bytes(inverse));
    if (oph_output(call, INDICES)) {
        const oph_tensor *indices = oph_allocate_output(call, INDICES, 1, &found->count);
        if (!indices) return OPH_FAILED;
        std_move(indices->data, found->firsts, oph_bytes(indices));
    }
    if (!oph_output(call, COUNTS)) return OPH_OK;
    const oph_tensor *counts = oph_allocate_output(call, COUNTS, 1, &found->count);
    if (!counts) return OPH_FAILED;
    for (int64_t i = 0; i < found->count; i++) oph_i64(counts)[i] = 0;
    for (int64_t i = 0; i < self->count; i++) oph_i64(counts)[found->numbers[i]]++;
    return OPH_OK;
}

oph_code std_unique(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    items self = {.dtype = std_is_float(x->dtype) ? OPH_FLOAT64 : std_working_dtype(x->dtype),
                  .outer = 1,
                  .count = oph_count(x),
                  .inner = 1};
    if (call->attributes[AXIS]) {
        const int32_t axis = std_front_axis(oph_int_attribute(call, AXIS), x->rank);
        self.outer = std_product(x->shape, 0, axis);
        self.count = x->shape[axis];
        self.inner = std_product(x->shape, axis + 1, x->rank);
    }
    if (oph_count(x) == 0) self.outer = self.inner = 0;
    self.data = std_elements_as(call, x, self.dtype);
    if (!self.data) return OPH_OUT_OF_MEMORY;
    const int64_t element_work = x->dtype == OPH_STRING ? 8 + std_longest_string(x) : 8;
    self.work = STD_INDEXED_WORK + std_min(self.outer * self.inner, POLL_WORK) * element_work;
    groups found;
    STD_TRY(find_groups(call, &self, &found));
    STD_TRY(write_distinct(call, &self, &found));
    return write_positions(call, &self, &found);
}

oph_code std_unique_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    STD_TRY(std_axis_infer(call));
    if (!call->attributes[AXIS]) STD_TRY(std_set_output_rank(call, Y, 1));
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim count, dims[OPH_MAX_RANK];
    if (call->attributes[AXIS]) {
        const int32_t axis = std_front_axis(oph_int_attribute(call, AXIS), x->rank);
        for (int32_t i = 0; i < x->rank; i++) dims[i] = i == axis ? OPH_DIM_UNKNOWN : x->dims[i];
        count = x->dims[axis];
        STD_TRY(std_set_output_shape(call, Y, x->rank, dims));
    } else {
        STD_TRY(std_dim_product(call, x->dims, 0, x->rank, &count));
    }
    return std_set_output_shape(call, INVERSE, 1, &count);
}
