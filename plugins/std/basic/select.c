/* The ops that find the best elements: ArgMax, ArgMin and TopK.
 *
 * Numbers of every type are compared as unsigned keys in the same order, so one search serves
 * all. */
#include <inttypes.h>
#include <math.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* The input is [outer, length, inner], and each lane along the middle axis is searched. */
typedef struct search {
    const oph_tensor *input;
    int64_t length, inner;
    uint64_t flip;    /* all ones where the smallest is wanted */
    uint64_t nan_key; /* what NaN counts as, after the flip */
    bool last_wins;
    int64_t wanted;
    struct candidate *heaps; /* `wanted` for each worker */
    const oph_tensor *values, *indices;
} search;

typedef struct candidate {
    uint64_t key;
    int64_t index;
} candidate;

static search search_along(const oph_tensor *input, int64_t axis, bool largest) {
    int32_t front = std_front_axis(axis, input->rank);
    return (search){.input = input,
                    .length = input->shape[front],
                    .inner = std_product(input->shape, front + 1, input->rank),
                    .flip = largest ? 0 : UINT64_MAX};
}

/* Where element `index` of a lane lies in a tensor whose middle axis has `length` elements. */
static int64_t position(const search *job, int64_t length, int64_t lane, int64_t index) {
    return (lane / job->inner * length + index) * job->inner + lane % job->inner;
}

/* Reads the keys of a lane from `first` on, so that the better element has the greater key. */
static int64_t read_keys(const search *job, int64_t lane, int64_t first, std_chunk *keys) {
    const uint64_t sign = UINT64_C(1) << 63, flip = job->flip, nan_key = job->nan_key;
    const oph_dtype dtype = job->input->dtype;
    const int64_t size = oph_dtype_size(dtype), count = std_min(STD_CHUNK, job->length - first);
    std_chunk packed;
    std_pack(&packed, std_at(job->input->data, position(job, job->length, lane, first), size),
             job->inner, count, size);
    if (!std_is_float(dtype)) {
        std_convert(dtype, &packed, OPH_INT64, keys, count);
        for (int64_t i = 0; i < count; i++) keys->u64[i] ^= flip ^ (dtype == OPH_UINT64 ? 0 : sign);
        return count;
    }
    std_convert(dtype, &packed, OPH_FLOAT64, keys, count);
    for (int64_t i = 0; i < count; i++) {
        /* Negating the magnitude puts the bits in order, and makes the two zeros one. */
        uint64_t magnitude = keys->u64[i] & ~sign, negative = 0 - (keys->u64[i] >> 63);
        uint64_t key = ((magnitude ^ negative) - negative) ^ sign ^ flip;
        keys->u64[i] = isnan(keys->f64[i]) ? nan_key : key;
    }
    return count;
}

/* ---- ArgMax and ArgMin ---- */

static void find_best(void *context, int64_t begin, int64_t end, poller *poll) {
    const search *job = context;
    std_chunk keys;
    for (int64_t lane = begin; lane < end; lane++) {
        candidate best = {0, 0};
        for (int64_t first = 0; first < job->length; first += STD_CHUNK) {
            if (poll_after(poll, sizeof keys) != OPH_OK) return;
            for (int64_t i = 0, count = read_keys(job, lane, first, &keys); i < count; i++) {
                if (keys.u64[i] < best.key || (keys.u64[i] == best.key && !job->last_wins))
                    continue;
                best = (candidate){keys.u64[i], first + i};
            }
        }
        oph_i64(job->indices)[lane] = best.index;
    }
}

/* float32 has keys of 32 bits, in loops that the compiler vectorises. */
enum { FLOAT_CHUNK = 256 };

static inline int32_t key_of_float(uint32_t bits, uint32_t flip) {
    const int32_t magnitude = (int32_t)(bits & INT32_MAX), infinity = 0x7f800000;
    return magnitude > infinity ? INT32_MAX : (bits ^ flip) >> 31 ? -magnitude : magnitude;
}

/* Takes element `index` of `count` neighbouring lanes. A tie wins if `margin` is 1. */
#define COMPARE_LANES(name, target, unused)                                                        \
    target static void name(const uint32_t *x, int64_t count, uint32_t flip, int32_t margin,       \
                            int32_t index, int32_t *restrict keys, int32_t *restrict indices) {    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const int32_t key = key_of_float(x[i], flip);                                          \
            indices[i] = key > keys[i] - margin ? index : indices[i];                              \
            keys[i] = key > keys[i] ? key : keys[i];                                               \
        }                                                                                          \
    }
STD_DEFINE_VECTORISED(COMPARE_LANES, compare_lanes, 0)
static __typeof__(compare_lanes_plain) *const compare_lanes[] = {STD_VECTORISED(compare_lanes)};

/* Searches `count` neighbouring lanes, whose elements are `step` apart. If the elements run out at
 * `end`, the last of them may serve only the first lanes. */
static oph_code search_floats(poller *poll, const search *job, const uint32_t *x, int64_t count,
                              int64_t step, int64_t end, int32_t *keys, int32_t *indices) {
    const std_loop_kind kind = std_loop_kind_of(OPH_FLOAT32);
    for (int64_t i = 0; i < count; i++) keys[i] = -INT32_MAX, indices[i] = 0;
    for (int64_t index = 0; index * step < end; index++) {
        compare_lanes[kind](x + index * step, std_min(count, end - index * step),
                            (uint32_t)job->flip, job->last_wins, (int32_t)index, keys, indices);
        STD_TRY(poll_after(poll, STD_INDEXED_WORK + 4 * count));
    }
    return OPH_OK;
}

static void find_across_lanes(void *context, int64_t begin, int64_t end, poller *poll) {
    const search *job = context;
    int32_t keys[FLOAT_CHUNK], indices[FLOAT_CHUNK];
    while (begin < end) {
        const int64_t count =
            std_min(std_min(FLOAT_CHUNK, end - begin), job->inner - begin % job->inner);
        const uint32_t *x =
            (const uint32_t *)job->input->data + position(job, job->length, begin, 0);
        if (search_floats(poll, job, x, count, job->inner, job->length * job->inner, keys, indices))
            return;
        for (int64_t i = 0; i < count; i++) oph_i64(job->indices)[begin++] = indices[i];
    }
}

/* A long lane whose elements are adjacent is searched as several that are interleaved. */
enum { INTERLEAVED = 64 };

static void find_along_lanes(void *context, int64_t begin, int64_t end, poller *poll) {
    const search *job = context;
    int32_t keys[INTERLEAVED], indices[INTERLEAVED];
    for (int64_t lane = begin; lane < end; lane++) {
        const uint32_t *x = (const uint32_t *)job->input->data + lane * job->length;
        if (search_floats(poll, job, x, INTERLEAVED, INTERLEAVED, job->length, keys, indices))
            return;
        int64_t best = 0;
        for (int64_t i = 1; i < INTERLEAVED; i++) {
            const bool is_later = indices[i] >= indices[best];
            if (keys[i] > keys[best] || (keys[i] == keys[best] && is_later == job->last_wins))
                best = i;
        }
        oph_i64(job->indices)[lane] = (int64_t)indices[best] * INTERLEAVED + best;
    }
}

/* As in NumPy, NaN wins either search. */
static oph_code find_extreme(oph_call *call, bool largest) {
    search job = search_along(oph_input(call, 0), oph_int_attribute(call, 0), largest);
    job.nan_key = UINT64_MAX;
    job.last_wins = call->attribute_count > 2 && oph_int_attribute(call, 2) != 0;
    job.indices = oph_output(call, 0);
    int64_t lanes = oph_count(job.indices);
    if (lanes == 0) return OPH_OK;
    if (job.length == 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"data\" has no elements along \"axis\"");
    }
    const bool is_float32 = job.input->dtype == OPH_FLOAT32 && job.length <= INT32_MAX;
    if (is_float32 && job.inner > 1)
        return polled_for_groups(call, lanes, 4 * job.length, FLOAT_CHUNK, find_across_lanes, &job);
    if (is_float32 && job.length >= INTERLEAVED)
        return polled_for(call, lanes, 4 * job.length, find_along_lanes, &job);
    return polled_for(call, lanes, job.length * (int64_t)sizeof(candidate), find_best, &job);
}

oph_code std_arg_max(oph_call *call) {
    return find_extreme(call, true);
}

oph_code std_arg_min(oph_call *call) {
    return find_extreme(call, false);
}

oph_code std_arg_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), data->rank, &axis));
    std_shape shape = {.rank = 0};
    for (int32_t i = 0; i < data->rank; i++) {
        if (i == axis && oph_int_attribute(call, 1) == 0) continue;
        shape.dims[shape.rank++] = i == axis ? 1 : data->dims[i];
    }
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

/* ---- TopK ---- */

/* The work of one trip down a large heap. */
enum { SINK_WORK = 128 };

static bool worse(candidate a, candidate b) {
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* The heap has its worst candidate on top. This puts `item` in the place of the one at `hole`. */
static void sink(candidate *heap, int64_t count, int64_t hole, candidate item) {
    for (int64_t child; (child = 2 * hole + 1) < count; hole = child) {
        if (child + 1 < count && worse(heap[child + 1], heap[child])) child++;
        if (!worse(heap[child], item)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

/* The heap fills from its end, where each new candidate has finished heaps below it. */
static oph_code collect(const search *job, int64_t lane, candidate *heap, poller *poll) {
    std_chunk keys;
    for (int64_t first = 0; first < job->length; first += STD_CHUNK) {
        STD_TRY(poll_after(poll, SINK_WORK * std_min(STD_CHUNK, job->length - first)));
        for (int64_t i = 0, count = read_keys(job, lane, first, &keys); i < count; i++) {
            candidate item = {keys.u64[i], first + i};
            if (item.index < job->wanted) {
                sink(heap, job->wanted, job->wanted - 1 - item.index, item);
            } else if (item.key > heap[0].key) {
                sink(heap, job->wanted, 0, item);
            }
        }
    }
    return OPH_OK;
}

static void find_top(void *context, int64_t begin, int64_t end, poller *poll) {
    const search *job = context;
    const int64_t size = oph_dtype_size(job->input->dtype);
    candidate *heap = job->heaps + poll->worker * job->wanted;
    for (int64_t lane = begin; lane < end; lane++) {
        if (collect(job, lane, heap, poll) != OPH_OK) return;
        const int64_t from = position(job, job->length, lane, 0);
        const int64_t to = position(job, job->wanted, lane, 0);
        for (int64_t place = job->wanted - 1; place >= 0; place--) {
            oph_i64(job->indices)[to + place * job->inner] = heap[0].index;
            std_move(std_at(job->values->data, to + place * job->inner, size),
                     std_at(job->input->data, from + heap[0].index * job->inner, size), size);
            sink(heap, place, 0, heap[place]);
            if (poll_after(poll, SINK_WORK) != OPH_OK) return;
        }
    }
}

/* The result is always sorted, which `sorted = 0` also allows. NaN is the largest number. */
oph_code std_top_k(oph_call *call) {
    search job =
        search_along(oph_input(call, 0), oph_int_attribute(call, 0), oph_int_attribute(call, 1));
    job.nan_key = ~job.flip;
    job.wanted = *oph_i64(oph_input(call, 1));
    job.values = oph_output(call, 0);
    job.indices = oph_output(call, 1);
    if (oph_count(job.values) == 0) return OPH_OK;
    job.heaps = std_scratch(call, job.wanted, call->thread_count * (int64_t)sizeof(candidate));
    if (!job.heaps) return OPH_OUT_OF_MEMORY;
    return polled_for(call, oph_count(job.values) / job.wanted,
                      job.length * (int64_t)sizeof(candidate), find_top, &job);
}

oph_code std_top_k_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    STD_TRY(std_check_single(call, 1, "K"));
    if (input->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    std_list k;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), input->rank, &axis));
    STD_TRY(std_input_list(call, 1, "K", &k));
    const oph_dim wanted = k.count == 1 ? k.items[0] : OPH_DIM_UNKNOWN, size = input->dims[axis];
    if (oph_dim_is_known(wanted) && (wanted < 0 || (oph_dim_is_known(size) && wanted > size))) {
        return oph_fail(call, OPH_OUT_OF_RANGE,
                        "\"K\" is %" PRId64 ", but must be from 0 to the size of axis %d of %s",
                        wanted, axis, oph_shape_text(call, input->rank, input->dims));
    }
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < input->rank; i++) dims[i] = i == axis ? wanted : input->dims[i];
    STD_TRY(std_set_output_shape(call, 0, input->rank, dims));
    return std_set_output_shape(call, 1, input->rank, dims);
}
