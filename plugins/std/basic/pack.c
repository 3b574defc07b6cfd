/* Pack and Unpack. A group of codes is one number in a radix, and the numbers' bits follow one
 * another through the words, lowest first. */
#include <inttypes.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

enum { AXIS, BITS, RADIX, GROUP_SIZE, OUTPUT_TYPE };

typedef struct coding {
    uint64_t radix;
    int64_t group_size;
    uint64_t number_count; /* the radix to the power of the group's size */
    int32_t number_bits;
} coding;

static oph_code read_coding(oph_call *call, coding *out_coding) {
    const bool has_bits = call->attributes[BITS];
    *out_coding = (coding){.radix = 2, .group_size = 1, .number_count = 1, .number_bits = 1};
    if (has_bits == !!call->attributes[RADIX] || has_bits == !!call->attributes[GROUP_SIZE]) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "it needs either \"bits\", or both \"radix\" and \"group_size\"");
    }
    if (has_bits) {
        STD_TRY(std_check_attribute(call, BITS, 1, 8));
        out_coding->radix = UINT64_C(1) << oph_int_attribute(call, BITS);
    } else {
        STD_TRY(std_check_attribute(call, RADIX, 2, 256));
        STD_TRY(std_check_attribute(call, GROUP_SIZE, 1, 62));
        out_coding->radix = (uint64_t)oph_int_attribute(call, RADIX);
        out_coding->group_size = oph_int_attribute(call, GROUP_SIZE);
    }
    for (int64_t i = 0; i < out_coding->group_size; i++) {
        if (out_coding->number_count > INT64_MAX / out_coding->radix) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"radix\" to the power of \"group_size\" must be below 2^63");
        }
        out_coding->number_count *= out_coding->radix;
    }
    out_coding->number_bits = 64 - __builtin_clzll(out_coding->number_count - 1);
    return OPH_OK;
}

static oph_code count_words(oph_call *call, oph_dim code_count, oph_dtype word,
                            oph_dim *out_count) {
    coding self;
    *out_count = OPH_DIM_UNKNOWN;
    STD_TRY(read_coding(call, &self));
    if (!oph_dim_is_known(code_count) || word == OPH_DTYPE_UNKNOWN) return OPH_OK;
    const int64_t groups = code_count / self.group_size + (code_count % self.group_size != 0);
    const int64_t word_bits = 8 * oph_dtype_size(word);
    oph_dim bits;
    STD_TRY(std_dim_multiply(call, groups, self.number_bits, &bits));
    *out_count = bits / word_bits + (bits % word_bits != 0);
    return OPH_OK;
}

static oph_dim size_along_axis(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_DIM_UNKNOWN;
    return x->dims[std_front_axis(oph_int_attribute(call, AXIS), x->rank)];
}

static oph_code resize_axis(oph_call *call, oph_dim size) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim dims[OPH_MAX_RANK];
    memcpy(dims, x->dims, (size_t)x->rank * sizeof *dims);
    dims[std_front_axis(oph_int_attribute(call, AXIS), x->rank)] = size;
    return oph_set_output_shape(call, 0, x->rank, dims);
}

oph_code std_pack_codes_infer(oph_call *call) {
    oph_dim words;
    STD_TRY(std_axis_infer(call));
    STD_TRY(std_set_output_onnx_type(call, 0, call->attributes[OUTPUT_TYPE]));
    STD_TRY(count_words(call, size_along_axis(call), oph_output_type(call, 0)->dtype, &words));
    return resize_axis(call, words);
}

oph_code std_unpack_codes_infer(oph_call *call) {
    oph_dim count, words;
    STD_TRY(std_axis_infer(call));
    STD_TRY(std_input_size(call, 1, "count", 0, &count));
    STD_TRY(count_words(call, count, oph_input_type(call, 0)->dtype, &words));
    if (!std_dims_differ(words, size_along_axis(call))) return resize_axis(call, count);
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "%" PRId64 " codes take %" PRId64 " words, but \"X\" has %" PRId64
                    " along \"axis\"",
                    count, words, size_along_axis(call));
}

/* ---- Kernels ---- */

/* The codes along the axis at one place, and their words. Both lie `step` elements apart. */
typedef struct row {
    coding by;
    uint8_t *codes;
    void *words;
    int64_t code_count, word_count, step;
    int32_t word_bits;
} row;

/* The bits that are between a number and a word. */
typedef struct queue {
    unsigned __int128 bits;
    int32_t count;
} queue;

static void push(queue *self, uint64_t bits, int32_t count) {
    self->bits |= (unsigned __int128)bits << self->count;
    self->count += count;
}

static uint64_t pop(queue *self, int32_t count) {
    const uint64_t bits = (uint64_t)self->bits & ((UINT64_C(1) << count) - 1);
    self->bits >>= count;
    self->count -= count;
    return bits;
}

static oph_code pack_row(poller *poll, const row *self) {
    queue waiting = {0};
    for (int64_t word = 0, next = 0; word < self->word_count; word++) {
        STD_TRY(poll_after(poll, STD_INDEXED_WORK));
        while (waiting.count < self->word_bits) {
            uint64_t number = 0, weight = 1;
            for (int64_t i = 0; i < self->by.group_size && next < self->code_count; i++, next++) {
                const uint8_t code = self->codes[next * self->step];
                if (code >= self->by.radix) {
                    return oph_fail(poll->call, OPH_OUT_OF_RANGE,
                                    "\"X\" holds %d, but a code must be below %" PRIu64, code,
                                    self->by.radix);
                }
                number += code * weight;
                weight *= self->by.radix;
            }
            push(&waiting, number, self->by.number_bits);
        }
        const uint64_t bits = pop(&waiting, self->word_bits);
        if (self->word_bits == 8)
            ((uint8_t *)self->words)[word * self->step] = (uint8_t)bits;
        else
            ((uint32_t *)self->words)[word * self->step] = (uint32_t)bits;
    }
    return OPH_OK;
}

static oph_code unpack_row(poller *poll, const row *self) {
    queue waiting = {0};
    for (int64_t next = 0, word = 0; next < self->code_count;) {
        STD_TRY(poll_after(poll, STD_INDEXED_WORK * self->by.group_size));
        for (; waiting.count < self->by.number_bits; word += self->step) {
            push(&waiting,
                 self->word_bits == 8 ? ((uint8_t *)self->words)[word]
                                      : ((uint32_t *)self->words)[word],
                 self->word_bits);
        }
        uint64_t number = pop(&waiting, self->by.number_bits);
        if (number >= self->by.number_count) {
            return oph_fail(poll->call, OPH_OUT_OF_RANGE,
                            "\"X\" holds the group %" PRIu64 ", but a group must be below %" PRIu64,
                            number, self->by.number_count);
        }
        for (int64_t i = 0; i < self->by.group_size && next < self->code_count; i++, next++) {
            self->codes[next * self->step] = (uint8_t)(number % self->by.radix);
            number /= self->by.radix;
        }
    }
    return OPH_OK;
}

static oph_code for_each_row(oph_call *call, const oph_tensor *codes, const oph_tensor *words,
                             oph_code (*convert)(poller *, const row *)) {
    if (oph_count(codes) == 0) return OPH_OK;
    const int32_t axis = std_front_axis(oph_int_attribute(call, AXIS), codes->rank);
    const int64_t size = oph_dtype_size(words->dtype);
    row self = {.code_count = codes->shape[axis],
                .word_count = words->shape[axis],
                .step = std_product(codes->shape, axis + 1, codes->rank),
                .word_bits = 8 * (int32_t)size};
    STD_TRY(read_coding(call, &self.by));
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_count(codes) / self.code_count; i < count; i++) {
        const int64_t block = i - i % self.step, column = i % self.step;
        self.codes = oph_u8(codes) + block * self.code_count + column;
        self.words = std_at(words->data, block * self.word_count + column, size);
        STD_TRY(convert(&poll, &self));
    }
    return OPH_OK;
}

oph_code std_pack_codes(oph_call *call) {
    return for_each_row(call, oph_input(call, 0), oph_output(call, 0), pack_row);
}

oph_code std_unpack_codes(oph_call *call) {
    return for_each_row(call, oph_output(call, 0), oph_input(call, 0), unpack_row);
}
