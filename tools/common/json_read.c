/* Makes tensors from JSON. */
#include "common/json_read.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/elements.h"

/* Up to here, a double that looks whole is the number that was written. */
#define EXACT_WHOLE_LIMIT 0x1p53

/* ---- Numbers ---- */

/* A long double holds every int64, uint64 and double exactly. */
typedef struct number {
    long double value;
    bool may_round;
} number;

/* Whether `word` is a number that Jansson cannot hold. */
static bool parse_wide_number(const char *word, number *out_number) {
    const char *digits = word + (*word == '-');
    bool whole = *digits && digits[strspn(digits, "0123456789")] == '\0';
    char *end = NULL;
    errno = 0;
    long double value = strtold(word, &end);
    if (end == word || *end) return false;
    /* What is beyond even a long double must not pass for zero or infinity. */
    if (errno) value = isinf(value) ? LDBL_MAX : LDBL_MIN;
    *out_number = (number){value, !whole || fabsl(value) > UINT64_MAX};
    if (whole) return value > INT64_MAX || value < INT64_MIN;
    return !isfinite((double)value) || (value != 0 && (double)value == 0);
}

static bool read_number(const json_t *json, number *out_number) {
    if (json_is_string(json)) return parse_wide_number(json_string_value(json), out_number);
    if (json_is_integer(json)) *out_number = (number){json_integer_value(json), false};
    if (json_is_real(json)) *out_number = (number){json_real_value(json), true};
    return json_is_number(json);
}

static bool store_float(const oph_tensor *tensor, int64_t index, number given, problem *why) {
    const char *name = oph_dtype_name(tensor->dtype);
    double rounded = round_to_dtype(tensor->dtype, (double)given.value);
    if (isinf(rounded) && !isinf(given.value))
        return problem_set(why, "%.15Lg is too large for %s", given.value, name);
    if (rounded == 0 && given.value != 0)
        return problem_set(why, "%.15Lg is too small for %s", given.value, name);
    if (!given.may_round && isfinite(rounded) && rounded != given.value)
        return problem_set(why, "%s cannot hold %.0Lf exactly; write %.0Lf.0 to round it", name,
                           given.value, given.value);
    element_set_float(tensor, index, rounded);
    return true;
}

static bool store_integer(const oph_tensor *tensor, int64_t index, number given, problem *why) {
    const char *name = oph_dtype_name(tensor->dtype);
    bool is_signed = dtype_is_signed(tensor->dtype);
    int bits = tensor->dtype == OPH_BOOL ? 1 : 8 * (int)oph_dtype_size(tensor->dtype) - is_signed;
    long double highest = ldexpl(1, bits) - 1;
    long double lowest = is_signed ? -highest - 1 : 0;
    if (given.value != floorl(given.value))
        return problem_set(why, "%.15Lg is not a whole number, as %s needs", given.value, name);
    if (given.value < lowest || given.value > highest)
        return problem_set(why, "%.20Lg is outside the range of %s, %.0Lf to %.0Lf", given.value,
                           name, lowest, highest);
    if (given.may_round && fabsl(given.value) >= EXACT_WHOLE_LIMIT)
        return problem_set(why, "%.17Lg may have been rounded; write it in digits alone",
                           given.value);
    element_set_integer(tensor, index,
                        is_signed ? (uint64_t)(int64_t)given.value : (uint64_t)given.value);
    return true;
}

/* ---- Elements and lists ---- */

static const char *kind_in_words(const json_t *json) {
    static const char *const words[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null"};
    return words[json_typeof(json)];
}

/* Strings are left pointing into `json`. */
static bool store_element(const oph_tensor *tensor, int64_t index, const json_t *json,
                          problem *why) {
    number given;
    if (tensor->dtype == OPH_STRING && json_is_string(json)) {
        oph_strings(tensor)[index] =
            (oph_string){json_string_value(json), (int64_t)json_string_length(json)};
        return true;
    }
    if (tensor->dtype == OPH_BOOL && json_is_boolean(json)) {
        element_set_integer(tensor, index, json_is_true(json));
        return true;
    }
    if (tensor->dtype == OPH_STRING || !read_number(json, &given))
        return problem_set(why, "expected %s, but got %s", oph_dtype_name(tensor->dtype),
                           kind_in_words(json));
    return dtype_is_float(tensor->dtype) ? store_float(tensor, index, given, why)
                                         : store_integer(tensor, index, given, why);
}

/* Puts "[2]" before the path of the item that failed. */
static bool locate(problem *why, size_t position) {
    return problem_prefix(why, "[%zu]%s", position, why->text[0] == '[' ? "" : ": ");
}

/* Walks `json` as axis `axis` of `tensor`. With no `next` it only checks the lengths of the lists,
 * which bounds the shape by the size of the text before anything is allocated. */
static bool walk(const oph_tensor *tensor, int32_t axis, const json_t *json, int64_t *next,
                 problem *why) {
    if (axis == tensor->rank) return !next || store_element(tensor, (*next)++, json, why);
    if (!json_is_array(json))
        return problem_set(why, "expected a list, but got %s", kind_in_words(json));
    size_t length = json_array_size(json);
    if ((int64_t)length != tensor->shape[axis])
        return problem_set(why, "this list has length %zu, but the first has length %" PRId64,
                           length, tensor->shape[axis]);
    for (size_t i = 0; i < length; i++)
        if (!walk(tensor, axis + 1, json_array_get(json, i), next, why)) return locate(why, i);
    return true;
}

/* The rank, from the first item at each level, or -1 if it is too great. */
static int32_t find_shape(const json_t *json, const oph_type *type, int64_t *shape) {
    int32_t rank = 0;
    for (; json_is_array(json); json = json_array_get(json, 0)) {
        if (rank == OPH_MAX_RANK) return -1;
        shape[rank++] = (int64_t)json_array_size(json);
    }
    bool empty = rank > 0 && shape[rank - 1] == 0;
    for (; empty && type && rank < type->rank; rank++)
        shape[rank] = type->dims[rank] < 0 ? 0 : type->dims[rank];
    return rank;
}

static oph_dtype guess_dtype(const json_t *json) {
    if (json_is_boolean(json)) return OPH_BOOL;
    if (json_is_string(json)) return OPH_STRING;
    if (json_is_integer(json)) return OPH_INT64;
    oph_dtype dtype = OPH_FLOAT32;
    for (size_t i = 0; i < json_array_size(json) && (i == 0 || dtype == OPH_INT64); i++)
        dtype = guess_dtype(json_array_get(json, i));
    return dtype;
}

static bool make_value(oph_host *host, const json_t *literal, oph_tensor *view,
                       oph_value **out_value, problem *why) {
    view->data = malloc((size_t)oph_bytes(view) + 1);
    if (!view->data) return problem_set(why, "out of memory");
    int64_t next = 0;
    bool made = walk(view, 0, literal, &next, why) &&
                succeeded(oph_value_copy(host, view, NULL, out_value), why);
    free(view->data);
    return made;
}

bool tensor_from_json(oph_host *host, const json_t *literal, const oph_type *type,
                      oph_value **out_value, problem *why) {
    *out_value = NULL;
    int64_t shape[OPH_MAX_RANK];
    oph_tensor view = {.rank = find_shape(literal, type, shape), .shape = shape};
    if (view.rank < 0) return problem_set(why, "lists are nested more than %d deep", OPH_MAX_RANK);
    view.dtype = type && type->dtype ? type->dtype : guess_dtype(literal);
    if (view.dtype == OPH_HANDLE)
        return problem_set(why, "a handle cannot be written down; it comes from an op");
    if (walk(&view, 0, literal, NULL, why) && make_value(host, literal, &view, out_value, why))
        return true;
    return why->text[0] == '[' ? problem_prefix(why, "at ") : false;
}

/* ---- Text ---- */

/* The length of the separator, string or bare word that `text` starts with. */
static size_t token_length(const char *text) {
    size_t length = strcspn(text, "[]{}:,\" \t\r\n");
    if (*text != '"') return length ? length : 1;
    for (length = 1; text[length] && text[length] != '"'; length++)
        length += text[length] == '\\' && text[length + 1];
    return length + (text[length] == '"');
}

/* A copy in which each number that Jansson cannot hold is quoted. Such a word has at least three
 * characters, so the text less than doubles. */
static char *quote_wide_numbers(const char *text) {
    char *copy = malloc(2 * strlen(text) + 1);
    if (!copy) return NULL;
    char *end = copy;
    while (*text) {
        size_t length = token_length(text);
        number unused;
        memcpy(end, text, length);
        end[length] = '\0';
        if (parse_wide_number(end, &unused)) {
            *end++ = '"';
            memcpy(end, text, length);
            end[length] = '"';
            end++;
        }
        end += length;
        text += length;
    }
    *end = '\0';
    return copy;
}

static size_t byte_order_mark_length(const char *data, size_t length) {
    return length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

json_t *json_load_wide(const char *data, size_t length, json_error_t *error) {
    size_t skipped = byte_order_mark_length(data, length);
    data += skipped;
    length -= skipped;
    json_t *json = json_loadb(data, length, JSON_ALLOW_NUL, error);
    if (json || memchr(data, '\0', length)) return json;
    char *text = strndup(data, length);
    char *quoted = text ? quote_wide_numbers(text) : NULL;
    bool differs = quoted && strlen(quoted) != length;
    free(text);
    if (differs) json = json_loads(quoted, JSON_ALLOW_NUL, error);
    free(quoted);
    return json;
}

bool tensor_from_json_text(oph_host *host, const char *text, const oph_type *type,
                           oph_value **out_value, problem *why) {
    *out_value = NULL;
    text += byte_order_mark_length(text, strlen(text));
    bool numeric = type && type->dtype && type->dtype != OPH_STRING;
    char *quoted = numeric ? quote_wide_numbers(text) : strdup(text);
    if (!quoted) return problem_set(why, "out of memory");
    json_error_t error;
    json_t *literal = json_loads(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    free(quoted);
    if (!literal)
        return problem_set(why, "expected JSON such as %s: %s",
                           numeric ? "3 or [[1, 2], [3, 4]]" : "\"a\" or [\"a\", \"b\"]",
                           error.text);
    bool made = tensor_from_json(host, literal, type, out_value, why);
    json_decref(literal);
    return made;
}
