/* Moves and converts elements of any type. */
#include "elements.h"

#include <math.h>

#include "simd/level.h"

/* With `size` a constant, each memcpy becomes one move. */
static inline void pack(char *to, const char *from, int64_t step, int64_t count, size_t size) {
    if (step == 0) {
        char element[sizeof(oph_string)];
        memcpy(element, from, size);
        for (int64_t i = 0; i < count; i++, to += size) memcpy(to, element, size);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += size) {
        memcpy(to, from + i * step * (int64_t)size, size);
    }
}

void std_pack(void *to, const void *from, int64_t step, int64_t count, int64_t size) {
    if (count == 0) return;
    if (step == 1) {
        std_move(to, from, count * size);
        return;
    }
    if (size == 1 && step == 2) { /* as in a strided convolution of bytes; this vectorises */
        pack(to, from, 2, count, 1);
        return;
    }
    switch (size) {
    case 1: pack(to, from, step, count, 1); break;
    case 2: pack(to, from, step, count, 2); break;
    case 4: pack(to, from, step, count, 4); break;
    case 8: pack(to, from, step, count, 8); break;
    default: pack(to, from, step, count, sizeof(oph_string));
    }
}

typedef struct fill_job {
    void *to;
    const void *element;
    int64_t size;
} fill_job;

static void fill_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const fill_job *job = context;
    std_fill(std_at(job->to, begin, job->size), job->element, end - begin, job->size);
}

oph_code std_fill_polled(oph_call *call, void *to, const void *element, int64_t count,
                         int64_t size) {
    return polled_for(call, count, size, fill_part, &(fill_job){to, element, size});
}

const void *std_zero(oph_dtype dtype) {
    static const oph_string empty = {"", 0};
    static const int64_t zero = 0;
    return dtype == OPH_STRING ? (const void *)&empty : &zero;
}

int64_t std_longest_string(const oph_tensor *tensor) {
    int64_t longest = 0;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        longest = std_max(longest, oph_strings(tensor)[i].length);
    return longest;
}

void *std_scratch(oph_call *call, int64_t count, int64_t size) {
    int64_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        oph_fail(call, OPH_OUT_OF_MEMORY, "the working memory for this size overflows 64 bits");
        return NULL;
    }
    return oph_scratch(call, (uint64_t)std_max(bytes, 1));
}

/* Conversion goes through float64, int64 or uint64, whichever holds the source exactly. */

/* X(dtype, type, lowest, highest) */
#define INTEGERS(X)                                                                                \
    X(OPH_INT8, int8_t, INT8_MIN, INT8_MAX)                                                        \
    X(OPH_INT16, int16_t, INT16_MIN, INT16_MAX)                                                    \
    X(OPH_INT32, int32_t, INT32_MIN, INT32_MAX)                                                    \
    X(OPH_INT64, int64_t, INT64_MIN, INT64_MAX)                                                    \
    X(OPH_UINT8, uint8_t, 0, UINT8_MAX)                                                            \
    X(OPH_UINT16, uint16_t, 0, UINT16_MAX)                                                         \
    X(OPH_UINT32, uint32_t, 0, UINT32_MAX)                                                         \
    X(OPH_UINT64, uint64_t, 0, UINT64_MAX)

/* A case of a switch that sets each `to[i]` from `x`, which is `from[i]`. */
#define CASE(dtype, From, To, expression)                                                          \
    case dtype:                                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            From x = ((const From *)from)[i];                                                      \
            ((To *)to)[i] = (To)(expression);                                                      \
        }                                                                                          \
        break;

static void widen(oph_dtype dtype, const void *from, void *to, int64_t count) {
    switch (dtype) {
        CASE(OPH_FLOAT16, uint16_t, double, oph_float16_load(x))
        CASE(OPH_BFLOAT16, uint16_t, double, oph_bfloat16_load(x))
        CASE(OPH_FLOAT32, float, double, x)
        CASE(OPH_BOOL, uint8_t, int64_t, x != 0)
#define WIDEN(dtype, type, lowest, highest) CASE(dtype, type, int64_t, x)
        INTEGERS(WIDEN)
    default: memcpy(to, from, (size_t)count * sizeof(double));
    }
}

/* The highest 64-bit integers round up as doubles, so equality must saturate too. */
#define SATURATE(dtype, type, lowest, highest)                                                     \
    CASE(dtype, double, type,                                                                      \
         x >= (double)(highest)  ? (highest)                                                       \
         : x <= (double)(lowest) ? (lowest)                                                        \
         : isnan(x)              ? 0                                                               \
                                 : (type)x)

static void narrow_float64(const void *from, oph_dtype dtype, void *to, int64_t count) {
    switch (dtype) {
        CASE(OPH_FLOAT16, double, uint16_t, half_from_double(x))
        CASE(OPH_BFLOAT16, double, uint16_t, bfloat16_from_double(x))
        CASE(OPH_FLOAT32, double, float, x)
        CASE(OPH_FLOAT64, double, double, x)
        CASE(OPH_BOOL, double, uint8_t, x != 0)
        INTEGERS(SATURATE)
    }
}

static void narrow_int64(const void *from, oph_dtype dtype, void *to, int64_t count) {
    switch (dtype) {
        CASE(OPH_FLOAT16, int64_t, uint16_t, half_from_double((double)x))
        CASE(OPH_BFLOAT16, int64_t, uint16_t, bfloat16_from_double((double)x))
        CASE(OPH_FLOAT32, int64_t, float, x)
        CASE(OPH_FLOAT64, int64_t, double, x)
        CASE(OPH_BOOL, int64_t, uint8_t, x != 0)
#define WRAP(dtype, type, lowest, highest) CASE(dtype, int64_t, type, x)
        INTEGERS(WRAP)
    }
}

static void narrow_uint64(const void *from, oph_dtype dtype, void *to, int64_t count) {
    switch (dtype) {
        CASE(OPH_FLOAT16, uint64_t, uint16_t, half_from_double((double)x))
        CASE(OPH_BFLOAT16, uint64_t, uint16_t, bfloat16_from_double((double)x))
        CASE(OPH_FLOAT32, uint64_t, float, x)
        CASE(OPH_FLOAT64, uint64_t, double, x)
    default: narrow_int64(from, dtype, to, count);
    }
}

/* Masks and pixels become float32 often enough to skip the wide type. */
static void bytes_to_float32(oph_dtype dtype, const void *from, void *to, int64_t count) {
    switch (dtype) {
        CASE(OPH_BOOL, uint8_t, float, x != 0)
        CASE(OPH_UINT8, uint8_t, float, x)
        CASE(OPH_INT8, int8_t, float, x)
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_CONVERSION(name, target, From, To, convert)                                         \
    static target void name(const void *from, void *to, int64_t count) {                           \
        for (int64_t i = 0; i < count; i++) ((To *)to)[i] = convert(((const From *)from)[i]);      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
STD_DEFINE_VECTORISED(DEFINE_CONVERSION, load_bfloat16, uint16_t, float, oph_bfloat16_load)
STD_DEFINE_VECTORISED(DEFINE_CONVERSION, store_bfloat16, float, uint16_t, oph_bfloat16_store)

typedef void (*conversion)(const void *from, void *to, int64_t count);
static const conversion load_bfloat16[] = {STD_VECTORISED(load_bfloat16)};
static const conversion store_bfloat16[] = {STD_VECTORISED(store_bfloat16)};

static void convert_in_chunks(oph_dtype from_dtype, const void *from, oph_dtype to_dtype, void *to,
                              int64_t count) {
    std_chunk chunk;
    for (int64_t done = 0; done < count; done += STD_CHUNK) {
        int64_t part = std_min(STD_CHUNK, count - done);
        const void *wide = std_at(from, done, oph_dtype_size(from_dtype));
        void *result = std_at(to, done, oph_dtype_size(to_dtype));
        if (oph_dtype_size(from_dtype) < 8) {
            widen(from_dtype, wide, &chunk, part);
            wide = &chunk;
        }
        if (std_is_float(from_dtype)) {
            narrow_float64(wide, to_dtype, result, part);
        } else if (from_dtype == OPH_UINT64) {
            narrow_uint64(wide, to_dtype, result, part);
        } else {
            narrow_int64(wide, to_dtype, result, part);
        }
    }
}

void std_convert(oph_dtype from_dtype, const void *from, oph_dtype to_dtype, void *to,
                 int64_t count) {
    if (from_dtype == to_dtype) {
        std_move(to, from, count * oph_dtype_size(to_dtype));
    } else if (from_dtype == OPH_FLOAT16 && to_dtype == OPH_FLOAT32) {
        vector_float_from_half(from, to, count);
    } else if (from_dtype == OPH_FLOAT32 && to_dtype == OPH_FLOAT16) {
        vector_half_from_float(from, to, count);
    } else if (from_dtype == OPH_BFLOAT16 && to_dtype == OPH_FLOAT32) {
        load_bfloat16[std_loop_kind_of(OPH_FLOAT32)](from, to, count);
    } else if (from_dtype == OPH_FLOAT32 && to_dtype == OPH_BFLOAT16) {
        store_bfloat16[std_loop_kind_of(OPH_FLOAT32)](from, to, count);
    } else if (to_dtype == OPH_FLOAT32 && oph_dtype_size(from_dtype) == 1) {
        bytes_to_float32(from_dtype, from, to, count);
    } else if (to_dtype == OPH_INT64 && !std_is_float(from_dtype)) {
        widen(from_dtype, from, to, count);
    } else {
        convert_in_chunks(from_dtype, from, to_dtype, to, count);
    }
}

typedef struct convert_job {
    oph_dtype from_dtype;
    const void *from;
    const oph_tensor *to;
} convert_job;

static void convert_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const convert_job *job = context;
    std_convert(job->from_dtype, std_at(job->from, begin, oph_dtype_size(job->from_dtype)),
                job->to->dtype, std_at(job->to->data, begin, oph_dtype_size(job->to->dtype)),
                end - begin);
}

oph_code std_convert_polled(oph_call *call, oph_dtype from_dtype, const void *from,
                            const oph_tensor *to) {
    return polled_for(call, oph_count(to), sizeof(double), convert_part,
                      &(convert_job){from_dtype, from, to});
}

double std_first_double(const oph_tensor *tensor) {
    double value = 0;
    std_convert(tensor->dtype, tensor->data, OPH_FLOAT64, &value, 1);
    return value;
}

int64_t std_first_int64(const oph_tensor *tensor) {
    int64_t value = 0;
    std_convert(tensor->dtype, tensor->data, OPH_INT64, &value, 1);
    return value;
}

const void *std_elements_as(oph_call *call, const oph_tensor *tensor, oph_dtype dtype) {
    int64_t count = oph_count(tensor);
    if (tensor->dtype == dtype && count > 0) return tensor->data;
    void *copy = std_scratch(call, count, oph_dtype_size(dtype));
    if (copy) std_convert(tensor->dtype, tensor->data, dtype, copy, count);
    return copy;
}

void *std_draft_as(oph_call *call, const oph_tensor *output, oph_dtype dtype) {
    const int64_t count = oph_count(output);
    if (output->dtype == dtype && count > 0) return output->data;
    return std_scratch(call, count, oph_dtype_size(dtype));
}

oph_code std_commit(oph_call *call, oph_dtype dtype, const void *draft, const oph_tensor *output) {
    return dtype == output->dtype ? OPH_OK : std_convert_polled(call, dtype, draft, output);
}

static std_loop_kind float32_loop_kind(void) {
#if defined(__x86_64__)
    const simd_level *level = simd_level_in_use();
    if (level == &simd_avx512) return STD_FLOAT32_AVX512;
    if (level == &simd_avx2) return STD_FLOAT32_AVX2;
#endif
    return STD_FLOAT32;
}

std_loop_kind std_loop_kind_of(oph_dtype dtype) {
    switch (dtype) {
    case OPH_FLOAT32: return float32_loop_kind();
    case OPH_FLOAT64: return STD_FLOAT64;
    case OPH_UINT64: return STD_UINT64;
    case OPH_BOOL: return STD_BOOL;
    case OPH_STRING: return STD_STRING;
    default: return STD_INT64;
    }
}
