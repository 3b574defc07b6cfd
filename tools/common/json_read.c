/* Makes tensors from JSON. */
#include "common/json_read.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/elements.h"

/* Up to here, a double that looks whole is the number that was written. */
#define EXACT_WHOLE_LIMIT 0x1p53

/* An int64 holds every whole number of the first length, and a double none beyond the second. */
enum { SHORT_WHOLE_LENGTH = 18, LONGEST_QUOTED_NUMBER = DBL_MAX_10_EXP + 2 };

/* ---- Numbers ---- */

/* A long double holds every int64, uint64 and double exactly. */
typedef struct number {
    long double value;
    bool may_round;
} number;

/* Something that is not part of the number follows its text. */
static number parse_number(const char *text, size_t length) {
    size_t end = *text == '-';
    while (end < length && isdigit((uint8_t)text[end])) end++;
    bool is_whole = end == length;
    if (is_whole && length <= SHORT_WHOLE_LENGTH) return (number){strtoll(text, NULL, 10), false};
    errno = 0;
    double nearest = strtod(text, NULL);
    if (!is_whole && (!errno || fpclassify(nearest) == FP_SUBNORMAL))
        return (number){nearest, true};
    errno = 0;
    long double value = strtold(text, NULL);
    /* What is beyond even a long double must not pass for zero or infinity. */
    if (errno) value = isinf(value) ? LDBL_MAX : LDBL_MIN;
    return (number){value, !is_whole || fabsl(value) > UINT64_MAX};
}

/* Whether a string holds a number that is not finite, or is whole and beyond int64. */
static bool parse_quoted_number(const json_token *token, number *out_number) {
    char text[LONGEST_QUOTED_NUMBER + 1], *end = NULL;
    if (!token->length || token->length >= sizeof text) return false;
    *(char *)mempcpy(text, token->text, token->length) = '\0';
    bool is_finite = isfinite(strtod(text, &end));
    if (end != text + token->length) return false;
    *out_number = parse_number(text, token->length);
    bool is_whole = !text[strspn(text, "-0123456789")];
    return !is_finite ||
           (is_whole && (out_number->value > INT64_MAX || out_number->value < INT64_MIN));
}

/* What follows the text is as for parse_number. */
static number parse_double(const char *text, size_t length) {
    errno = 0;
    double nearest = strtod(text, NULL);
    return errno && isinf(nearest) ? parse_number(text, length) : (number){nearest, true};
}

static bool store_float(const oph_tensor *tensor, int64_t index, number given, bool rounds_all,
                        problem *why) {
    double rounded = round_to_dtype(tensor->dtype, (double)given.value);
    if (isinf(rounded) && !isinf(given.value))
        return problem_set(why, "%.15Lg is too large for %s", given.value,
                           oph_dtype_name(tensor->dtype));
    if (!rounds_all && rounded == 0 && given.value != 0)
        return problem_set(why, "%.15Lg is too small for %s", given.value,
                           oph_dtype_name(tensor->dtype));
    if (!rounds_all && !given.may_round && isfinite(rounded) && rounded != given.value)
        return problem_set(why, "%s cannot hold %.0Lf exactly; write %.0Lf.0 to round it",
                           oph_dtype_name(tensor->dtype), given.value, given.value);
    element_set_float(tensor, index, rounded);
    return true;
}

static bool store_integer(const oph_tensor *tensor, int64_t index, number given, problem *why) {
    bool is_signed = dtype_is_signed(tensor->dtype);
    int bits = tensor->dtype == OPH_BOOL ? 1 : 8 * (int)oph_dtype_size(tensor->dtype) - is_signed;
    long double highest = bits < 64 ? (UINT64_C(1) << (bits & 63)) - 1 : UINT64_MAX;
    long double lowest = is_signed ? -highest - 1 : 0;
    if (given.may_round && given.value != floorl(given.value))
        return problem_set(why, "%.15Lg is not a whole number, as %s needs", given.value,
                           oph_dtype_name(tensor->dtype));
    if (given.value < lowest || given.value > highest)
        return problem_set(why, "%.20Lg is outside the range of %s, %.0Lf to %.0Lf", given.value,
                           oph_dtype_name(tensor->dtype), lowest, highest);
    if (given.may_round && fabsl(given.value) >= EXACT_WHOLE_LIMIT)
        return problem_set(why, "%.17Lg may have been rounded; write it in digits alone",
                           given.value);
    element_set_integer(tensor, index,
                        is_signed ? (uint64_t)(int64_t)given.value : (uint64_t)given.value);
    return true;
}

/* ---- Elements ---- */

/* Fills a tensor from the tokens of a literal. */
typedef struct filler {
    oph_tensor tensor;
    int64_t room, stored; /* in elements */
    char *characters;     /* where the next string is kept */
    bool rounds_all;
    int32_t depth;
    int64_t index[OPH_MAX_RANK]; /* in each open list */
} filler;

static const char *kind_in_words(const json_token *token) {
    static const char *const words[] = {[JSON_NULL] = "null",
                                        [JSON_NUMBER] = "a number",
                                        [JSON_STRING] = "a string",
                                        [JSON_LIST] = "a list",
                                        [JSON_OBJECT] = "an object"};
    if (token->kind == JSON_BOOL) return *token->text == 't' ? "true" : "false";
    return words[token->kind];
}

static bool refuse_element(const filler *self, const json_token *token, problem *why) {
    return problem_set(why, "expected %s, but got %s", oph_dtype_name(self->tensor.dtype),
                       kind_in_words(token));
}

static bool store_element(filler *self, const json_token *token, problem *why) {
    const oph_tensor *tensor = &self->tensor;
    if (token->kind == JSON_LIST || token->kind == JSON_OBJECT)
        return refuse_element(self, token, why);
    if (self->stored == self->room) return true; /* the end of some list will show it as uneven */
    int64_t index = self->stored++;
    if (tensor->dtype == OPH_STRING) {
        if (token->kind != JSON_STRING) return refuse_element(self, token, why);
        oph_strings(tensor)[index] = (oph_string){self->characters, (int64_t)token->length};
        self->characters = mempcpy(self->characters, token->text, token->length);
        return true;
    }
    if (tensor->dtype == OPH_BOOL && token->kind == JSON_BOOL) {
        element_set_integer(tensor, index, *token->text == 't');
        return true;
    }
    number given;
    bool is_float = dtype_is_float(tensor->dtype);
    if (token->kind == JSON_NUMBER)
        given = (is_float && self->rounds_all ? parse_double : parse_number)(token->text,
                                                                             token->length);
    else if (token->kind != JSON_STRING || !parse_quoted_number(token, &given))
        return refuse_element(self, token, why);
    return is_float ? store_float(tensor, index, given, self->rounds_all, why)
                    : store_integer(tensor, index, given, why);
}

/* ---- Lists ---- */

static bool take_token(void *user_data, const json_token *token, problem *why) {
    filler *self = user_data;
    if (token->kind == JSON_END) {
        assert(self->depth > 0);
        int32_t axis = --self->depth;
        if (self->index[axis] != self->tensor.shape[axis])
            return problem_set(
                why, "this list has length %" PRId64 ", but the first has length %" PRId64,
                self->index[axis], self->tensor.shape[axis]);
    } else if (self->depth < self->tensor.rank) {
        if (token->kind != JSON_LIST)
            return problem_set(why, "expected a list, but got %s", kind_in_words(token));
        self->index[self->depth++] = 0;
        return true;
    } else if (!store_element(self, token, why)) {
        return false;
    }
    if (self->depth) self->index[self->depth - 1]++;
    return true;
}

static bool stream_literal(const json_value *literal, json_handler *handler, void *user_data,
                           problem *why) {
    if (literal->kind == JSON_LIST)
        return json_stream_again(literal->text, literal->length, handler, user_data, why);
    return handler(user_data, &(json_token){literal->kind, literal->text, literal->length}, why);
}

static bool fill(filler *self, const json_value *literal, problem *why) {
    if (stream_literal(literal, take_token, self, why)) return true;
    if (!self->depth) return false;
    problem_prefix(why, ": ");
    while (self->depth) problem_prefix(why, "[%" PRId64 "]", self->index[--self->depth]);
    return problem_prefix(why, "at ");
}

/* ---- Tensors ---- */

/* The rank, from the first item at each level, or -1 if it is too great. */
static int32_t find_shape(const json_value *json, const oph_type *type, int64_t *shape) {
    int32_t rank = 0;
    for (; json_is(json, JSON_LIST); json = json->first) {
        if (rank == OPH_MAX_RANK) return -1;
        shape[rank++] = (int64_t)json->count;
    }
    bool empty = rank > 0 && shape[rank - 1] == 0;
    for (; empty && type && rank < type->rank; rank++)
        shape[rank] = type->dims[rank] < 0 ? 0 : type->dims[rank];
    return rank;
}

/* The first element that is not a whole number decides. */
static bool guess_dtype(void *user_data, const json_token *token, problem *why) {
    (void)why;
    oph_dtype *dtype = user_data;
    if (token->kind == JSON_LIST || token->kind == JSON_END) return true;
    bool is_whole =
        token->kind == JSON_NUMBER && !parse_number(token->text, token->length).may_round;
    *dtype = is_whole                     ? OPH_INT64
             : token->kind == JSON_BOOL   ? OPH_BOOL
             : token->kind == JSON_STRING ? OPH_STRING
                                          : OPH_FLOAT32;
    return is_whole;
}

/* Each item of a list takes a character and a separator. So the text bounds what is allocated, and
 * a shape that claims more comes from lists that are uneven. */
static bool text_can_fill(const json_value *literal, const oph_tensor *layout) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < layout->rank; axis++)
        if (__builtin_mul_overflow(count, layout->shape[axis], &count)) return false;
    return count <= (int64_t)literal->length / 2 + 1;
}

static bool read_strings(oph_host *host, const json_value *literal, filler *self,
                         oph_value **out_value, problem *why) {
    oph_string *strings = malloc((size_t)self->room * sizeof *strings + literal->length + 1);
    if (!strings) return problem_set(why, "out of memory");
    self->tensor.data = strings;
    self->characters = (char *)(strings + self->room);
    bool read = fill(self, literal, why) &&
                succeeded(oph_value_copy(host, &self->tensor, NULL, out_value), why);
    free(strings);
    return read;
}

static bool read_numbers(oph_host *host, const json_value *literal, filler *self,
                         oph_value **out_value, problem *why) {
    oph_tensor *tensor = &self->tensor;
    oph_value *value = NULL;
    if (!succeeded(oph_value_create(host, tensor->dtype, tensor->rank, tensor->shape, &value), why))
        return false;
    tensor->data = oph_value_tensor(value)->data;
    bool read = fill(self, literal, why);
    if (read)
        *out_value = value;
    else
        oph_value_release(value);
    return read;
}

static bool read_literal(oph_host *host, const json_value *literal, const oph_type *type,
                         bool rounds_all, oph_value **out_value, problem *why) {
    *out_value = NULL;
    int64_t shape[OPH_MAX_RANK];
    filler self = {.tensor = {.rank = find_shape(literal, type, shape), .shape = shape},
                   .rounds_all = rounds_all};
    oph_tensor *tensor = &self.tensor;
    if (tensor->rank < 0)
        return problem_set(why, "lists are nested more than %d deep", OPH_MAX_RANK);
    bool is_declared = type && type->dtype;
    tensor->dtype = is_declared ? type->dtype : OPH_FLOAT32;
    if (!is_declared) (void)stream_literal(literal, guess_dtype, &tensor->dtype, why);
    if (tensor->dtype == OPH_HANDLE)
        return problem_set(why, "a handle cannot be written down; it comes from an op");
    if (!text_can_fill(literal, tensor)) {
        (void)fill(&self, literal, why); /* with no room, it only finds the uneven list */
        return false;
    }
    self.room = oph_count(tensor);
    return (tensor->dtype == OPH_STRING ? read_strings : read_numbers)(host, literal, &self,
                                                                       out_value, why);
}

bool tensor_from_json(oph_host *host, const json_value *literal, const oph_type *type,
                      oph_value **out_value, problem *why) {
    return read_literal(host, literal, type, false, out_value, why);
}

bool tensor_from_json_rounded(oph_host *host, const json_value *literal, oph_dtype dtype,
                              oph_value **out_value, problem *why) {
    const oph_type type = {.size = sizeof type, .dtype = dtype, .rank = OPH_RANK_UNKNOWN};
    return read_literal(host, literal, &type, true, out_value, why);
}

int64_t json_count_elements(const json_value *literal) {
    int64_t shape[OPH_MAX_RANK];
    const oph_tensor layout = {.rank = find_shape(literal, NULL, shape), .shape = shape};
    return layout.rank >= 0 && text_can_fill(literal, &layout) ? oph_count(&layout) : 0;
}

bool tensor_from_json_text(oph_host *host, const char *text, const oph_type *type,
                           oph_value **out_value, problem *why) {
    *out_value = NULL;
    json_value *literal = json_parse(text, strlen(text), why);
    bool numeric = type && type->dtype && type->dtype != OPH_STRING;
    if (!literal)
        return problem_prefix(why, "expected JSON such as %s: ",
                              numeric ? "3 or [[1, 2], [3, 4]]" : "\"a\" or [\"a\", \"b\"]");
    bool made = tensor_from_json(host, literal, type, out_value, why);
    json_release(literal);
    return made;
}
