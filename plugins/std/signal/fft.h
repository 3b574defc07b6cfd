/* The fast Fourier transform of any length, in float64. */
#ifndef STD_SIGNAL_FFT_H
#define STD_SIGNAL_FFT_H

#include "common.h"

typedef struct fft_number {
    double real, imaginary;
} fft_number;

/* Its tables are in scratch memory, and any number of threads may use them. */
typedef struct fft_plan {
    int64_t length;
    int64_t padded; /* the length that is factored; longer if `length` has a large prime factor */
    const fft_number *roots;
    const fft_number *chirp, *filter; /* if it is longer */
} fft_plan;

/* `length` is at least 1. */
oph_code fft_plan_create(oph_call *call, int64_t length, fft_plan *out_plan);

/* Transforms the first `length` numbers of `data` in place. It has room for twice `padded`. */
POLL_RESULT oph_code fft_forward(poller *poll, const fft_plan *plan, fft_number *data);

#endif
