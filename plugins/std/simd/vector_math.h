/* Functions of float32 arrays, and float16 conversion, on the widest vectors that the processor
 * has.
 *
 * Results are within a few units in the last place (but see vector_gelu_tanh), NaN gives NaN, and
 * an infinity gives the function's limit. `y` may be `x`, but overlaps it in no other way. */
#ifndef STD_SIMD_VECTOR_MATH_H
#define STD_SIMD_VECTOR_MATH_H

#include <ophost/tensor.h>

typedef void (*vector_function)(const float *x, float *y, int64_t count);

void vector_exp(const float *x, float *y, int64_t count);
void vector_log(const float *x, float *y, int64_t count);
void vector_tanh(const float *x, float *y, int64_t count);
void vector_sigmoid(const float *x, float *y, int64_t count);
void vector_erf(const float *x, float *y, int64_t count);
void vector_softplus(const float *x, float *y, int64_t count);
void vector_gelu(const float *x, float *y, int64_t count);

/* Gelu's tanh form. Below -1, where the result vanishes, its error is absolute: under 1e-7. */
void vector_gelu_tanh(const float *x, float *y, int64_t count);

/* A 16-bit float is held as its bits. Narrowing rounds to the nearest, ties to even. */
uint16_t half_from_double(double value);     /* rounds once */
uint16_t bfloat16_from_double(double value); /* likewise */
void vector_float_from_half(const uint16_t *x, float *y, int64_t count);
void vector_half_from_float(const float *x, uint16_t *y, int64_t count);

#endif
