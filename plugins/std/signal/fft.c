/* Stockham's transform, with one pass for each factor of the length. Bluestein's method turns a
 * length with a large prime factor into a convolution whose length is a power of two. */
#include "fft.h"

#include <inttypes.h>
#include <math.h>

#include "basic/elements.h"

enum { LARGEST_FACTOR = 31, ROOT_WORK = 64 };

static fft_number plus(fft_number a, fft_number b) {
    return (fft_number){a.real + b.real, a.imaginary + b.imaginary};
}

static fft_number minus(fft_number a, fft_number b) {
    return (fft_number){a.real - b.real, a.imaginary - b.imaginary};
}

static fft_number times(fft_number a, fft_number b) {
    return (fft_number){a.real * b.real - a.imaginary * b.imaginary,
                        a.real * b.imaginary + a.imaginary * b.real};
}

static fft_number conjugate(fft_number a) {
    return (fft_number){a.real, -a.imaginary};
}

/* exp(-2 pi i part / whole). Quarter turns are exact. */
static fft_number root(int64_t part, int64_t whole) {
    static const fft_number quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    if (4 * part % whole == 0) return quarters[4 * part / whole];
    const double angle = -2 * M_PI * (double)part / (double)whole;
    return (fft_number){cos(angle), sin(angle)};
}

/* The least factor above 1; or 0, if that is above LARGEST_FACTOR. */
static int64_t next_factor(int64_t length) {
    for (int64_t factor = 2; factor <= LARGEST_FACTOR; factor++)
        if (length % factor == 0) return factor;
    return 0;
}

/* ---- Passes. `x` is [factor, rest, done], and `y` is [rest, factor, done]. ---- */

static void pass_of_two(const fft_number *roots, int64_t rest, int64_t done, const fft_number *x,
                        fft_number *restrict y) {
    for (int64_t j = 0; j < rest; j++) {
        for (int64_t i = 0; i < done; i++) {
            const fft_number a = x[j * done + i], b = x[(rest + j) * done + i];
            y[2 * j * done + i] = plus(a, b);
            y[(2 * j + 1) * done + i] = times(minus(a, b), roots[j * done]);
        }
    }
}

static void pass_of_any(const fft_number *roots, int64_t factor, int64_t rest, int64_t done,
                        const fft_number *x, fft_number *restrict y) {
    for (int64_t k = 0; k < factor; k++) {
        fft_number weights[LARGEST_FACTOR];
        for (int64_t r = 1; r < factor; r++) weights[r] = roots[r * k % factor * rest * done];
        for (int64_t j = 0; j < rest; j++) {
            for (int64_t i = 0; i < done; i++) {
                fft_number sum = x[j * done + i];
                for (int64_t r = 1; r < factor; r++)
                    sum = plus(sum, times(x[(r * rest + j) * done + i], weights[r]));
                y[(j * factor + k) * done + i] = times(sum, roots[j * k * done]);
            }
        }
    }
}

static oph_code transform_padded(poller *poll, const fft_plan *plan, fft_number *data) {
    const int64_t bytes = plan->padded * (int64_t)sizeof *data;
    fft_number *x = data, *y = data + plan->padded;
    for (int64_t done = 1, rest = plan->padded; rest > 1;) {
        const int64_t factor = next_factor(rest);
        STD_TRY(poll_after(poll, bytes * factor / 2));
        rest /= factor;
        if (factor == 2)
            pass_of_two(plan->roots, rest, done, x, y);
        else
            pass_of_any(plan->roots, factor, rest, done, x, y);
        done *= factor;
        fft_number *written = y;
        y = x;
        x = written;
    }
    if (x != data) std_move(data, x, bytes);
    return OPH_OK;
}

/* The convolution's inverse transform is a forward one between two conjugations. */
oph_code fft_forward(poller *poll, const fft_plan *plan, fft_number *data) {
    if (!plan->chirp) return transform_padded(poll, plan, data);
    for (int64_t i = 0; i < plan->padded; i++)
        data[i] = i < plan->length ? times(data[i], plan->chirp[i]) : (fft_number){0, 0};
    STD_TRY(transform_padded(poll, plan, data));
    for (int64_t i = 0; i < plan->padded; i++) data[i] = conjugate(times(data[i], plan->filter[i]));
    STD_TRY(transform_padded(poll, plan, data));
    for (int64_t i = 0; i < plan->length; i++) data[i] = times(conjugate(data[i]), plan->chirp[i]);
    return OPH_OK;
}

/* ---- Plans ---- */

static oph_code plan_convolution(poller *poll, fft_plan *plan) {
    fft_number *chirp = std_scratch(poll->call, plan->length + 2 * plan->padded, sizeof *chirp);
    if (!chirp) return OPH_OUT_OF_MEMORY;
    fft_number *filter = chirp + plan->length;
    for (int64_t i = 0; i < plan->padded; i++) filter[i] = (fft_number){0, 0};
    const double scale = 1 / (double)plan->padded;
    for (int64_t i = 0; i < plan->length; i++) {
        STD_TRY(poll_after(poll, ROOT_WORK));
        chirp[i] = root(i * i % (2 * plan->length), 2 * plan->length);
        filter[i] = filter[(plan->padded - i) % plan->padded] =
            (fft_number){scale * chirp[i].real, -scale * chirp[i].imaginary};
    }
    plan->chirp = chirp;
    plan->filter = filter;
    return transform_padded(poll, plan, filter);
}

oph_code fft_plan_create(oph_call *call, int64_t length, fft_plan *out_plan) {
    *out_plan = (fft_plan){.length = length, .padded = length};
    if (length > INT32_MAX) {
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "the transform has length %" PRId64 ", but the limit is %d", length,
                        INT32_MAX);
    }
    int64_t unfactored = length;
    for (int64_t factor; (factor = next_factor(unfactored));) unfactored /= factor;
    if (unfactored > 1)
        for (out_plan->padded = 1; out_plan->padded < 2 * length - 1;) out_plan->padded *= 2;

    fft_number *roots = std_scratch(call, out_plan->padded, sizeof *roots);
    if (!roots) return OPH_OUT_OF_MEMORY;
    poller poll = {.call = call};
    for (int64_t i = 0; i < out_plan->padded; i++) {
        STD_TRY(poll_after(&poll, ROOT_WORK));
        roots[i] = root(i, out_plan->padded);
    }
    out_plan->roots = roots;
    return unfactored > 1 ? plan_convolution(&poll, out_plan) : OPH_OK;
}
