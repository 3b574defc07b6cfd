/* Reads the floating-point controls. <fenv.h> has no word for flushing, and on x86 it reads only
 * the x87 unit, so the vector unit's register is read too. */
#include "float_mode.h"

#include <stddef.h>

struct float_mode float_mode_read(void) {
    struct float_mode mode = {.rounding = (unsigned)fegetround(), .traps = (unsigned)fegetexcept()};
    fegetmode(&mode.whole);
#if defined(__x86_64__)
    mode.rounding |= mode.whole.__mxcsr & 0x6000;
    mode.traps |= mode.whole.__mxcsr & 0x1f80;
    mode.flushing = mode.whole.__mxcsr & 0x8040;
#elif defined(__aarch64__)
    mode.flushing = mode.whole & 0x1080000;
#endif
    return mode;
}

const char *float_mode_restore(const struct float_mode *before) {
    const struct float_mode now = float_mode_read();
    const char *change = now.rounding != before->rounding   ? "the rounding mode was not restored"
                         : now.traps != before->traps       ? "traps were left enabled"
                         : now.flushing != before->flushing ? "flush-to-zero was not restored"
                                                            : NULL;
    if (change) fesetmode(&before->whole);
    return change;
}
