/* Errors. They use malloc, not the host's allocator, so that they can report its failures and
 * outlive the host. */
#define DEFINING_ERRORS
#include "base/error.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names come from files, so a message has a limit. */
enum { MESSAGE_LIMIT = 4096 };

struct oph_error {
    oph_code code;
    const char *message;
    const char *fault;
    void *cause;
    void (*release_cause)(void *cause);
    char storage[];
};

static const oph_error no_memory = {.code = OPH_OUT_OF_MEMORY, .message = "out of memory"};

oph_error *error_no_memory(void) {
    return (oph_error *)&no_memory;
}

/* The formatted text, then `separator` and `rest`. */
static oph_error *compose(oph_code code, const char *format, va_list arguments,
                          const char *separator, const char *rest) {
    char head[MESSAGE_LIMIT];
    if (vsnprintf(head, sizeof head, format, arguments) >= MESSAGE_LIMIT)
        memcpy(head + MESSAGE_LIMIT - sizeof "...", "...", sizeof "...");
    size_t capacity = strlen(head) + strlen(separator) + strlen(rest) + 1;
    oph_error *error = malloc(sizeof *error + capacity);
    if (!error) return error_no_memory();
    *error = (oph_error){.code = code, .message = error->storage};
    (void)snprintf(error->storage, capacity, "%s%s%s", head, separator, rest);
    return error;
}

oph_error *error_new_list(oph_code code, const char *format, va_list arguments) {
    return compose(code, format, arguments, "", "");
}

oph_error *error_new(oph_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    oph_error *error = error_new_list(code, format, arguments);
    va_end(arguments);
    return error;
}

oph_error *error_fault(const char *fault, oph_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    oph_error *error = error_new_list(code, format, arguments);
    va_end(arguments);
    if (error != &no_memory) error->fault = fault;
    return error;
}

oph_error *error_from_errno(int number, const char *format, ...) {
    oph_code code = number == ENOENT   ? OPH_NOT_FOUND
                    : number == ENOMEM ? OPH_OUT_OF_MEMORY
                                       : OPH_IO_ERROR;
    char buffer[128];
    va_list arguments;
    va_start(arguments, format);
    oph_error *error =
        compose(code, format, arguments, ": ", strerror_r(number, buffer, sizeof buffer));
    va_end(arguments);
    return error;
}

oph_error *error_prefix(oph_error *error, const char *format, ...) {
    if (!error) return NULL;
    va_list arguments;
    va_start(arguments, format);
    oph_error *longer = compose(error->code, format, arguments, "", error->message);
    va_end(arguments);
    if (longer == &no_memory) return error;
    longer->fault = error->fault;
    longer->cause = error->cause;
    longer->release_cause = error->release_cause;
    if (error != &no_memory) free(error);
    return longer;
}

void error_set_cause(oph_error *error, void *cause, void (*release)(void *cause)) {
    if (!error || error == &no_memory || error->release_cause) {
        release(cause);
        return;
    }
    error->cause = cause;
    error->release_cause = release;
}

oph_code oph_error_code(const oph_error *error) {
    return error ? error->code : OPH_OK;
}

const char *oph_error_message(const oph_error *error) {
    return error ? error->message : "";
}

const char *oph_error_fault(const oph_error *error) {
    return error ? error->fault : NULL;
}

void *oph_error_cause(const oph_error *error, void (*release)(void *cause)) {
    return error && error->release_cause == release ? error->cause : NULL;
}

void oph_error_release(oph_error *error) {
    if (!error || error == &no_memory) return;
    if (error->release_cause) error->release_cause(error->cause);
    free(error);
}

#define NAME(constant, number, name) [constant] = (name),
static const char *const code_names[] = {OPH_CODES(NAME)};

static bool is_known(oph_code code) {
    return code >= 0 && (size_t)code < sizeof code_names / sizeof *code_names;
}

const char *oph_code_name(oph_code code) {
    return is_known(code) ? code_names[code] : "unknown code";
}

oph_code error_known_code(oph_code code) {
    return code != OPH_OK && is_known(code) ? code : OPH_FAILED;
}
