/* Elements of any type: moving them, and converting them to the few types that loops are written
 * for. */
#ifndef STD_BASIC_ELEMENTS_H
#define STD_BASIC_ELEMENTS_H

#include <string.h>

#include "common.h"

/* ---- Moving ---- */

/* Element `index` of an array of elements of `size` bytes. */
static inline char *std_at(const void *data, int64_t index, int64_t size) {
    return (char *)data + index * size;
}

/* memcpy, without a call for the sizes of single numbers. */
static inline void std_move(void *to, const void *from, int64_t bytes) {
    switch (bytes) {
    case 0: break;
    case 1: memcpy(to, from, 1); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, (size_t)bytes);
    }
}

/* Copies `count` elements that lie `step` elements apart into a dense array. */
void std_pack(void *to, const void *from, int64_t step, int64_t count, int64_t size);

static inline void std_fill(void *to, const void *element, int64_t count, int64_t size) {
    std_pack(to, element, 0, count, size);
}

/* std_fill, for a whole output, which may be far larger than the inputs. */
POLL_RESULT oph_code std_fill_polled(oph_call *call, void *to, const void *element, int64_t count,
                                     int64_t size);

/* Zero, false or the empty string. */
const void *std_zero(oph_dtype dtype);

/* The length of the longest element of a tensor of strings. */
int64_t std_longest_string(const oph_tensor *tensor);

/* Scratch memory for `count` items, of which there may be none; or NULL. */
void *std_scratch(oph_call *call, int64_t count, int64_t size);

/* ---- Converting ---- */

/* How many elements are converted at a time, and room for that many of any number type. */
enum { STD_CHUNK = 256 };
typedef union std_chunk {
    float f32[STD_CHUNK];
    double f64[STD_CHUNK];
    int64_t i64[STD_CHUNK];
    uint64_t u64[STD_CHUNK];
} std_chunk;

static inline bool std_is_float(oph_dtype dtype) {
    return dtype == OPH_FLOAT32 || dtype == OPH_FLOAT64 || dtype == OPH_FLOAT16 ||
           dtype == OPH_BFLOAT16;
}

/* Converts between any two of the number types and bool. Integers wrap. A float becomes an integer
 * by dropping its fraction; one out of range gives the nearest limit, and NaN gives zero. */
void std_convert(oph_dtype from_dtype, const void *from, oph_dtype to_dtype, void *to,
                 int64_t count);

/* std_convert, into all the elements of `to`. */
POLL_RESULT oph_code std_convert_polled(oph_call *call, oph_dtype from_dtype, const void *from,
                                        const oph_tensor *to);

/* The first element of a tensor of numbers. */
double std_first_double(const oph_tensor *tensor);
int64_t std_first_int64(const oph_tensor *tensor);

/* The elements of `tensor` as `dtype`: its own, or a copy in scratch memory; or NULL. */
const void *std_elements_as(oph_call *call, const oph_tensor *tensor, oph_dtype dtype);

/* Where to compute an output as `dtype`: in its own memory, or in scratch memory; or NULL.
 * std_commit then makes those elements the output's. */
void *std_draft_as(oph_call *call, const oph_tensor *output, oph_dtype dtype);
POLL_RESULT oph_code std_commit(oph_call *call, oph_dtype dtype, const void *draft,
                                const oph_tensor *output);

/* ---- Kinds of loop ---- */

/* What a loop is written for. A table of loops is indexed by kind, and NULL where it has none. */
typedef enum std_loop_kind {
    STD_FLOAT32,
    STD_FLOAT32_AVX2,
    STD_FLOAT32_AVX512,
    STD_FLOAT64,
    STD_INT64,
    STD_UINT64,
    STD_BOOL,
    STD_STRING,
    STD_LOOP_KINDS
} std_loop_kind;

/* The type in which arithmetic on `dtype` is done: float32, float64, int64 or uint64. Narrowing a
 * result from it gives what arithmetic in `dtype` itself would. A string stays a string. */
static inline oph_dtype std_working_dtype(oph_dtype dtype) {
    switch (dtype) {
    case OPH_FLOAT16:
    case OPH_BFLOAT16: return OPH_FLOAT32;
    case OPH_FLOAT32:
    case OPH_FLOAT64:
    case OPH_UINT64:
    case OPH_STRING: return dtype;
    default: return OPH_INT64;
    }
}

/* The kind for a working type or for bool; for float32, that of the instruction set in use. */
std_loop_kind std_loop_kind_of(oph_dtype dtype);

/* Written with no branch, so that they vectorise. */
#define STD_LARGER_OR_NAN(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define STD_SMALLER_OR_NAN(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))

#if defined(__x86_64__)
#define STD_AVX2 __attribute__((target("avx2")))
#define STD_AVX512 __attribute__((target("avx512f")))
#else
#define STD_AVX2
#define STD_AVX512
#endif

/* Has the compiler vectorise one float32 loop for each instruction set, through
 * DEFINE(name, target, ...), and lists the results in a table. */
#define STD_DEFINE_VECTORISED(DEFINE, name, ...)                                                   \
    DEFINE(name##_plain, , __VA_ARGS__)                                                            \
    DEFINE(name##_avx2, STD_AVX2, __VA_ARGS__)                                                     \
    DEFINE(name##_avx512, STD_AVX512, __VA_ARGS__)
#define STD_VECTORISED(name)                                                                       \
    [STD_FLOAT32] = name##_plain, [STD_FLOAT32_AVX2] = name##_avx2,                                \
    [STD_FLOAT32_AVX512] = name##_avx512

/* Lists one float32 loop for every instruction set. */
#define STD_ANY_FLOAT32(loop)                                                                      \
    [STD_FLOAT32] = (loop), [STD_FLOAT32_AVX2] = (loop), [STD_FLOAT32_AVX512] = (loop)

#endif
