/* Prints nested JSON. */
#include "common/json_print.h"

#include <inttypes.h>
#include <math.h>

#include "common/json_write.h"

static void start_value(json_printer *out, const char *name) {
    if (out->depth)
        (void)fprintf(out->stream, "%s\n%*s", out->has_items ? "," : "", 2 * out->depth, "");
    out->has_items = true;
    if (!name) return;
    write_json_text(out->stream, name);
    (void)fputs(": ", out->stream);
}

void json_print_open(json_printer *out, const char *name, char bracket) {
    start_value(out, name);
    (void)fputc(bracket, out->stream);
    out->depth++;
    out->has_items = false;
}

void json_print_close(json_printer *out, char bracket) {
    out->depth--;
    if (out->has_items) (void)fprintf(out->stream, "\n%*s", 2 * out->depth, "");
    (void)fprintf(out->stream, "%c%s", bracket, out->depth ? "" : "\n");
    out->has_items = true;
}

void json_print_text(json_printer *out, const char *name, const char *text) {
    start_value(out, name);
    if (text)
        write_json_text(out->stream, text);
    else
        (void)fputs("null", out->stream);
}

void json_print_integer(json_printer *out, const char *name, int64_t integer) {
    start_value(out, name);
    (void)fprintf(out->stream, "%" PRId64, integer);
}

void json_print_number(json_printer *out, const char *name, double number) {
    start_value(out, name);
    (void)fprintf(out->stream, isfinite(number) ? "%g" : "null", number);
}

void json_print_bool(json_printer *out, const char *name, bool value) {
    start_value(out, name);
    (void)fputs(value ? "true" : "false", out->stream);
}
