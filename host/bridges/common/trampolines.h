/* Numbered functions, for a framework that gives a callback no user data. */
#ifndef OPHOST_BRIDGE_TRAMPOLINES_H
#define OPHOST_BRIDGE_TRAMPOLINES_H

enum { TRAMPOLINE_COUNT = 1024 };

/* EACH_TRAMPOLINE(X) gives X each number, in octal. */
/* clang-format off */
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n) \
    TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3) \
    TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X, n) \
    TIMES_64(X, n##0) TIMES_64(X, n##1) TIMES_64(X, n##2) TIMES_64(X, n##3) \
    TIMES_64(X, n##4) TIMES_64(X, n##5) TIMES_64(X, n##6) TIMES_64(X, n##7)
#define EACH_TRAMPOLINE(X) TIMES_512(X, 00) TIMES_512(X, 01)
/* clang-format on */

#endif
