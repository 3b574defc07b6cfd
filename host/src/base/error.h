/* Errors: made where the fault is seen, given context on their way up. */
#ifndef OPHOST_BASE_ERROR_H
#define OPHOST_BASE_ERROR_H

#include <uninstalled/host_private.h>

#define COLD __attribute__((cold))
#define MUST_USE __attribute__((warn_unused_result))
#define NON_NULL __attribute__((returns_nonnull))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* These never return NULL: with no memory for the message, they give error_no_memory(). */
COLD MUST_USE NON_NULL OPH_PRINTF(2, 3) oph_error *error_new(oph_code code, const char *format,
                                                             ...);
COLD MUST_USE NON_NULL oph_error *error_new_list(oph_code code, const char *format,
                                                 va_list arguments);
COLD MUST_USE NON_NULL oph_error *error_no_memory(void);
#define error_no_memory_for(bytes)                                                                 \
    error_new(OPH_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes)

/* "<what>: <the system's words for `number`>", with a code to match. */
COLD MUST_USE NON_NULL OPH_PRINTF(2, 3) oph_error *error_from_errno(int number, const char *format,
                                                                    ...);

/* Consumes `error`, and returns it with text put in front. NULL stays NULL. */
COLD MUST_USE OPH_PRINTF(2, 3) oph_error *error_prefix(oph_error *error, const char *format, ...);

/* The code for a callback's failure: OPH_FAILED, unless it gave a failure that this host knows. */
oph_code error_known_code(oph_code code);

/* How an op can break its contract. */
#define FAULT_SILENT "silent failure"
#define FAULT_UNWRITTEN "unwritten output"
#define FAULT_STRING "bad string"
#define FAULT_SHAPE "shape disagrees with inference"
#define FAULT_DEFINITION "bad definition"
#define FAULT_CRASH "crash"
#define FAULT_MISUSE "misuse of the host"

/* As error_new, for an error that blames the op for one of those, unless `fault` is NULL. */
COLD MUST_USE NON_NULL OPH_PRINTF(3, 4) oph_error *error_fault(const char *fault, oph_code code,
                                                               const char *format, ...);
#define error_misuse(...) error_fault(FAULT_MISUSE, OPH_INVALID_ARGUMENT, __VA_ARGS__)

/* Returns `error` with the cause attached; `release` runs at once if it cannot be. */
void error_set_cause(oph_error *error, void *cause, void (*release)(void *cause));

/* Clang's analyzer does not read NON_NULL, and would follow each failure as if it were a success.
 */
#ifdef __clang_analyzer__
#define SURELY(error) (error_or_trap(error))
static inline oph_error *error_or_trap(oph_error *error) {
    if (!error) __builtin_trap();
    return error;
}
#else
#define SURELY(error) (error)
#endif
#ifndef DEFINING_ERRORS
#define error_new(...) SURELY(error_new(__VA_ARGS__))
#define error_fault(...) SURELY(error_fault(__VA_ARGS__))
#define error_no_memory() SURELY(error_no_memory())
#define error_from_errno(...) SURELY(error_from_errno(__VA_ARGS__))
#define error_prefix(error, ...)                                                                   \
    __extension__({                                                                                \
        oph_error *prefixed = (error);                                                             \
        prefixed ? SURELY(error_prefix(prefixed, __VA_ARGS__)) : NULL;                             \
    })
#endif

/* Return from the function on an error, or on an allocation that failed. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        oph_error *try_error = (expression);                                                       \
        if (UNLIKELY(try_error)) return try_error;                                                 \
    } while (0)
#define NEED(allocation)                                                                           \
    do {                                                                                           \
        if (UNLIKELY(!(allocation))) return error_no_memory();                                     \
    } while (0)

/* Refuses a NULL argument of a public function. */
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (UNLIKELY(!(argument)))                                                                 \
            return error_new(OPH_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument);         \
    } while (0)

#endif
