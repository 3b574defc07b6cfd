/* Saving and restoring a thread's floating-point state around code that may change it. On x86-64
 * the registers are read directly, which spares every process the loading of libm. */
#ifndef OPHOST_BASE_FLOAT_MODE_H
#define OPHOST_BASE_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A mode is what changes results: rounding, precision, traps and the flushing of subnormal numbers.
 * An environment also has the flags of past exceptions, and takes far longer to read. */
#if defined(__x86_64__)

struct float_mode {
    uint32_t sse;
    uint16_t x87;
};

enum { MXCSR_FLAGS = 0x3f };

static inline struct float_mode float_mode_get(void) {
    struct float_mode mode;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(mode.sse), "=m"(mode.x87) : : "memory");
    return mode;
}

/* Says whether the thread's mode was another. */
static inline bool float_mode_set(struct float_mode mode) {
    struct float_mode now = float_mode_get();
    if (!((now.sse ^ mode.sse) & ~MXCSR_FLAGS) && now.x87 == mode.x87) return false;
    /* A flag of the x87 unit would trap as soon as its exception is unmasked. */
    __asm__ volatile("fnclex; ldmxcsr %0; fldcw %1" : : "m"(mode.sse), "m"(mode.x87) : "memory");
    return true;
}

static inline void float_environment_set(const fenv_t *environment) {
    __asm__ volatile("fnclex; fldenv %0; ldmxcsr %1"
                     :
                     : "m"(*environment), "m"(environment->__mxcsr)
                     : "memory");
}

/* Storing the x87 environment masks its traps, so it is loaded again. */
static inline fenv_t float_environment_get(void) {
    fenv_t environment;
    __asm__ volatile("fnstenv %0; fldenv %0; stmxcsr %1"
                     : "=m"(environment), "=m"(environment.__mxcsr)
                     :
                     : "memory");
    return environment;
}

#else

struct float_mode {
    femode_t bits;
};

static inline struct float_mode float_mode_get(void) {
    struct float_mode mode = {0};
    fegetmode(&mode.bits);
    return mode;
}

static inline bool float_mode_set(struct float_mode mode) {
    struct float_mode now = float_mode_get();
    if (memcmp(&now, &mode, sizeof mode) == 0) return false;
    fesetmode(&mode.bits);
    return true;
}

static inline void float_environment_set(const fenv_t *environment) {
    fesetenv(environment);
}

static inline fenv_t float_environment_get(void) {
    fenv_t environment;
    fegetenv(&environment);
    return environment;
}

#endif
#endif
