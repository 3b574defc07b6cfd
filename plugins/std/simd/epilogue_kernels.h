/* Epilogues, over the primitives of a vector level. */

/* NaN stays NaN, and `high` wins where the bounds cross. */
INLINE floats clamp(floats x, float low, float high) {
    return smaller(splat(high), larger(splat(low), x));
}

/* The activations below take about half the steps of the ops' own functions. Their errors are as
 * small beside x, but not beside the vanishing results of a very negative x. */

/* 2^t, for t within 250 of zero. */
INLINE floats two_to_the(floats t) {
    const floats rounder = splat(0x1.8p23f), whole = (t + rounder) - rounder;
    /* 2^f, for |f| up to 1/2 */
    return times_power_of_two(
        POLYNOMIAL(t - whole, 0.0013264746f, 0.00967152f, 0.05550734f, 0.24022242f, 0.693147f, 1),
        whole);
}

/* At the lower limit the sigmoid is 1, so the power need not underflow. */
INLINE floats silu_of(floats x) {
    return x / (two_to_the(clamp(x * (float)-M_LOG2E, -40, 129)) + 1);
}

/* max(x, 0) - |x| P(Z > |x|), as in gelu_of. */
INLINE floats quick_gelu_of(floats x) {
    const floats a = smaller(splat(10), magnitude(x));
    /* log2(P(Z > a)) for a up to 6, weighted by the result; beyond that it only has to fall */
    const floats tail = POLYNOMIAL(a, 2.5032765e-05f, -0.0006991545f, 0.007853778f, -0.053070292f,
                                   -0.45901406f, -1.1511289f, -0.9999995f);
    return multiply_add(-a, two_to_the(tail), larger(splat(0), x));
}

INLINE floats hard_swish_of(floats x) {
    return clamp(multiply_add(x, splat(1.0f / 6), splat(0.5f)), 0, 1) * x;
}

INLINE floats activate(simd_activation activation, floats x) {
    const float alpha = activation.alpha, beta = activation.beta;
    switch (activation.kind) {
    case SIMD_IDENTITY: break;
    case SIMD_CLAMP: return clamp(x, alpha, beta);
    case SIMD_LEAKY_RELU: return if_less(x, splat(0), x * alpha, x);
    case SIMD_SIGMOID: return sigmoid_of(x);
    case SIMD_HARD_SIGMOID: return clamp(x * alpha + beta, 0, 1);
    case SIMD_HARD_SWISH: return hard_swish_of(x);
    case SIMD_SILU: return silu_of(x);
    case SIMD_GELU: return quick_gelu_of(x);
    case SIMD_GELU_TANH: return gelu_tanh_of(x);
    }
    return x;
}

/* Adding minus zero changes nothing, not even a zero's sign. */
INLINE void finish_row(simd_epilogue epilogue, const float *x, int64_t count, float *y) {
    const floats scale = splat(epilogue.scale ? *epilogue.scale : 1);
    const floats shift = splat(epilogue.shift ? *epilogue.shift : -0.0f);
    int64_t j = 0;
    /* One vector's steps wait on each other, so two go together. */
    for (; epilogue.activation.kind > SIMD_CLAMP && j + 2 * LANES <= count; j += 2 * LANES) {
        floats first = multiply_add(load(x + j), scale, shift);
        floats second = multiply_add(load(x + j + LANES), scale, shift);
        if (epilogue.addend) {
            first += load(epilogue.addend + j);
            second += load(epilogue.addend + j + LANES);
        }
        first = activate(epilogue.activation, first);
        second = activate(epilogue.activation, second);
        store(y + j, first);
        store(y + j + LANES, second);
    }
    for (; j < count; j += LANES) {
        floats sum = multiply_add(load_up_to(x + j, count - j, 0), scale, shift);
        if (epilogue.addend) sum += load_up_to(epilogue.addend + j, count - j, 0);
        store_up_to(y + j, count - j, activate(epilogue.activation, sum));
    }
}

/* Runs `statement` with the kind of `activation` as a constant, so that no loop tests it. */
#define KIND_CASE(constant, activation, statement)                                                 \
    case constant:                                                                                 \
        (activation).kind = constant;                                                              \
        statement;                                                                                 \
        break;
#define WITH_CONSTANT_KIND(activation, statement)                                                  \
    switch ((activation).kind) {                                                                   \
        KIND_CASE(SIMD_IDENTITY, activation, statement)                                            \
        KIND_CASE(SIMD_CLAMP, activation, statement)                                               \
        KIND_CASE(SIMD_LEAKY_RELU, activation, statement)                                          \
        KIND_CASE(SIMD_SIGMOID, activation, statement)                                             \
        KIND_CASE(SIMD_HARD_SIGMOID, activation, statement)                                        \
        KIND_CASE(SIMD_HARD_SWISH, activation, statement)                                          \
        KIND_CASE(SIMD_SILU, activation, statement)                                                \
        KIND_CASE(SIMD_GELU, activation, statement)                                                \
        KIND_CASE(SIMD_GELU_TANH, activation, statement)                                           \
    }

INLINE void finish_rows(simd_epilogue epilogue, const float *x, int64_t x_stride, int64_t rows,
                        int64_t columns, float *y, int64_t y_stride) {
    for (int64_t i = 0; i < rows; i++)
        finish_row(simd_epilogue_at(epilogue, i, i * y_stride), x + i * x_stride, columns,
                   y + i * y_stride);
}

KERNEL void finish(const simd_epilogue *epilogue, const float *x, int64_t x_stride, int64_t rows,
                   int64_t columns, float *y, int64_t y_stride) {
    simd_epilogue own = *epilogue;
    WITH_CONSTANT_KIND(own.activation, finish_rows(own, x, x_stride, rows, columns, y, y_stride))
}

/* One vector's steps wait on each other, so two go together. */
INLINE void activate_in_pairs(simd_activation activation, floats *x, int count) {
    for (int i = 0; i + 1 < count; i += 2) {
        const floats first = activate(activation, x[i]), second = activate(activation, x[i + 1]);
        x[i] = first, x[i + 1] = second;
    }
    if (count % 2) x[count - 1] = activate(activation, x[count - 1]);
}

KERNEL __attribute__((noinline)) void activate_vectors(const simd_activation *activation, floats *x,
                                                       int count) {
    simd_activation own = *activation;
    WITH_CONSTANT_KIND(own, activate_in_pairs(own, x, count))
}
