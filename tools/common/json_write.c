/* Writes tensors and text as JSON. */
#include "common/json_write.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "common/elements.h"

/* A summary shows a tensor of up to SUMMARY_LIMIT elements whole. */
enum { SUMMARY_LIMIT = 1000, SUMMARY_EDGE = 3 };

/* ---- Text ---- */

static void write_string(FILE *stream, oph_string string) {
    const uint8_t *bytes = (const uint8_t *)string.data;
    int64_t written = 0;
    (void)fputc('"', stream);
    for (int64_t at = 0; at < string.length;) {
        int length = utf8_decode(string.data + at, string.length - at, &(uint32_t){0});
        if (length && bytes[at] >= ' ' && bytes[at] != '"' && bytes[at] != '\\') {
            at += length;
            continue;
        }
        (void)fwrite(bytes + written, 1, (size_t)(at - written), stream);
        if (length == 0)
            (void)fputs("\\ufffd", stream);
        else
            (void)fprintf(stream, bytes[at] < ' ' ? "\\u%04x" : "\\%c", bytes[at]);
        written = ++at;
    }
    if (written < string.length)
        (void)fwrite(bytes + written, 1, (size_t)(string.length - written), stream);
    (void)fputc('"', stream);
}

void write_json_text(FILE *stream, const char *text) {
    write_string(stream, (oph_string){text, (int64_t)strlen(text)});
}

/* ---- Elements ---- */

/* Writes `digits` with a point before the last `decimals` of them, if that is not zero. */
static void write_decimal(FILE *stream, bool is_negative, uint64_t digits, int decimals) {
    char text[24];
    char *start = text + sizeof text;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (decimals && place == decimals) *--start = '.';
        *--start = (char)('0' + digits % 10);
    }
    if (is_negative) *--start = '-';
    (void)fwrite(start, 1, (size_t)(text + sizeof text - start), stream);
}

/* What write_float gives for a float32 that needs no exponent, many times sooner. It has at most
 * 12 decimals, and a double holds the product of a float32 and 10^12 exactly. */
static void write_plain_float32(FILE *stream, double number) {
    double magnitude = fabs(number);
    double scale = 10;
    int decimals = 1;
    for (; (float)(rint(magnitude * scale) / scale) != magnitude && decimals < 12; scale *= 10)
        decimals++;
    write_decimal(stream, signbit(number), (uint64_t)rint(magnitude * scale), decimals);
}

static void write_integer(FILE *stream, uint64_t bits, bool is_signed) {
    bool is_negative = is_signed && bits >> 63;
    write_decimal(stream, is_negative, is_negative ? -bits : bits, 0);
}

static void write_float(FILE *stream, oph_dtype dtype, double number) {
    if (!isfinite(number)) {
        write_json_text(stream, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
        return;
    }
    if (dtype == OPH_FLOAT32 && (number == 0 || (fabs(number) >= 1e-4 && fabs(number) < 1e6))) {
        write_plain_float32(stream, number);
        return;
    }
    /* %g drops trailing zeros, so the search can start at the digits that the type always keeps. */
    int digits = (int)(dtype_traits(dtype).fraction_bits * log10(2));
    char text[32];
    do (void)snprintf(text, sizeof text, "%.*g", digits++, number);
    while (round_to_dtype(dtype, strtod(text, NULL)) != number && digits <= DBL_DECIMAL_DIG);
    (void)fprintf(stream, strpbrk(text, ".e") ? "%s" : "%s.0", text);
}

static void write_handle(FILE *stream, const oph_tensor *tensor, bool quoted) {
    char text[1024];
    oph_tensor_format(tensor, text, sizeof text);
    if (quoted)
        write_json_text(stream, text);
    else
        (void)fputs(text, stream);
}

void write_json_element(FILE *stream, const oph_tensor *tensor, int64_t index) {
    if (tensor->dtype == OPH_STRING)
        write_string(stream, oph_strings(tensor)[index]);
    else if (tensor->dtype == OPH_HANDLE)
        write_handle(stream, tensor, true);
    else if (tensor->dtype == OPH_BOOL)
        (void)fputs(oph_u8(tensor)[index] ? "true" : "false", stream);
    else if (dtype_is_float(tensor->dtype))
        write_float(stream, tensor->dtype, element_float(tensor, index));
    else
        write_integer(stream, element_integer(tensor, index), dtype_is_signed(tensor->dtype));
}

/* ---- Tensors ---- */

/* `index` counts through the axes before `axis`. */
static void write_axis(FILE *stream, const oph_tensor *tensor, int32_t axis, int64_t index,
                       bool shorten) {
    if (axis == tensor->rank) {
        write_json_element(stream, tensor, index);
        return;
    }
    int64_t length = tensor->shape[axis];
    (void)fputc('[', stream);
    for (int64_t i = 0; i < length && !ferror(stream); i++) {
        if (i > 0) (void)fputs(", ", stream);
        if (shorten && i == SUMMARY_EDGE && length > 2 * SUMMARY_EDGE) {
            (void)fputs("..., ", stream);
            i = length - SUMMARY_EDGE;
        }
        write_axis(stream, tensor, axis + 1, index * length + i, shorten);
    }
    (void)fputc(']', stream);
}

/* An empty tensor is written as [], since a shape such as [10^12, 0] has no bound on its text. */
static void write_elements(FILE *stream, const oph_tensor *tensor, bool shorten) {
    /* A kernel may have left another rounding mode, under which the digits would be wrong. */
    if (dtype_is_float(tensor->dtype)) (void)fesetenv(FE_DFL_ENV);
    if (oph_count(tensor) == 0)
        (void)fputs("[]", stream);
    else
        write_axis(stream, tensor, 0, 0, shorten);
}

void write_json_tensor(FILE *stream, const oph_tensor *tensor) {
    write_elements(stream, tensor, false);
}

void write_tensor_summary(FILE *stream, const oph_tensor *tensor) {
    if (tensor->dtype == OPH_HANDLE)
        write_handle(stream, tensor, false);
    else
        write_elements(stream, tensor, oph_count(tensor) > SUMMARY_LIMIT);
}

void write_json_shape(FILE *stream, const oph_tensor *tensor) {
    int64_t rank = tensor->rank;
    oph_tensor shape = {
        .data = (void *)tensor->shape, .rank = 1, .dtype = OPH_INT64, .shape = &rank};
    write_json_tensor(stream, &shape);
}
