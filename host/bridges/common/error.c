/* The errors of the bridges. */
#include <stdio.h>
#include <stdlib.h>

#define DEFINING_BRIDGE_ERRORS
#include "bridge.h"

static bridge_error no_memory = {OPH_OUT_OF_MEMORY, "out of memory"};

bridge_error *oph_bridge_no_memory(void) {
    return &no_memory;
}

bridge_error *oph_bridge_error(oph_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = NULL;
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0) return &no_memory;
    bridge_error *error = malloc(sizeof *error);
    if (!error) {
        free(message);
        return &no_memory;
    }
    *error = (bridge_error){code, message};
    return error;
}

bridge_error *oph_bridge_host_error(oph_error *error) {
    if (!error) return NULL;
    bridge_error *copy = oph_bridge_error(oph_error_code(error), "%s", oph_error_message(error));
    oph_error_release(error);
    return copy;
}

void oph_bridge_error_release(bridge_error *error) {
    if (!error || error == &no_memory) return;
    free((char *)error->message);
    free(error);
}
