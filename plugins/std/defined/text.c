/* Builds definitions in scratch memory. */
#include "text.h"

#include <assert.h>
#include <stdio.h>

enum { CAPACITY = 8192 };

void def_add(def_text *text, const char *format, ...) {
    if (!text->data && text->code == OPH_OK) text->data = oph_scratch(text->call, CAPACITY);
    if (!text->data) {
        text->code = OPH_OUT_OF_MEMORY;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    text->length +=
        vsnprintf(text->data + text->length, (size_t)(CAPACITY - text->length), format, arguments);
    va_end(arguments);
    assert(text->length < CAPACITY);
}

oph_code def_finish(const def_text *text, const char **out_definition) {
    *out_definition = text->data;
    return text->code;
}

static bool is_wide(const def_text *text, int64_t input) {
    const oph_dtype dtype = oph_input_type(text->call, input)->dtype;
    return dtype == OPH_FLOAT32 || dtype == OPH_FLOAT64;
}

void def_widen(def_text *text, const char *name, int64_t input, const char *argument) {
    def_add(text, "%s = %s(%s) ", name, is_wide(text, input) ? "Identity" : "Cast<to = 1>",
            argument);
}

void def_narrow(def_text *text, const char *name, const char *wide, int64_t input,
                const char *argument) {
    if (is_wide(text, input))
        def_add(text, "%s = Identity(%s) ", name, wide);
    else
        def_add(text, "%s = CastLike(%s, %s) ", name, wide, argument);
}
