/* The controls of a thread's floating-point environment, which a plugin must leave as they were. */
#ifndef OPHOST_CHECK_FLOAT_MODE_H
#define OPHOST_CHECK_FLOAT_MODE_H

#include <fenv.h>

struct float_mode {
    femode_t whole;
    unsigned rounding, traps, flushing;
};

struct float_mode float_mode_read(void);

/* Goes back to `before`, and says in words what had changed; NULL if nothing had. */
const char *float_mode_restore(const struct float_mode *before);

#endif
