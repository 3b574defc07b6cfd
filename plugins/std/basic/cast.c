/* Cast, CastLike and BitCast, with conversion between numbers and text. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* Indexed by ONNX's TensorProto.DataType. Those that ophost lacks have only a name. */
static const struct {
    oph_dtype dtype;
    const char *name;
} onnx_types[] = {
    [1] = {.dtype = OPH_FLOAT32},    [2] = {.dtype = OPH_UINT8},
    [3] = {.dtype = OPH_INT8},       [4] = {.dtype = OPH_UINT16},
    [5] = {.dtype = OPH_INT16},      [6] = {.dtype = OPH_INT32},
    [7] = {.dtype = OPH_INT64},      [8] = {.dtype = OPH_STRING},
    [9] = {.dtype = OPH_BOOL},       [10] = {.dtype = OPH_FLOAT16},
    [11] = {.dtype = OPH_FLOAT64},   [12] = {.dtype = OPH_UINT32},
    [13] = {.dtype = OPH_UINT64},    [14] = {.name = "complex64"},
    [15] = {.name = "complex128"},   [16] = {.dtype = OPH_BFLOAT16},
    [17] = {.name = "float8e4m3fn"}, [18] = {.name = "float8e4m3fnuz"},
    [19] = {.name = "float8e5m2"},   [20] = {.name = "float8e5m2fnuz"},
    [21] = {.name = "uint4"},        [22] = {.name = "int4"},
    [23] = {.name = "float4e2m1"},   [24] = {.name = "float8e8m0"},
    [25] = {.name = "uint2"},        [26] = {.name = "int2"},
    [27] = {.name = "float6e2m3"},   [28] = {.name = "float6e3m2"},
};

oph_code std_cast_like_infer(oph_call *call) {
    static const char *const roundings[] = {"up", "down", "nearest", NULL};
    const oph_attribute *rounding = oph_find_attribute(call, "round_mode");
    int32_t unused;
    if (rounding)
        STD_TRY(std_choose(call, rounding->name, rounding->strings[0].data, roundings, &unused));
    return std_forward_symbols(call);
}

oph_code std_read_onnx_type(oph_call *call, const oph_attribute *attribute, oph_dtype *out_dtype) {
    const int64_t number = attribute->ints[0];
    if (number < 1 || number >= (int64_t)(sizeof onnx_types / sizeof onnx_types[0])) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" is %" PRId64 ", which is not the number of an ONNX type",
                        attribute->name, number);
    }
    if (onnx_types[number].name) {
        return oph_fail(
            call, OPH_UNSUPPORTED,
            "\"%s\" is the type %s, which is not supported; ONNX Runtime may run this model, and "
            "gets your plugins through the ONNX Runtime bridge (docs/bridges.md)",
            attribute->name, onnx_types[number].name);
    }
    *out_dtype = onnx_types[number].dtype;
    return OPH_OK;
}

oph_code std_set_output_onnx_type(oph_call *call, int64_t output, const oph_attribute *attribute) {
    oph_dtype dtype = OPH_DTYPE_UNKNOWN;
    STD_TRY(std_read_onnx_type(call, attribute, &dtype));
    return oph_set_output_dtype(call, output, dtype);
}

oph_code std_cast_infer(oph_call *call) {
    STD_TRY(std_set_output_onnx_type(call, 0, call->attributes[0]));
    return std_cast_like_infer(call);
}

oph_code std_like_infer(oph_call *call) {
    const oph_attribute *stated = oph_find_attribute(call, "dtype");
    if (stated) return std_set_output_onnx_type(call, 0, stated);
    const oph_dtype dtype = oph_input_type(call, 0)->dtype;
    return dtype == OPH_DTYPE_UNKNOWN ? OPH_OK : oph_set_output_dtype(call, 0, dtype);
}

oph_code std_bit_cast_infer(oph_call *call) {
    STD_TRY(std_set_output_onnx_type(call, 0, call->attributes[0]));
    const oph_dtype from = oph_input_type(call, 0)->dtype, to = oph_output_type(call, 0)->dtype;
    if (from == OPH_DTYPE_UNKNOWN || oph_dtype_size(from) == oph_dtype_size(to)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"to\" is %s, which is not as wide as %s",
                    oph_dtype_text(call, to), oph_dtype_text(call, from));
}

/* A bool must be 0 or 1, so any other byte becomes true. */
oph_code std_bit_cast(oph_call *call) {
    const oph_tensor *output = oph_output(call, 0);
    return std_convert_polled(call, output->dtype == OPH_BOOL ? OPH_UINT8 : output->dtype,
                              oph_input(call, 0)->data, output);
}

/* The work of writing or reading one number. */
enum { NUMBER_WORK = 1024 };

/* ---- Numbers to text ---- */

/* Enough for any 64-bit integer, and for 17 digits with a sign, a point and an exponent. */
enum { NUMBER_BYTES = 32 };

/* Writes the fewest digits that read back as the same number, and a whole number in full. */
static int format_float(char *text, double value, oph_dtype dtype) {
    if (isnan(value)) return snprintf(text, NUMBER_BYTES, "NaN");
    if (isinf(value)) return snprintf(text, NUMBER_BYTES, value < 0 ? "-INF" : "INF");
    if (value == trunc(value) && fabs(value) < 1e8) {
        return snprintf(text, NUMBER_BYTES, "%.0f", value);
    }
    int length = 0;
    for (int digits = dtype == OPH_FLOAT64 ? 15 : 6; digits <= 17; digits++) {
        length = snprintf(text, NUMBER_BYTES, "%.*g", digits, value);
        if (value == (dtype == OPH_FLOAT64 ? strtod(text, NULL) : strtof(text, NULL))) break;
    }
    return length;
}

static int format_number(char *text, const oph_tensor *element) {
    if (std_is_float(element->dtype)) {
        return format_float(text, std_first_double(element), element->dtype);
    }
    if (element->dtype == OPH_UINT64) {
        return snprintf(text, NUMBER_BYTES, "%" PRIu64, (uint64_t)std_first_int64(element));
    }
    return snprintf(text, NUMBER_BYTES, "%" PRId64, std_first_int64(element));
}

static oph_code format_all(oph_call *call, const oph_tensor *input, const oph_tensor *output) {
    int64_t count = oph_count(input);
    char *text = std_scratch(call, count, NUMBER_BYTES);
    if (!text) return OPH_OUT_OF_MEMORY;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++, text += NUMBER_BYTES) {
        STD_TRY(poll_after(&poll, NUMBER_WORK));
        oph_tensor element = {.data = std_at(input->data, i, oph_dtype_size(input->dtype)),
                              .dtype = input->dtype};
        oph_strings(output)[i] = (oph_string){text, format_number(text, &element)};
    }
    return OPH_OK;
}

/* ---- Text to numbers ---- */

/* `text` has `length` bytes and then a zero. Integers are read as such, to keep all 64 bits. */
static bool parse_number(const char *text, int64_t length, oph_dtype dtype, void *result) {
    while (length > 0 && isspace((unsigned char)text[length - 1])) length--;
    if (length == 0) return false;
    char *end;
    if (!std_is_float(dtype)) {
        errno = 0;
        int64_t whole =
            dtype == OPH_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
        if (end == text + length && errno == 0) {
            std_convert(OPH_INT64, &whole, dtype, result, 1);
            return true;
        }
    }
    double value = dtype == OPH_FLOAT32 ? strtof(text, &end) : strtod(text, &end);
    std_convert(OPH_FLOAT64, &value, dtype, result, 1);
    return end == text + length;
}

static oph_code parse_all(oph_call *call, const oph_tensor *input, const oph_tensor *output) {
    const oph_string *strings = oph_strings(input);
    const int64_t count = oph_count(input);
    char *text = std_scratch(call, std_longest_string(input) + 1, 1);
    if (!text) return OPH_OUT_OF_MEMORY;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        STD_TRY(poll_after(&poll, NUMBER_WORK + strings[i].length));
        std_move(text, strings[i].data, strings[i].length);
        text[strings[i].length] = '\0';
        void *result = std_at(output->data, i, oph_dtype_size(output->dtype));
        if (!parse_number(text, strings[i].length, output->dtype, result)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "element %" PRId64 " of \"input\" is \"%.40s\", which is not a number",
                            i, text);
        }
    }
    return OPH_OK;
}

/* The embedder's locale may write a comma for the decimal point. */
static oph_code cast_text(oph_call *call, const oph_tensor *input, const oph_tensor *output) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return oph_fail(call, OPH_OUT_OF_MEMORY, "cannot make the C locale");
    locale_t previous = uselocale(plain);
    oph_code code = (input->dtype == OPH_STRING ? parse_all : format_all)(call, input, output);
    uselocale(previous);
    freelocale(plain);
    return code;
}

oph_code std_cast(oph_call *call) {
    const oph_tensor *input = oph_input(call, 0), *output = oph_output(call, 0);
    if ((input->dtype == OPH_STRING) != (output->dtype == OPH_STRING)) {
        return cast_text(call, input, output);
    }
    return std_convert_polled(call, input->dtype, input->data, output);
}
