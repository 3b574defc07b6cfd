/* Epilogues, over the primitives of a vector level. */

/* NaN stays NaN, and `high` wins where the bounds cross. */
INLINE floats clamp(floats x, float low, float high) {
    return smaller(splat(high), larger(splat(low), x));
}

/* Above 30 the sigmoid is 1, and the exponential need not underflow. */
INLINE floats silu_of(floats x) {
    const exp_parts parts = split_exp(clamp(-x, -30, 89));
    return x / (times_power_of_two(parts.fraction + 1, parts.exponent) + 1);
}

INLINE floats activate(simd_activation activation, floats x) {
    const float alpha = activation.alpha, beta = activation.beta;
    switch (activation.kind) {
    case SIMD_IDENTITY: break;
    case SIMD_CLAMP: return clamp(x, alpha, beta);
    case SIMD_LEAKY_RELU: return if_less(x, splat(0), x * alpha, x);
    case SIMD_SIGMOID: return sigmoid_of(x);
    case SIMD_HARD_SIGMOID: return clamp(x * alpha + beta, 0, 1);
    case SIMD_HARD_SWISH: return clamp(x * (1.0f / 6) + 0.5f, 0, 1) * x;
    case SIMD_SILU: return silu_of(x);
    case SIMD_GELU: return gelu_of(x);
    case SIMD_GELU_TANH: return gelu_tanh_of(x);
    }
    return x;
}

/* Adding minus zero changes nothing, not even a zero's sign. */
INLINE void finish_row(simd_epilogue epilogue, const float *x, int64_t count, float *y) {
    const floats scale = splat(epilogue.scale ? *epilogue.scale : 1);
    const floats shift = splat(epilogue.shift ? *epilogue.shift : -0.0f);
    for (int64_t j = 0; j < count; j += LANES) {
        floats sum = multiply_add(load_up_to(x + j, count - j, 0), scale, shift);
        if (epilogue.addend) sum += load_up_to(epilogue.addend + j, count - j, 0);
        store_up_to(y + j, count - j, activate(epilogue.activation, sum));
    }
}

#define FINISH_CASE(constant_kind)                                                                 \
    case constant_kind:                                                                            \
        own.activation.kind = constant_kind;                                                       \
        for (int64_t i = 0; i < rows; i++) {                                                       \
            finish_row(simd_epilogue_at(own, i, i *y_stride), x + i * x_stride, columns,           \
                       y + i * y_stride);                                                          \
        }                                                                                          \
        break;

KERNEL void finish(const simd_epilogue *epilogue, const float *x, int64_t x_stride, int64_t rows,
                   int64_t columns, float *y, int64_t y_stride) {
    simd_epilogue own = *epilogue;
    switch (own.activation.kind) {
        FINISH_CASE(SIMD_IDENTITY)
        FINISH_CASE(SIMD_CLAMP)
        FINISH_CASE(SIMD_LEAKY_RELU)
        FINISH_CASE(SIMD_SIGMOID)
        FINISH_CASE(SIMD_HARD_SIGMOID)
        FINISH_CASE(SIMD_HARD_SWISH)
        FINISH_CASE(SIMD_SILU)
        FINISH_CASE(SIMD_GELU)
        FINISH_CASE(SIMD_GELU_TANH)
    }
}
