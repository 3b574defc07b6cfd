/* Parsing types and tensors. */
#include "formats/parse_tensor.h"

#include <inttypes.h>
#include <string.h>

oph_error *parse_list_end(struct scanner *scanner, const char *closing) {
    if (scan_accept(scanner, closing)) return NULL;
    return scan_unexpected(scanner, text_add(TEXT(16), "',' or '%s'", closing));
}

/* ---- Types ---- */

bool sees_type(struct scanner *scanner) {
    (void)scan_peek(scanner);
    struct scanner ahead = *scanner;
    oph_string word = scan_word(&ahead);
    char next = scan_peek(&ahead);
    if (container_type_named(word)) return next == '(';
    if (!element_type_named(word) && !string_is(word, "undefined")) return false;
    return next != ',' && next != ')' && next != '>';
}

/* `closing` ends a list whose opening has been taken. */
static oph_error *skip_list(struct scanner *scanner, const char *closing) {
    (void)scan_skip_to(scanner, closing);
    return scan_expect(scanner, closing);
}

static oph_error *parse_dim(struct scanner *scanner, struct arena *arena, struct type_draft *type) {
    oph_dim dim = OPH_DIM_UNKNOWN;
    const char *name = NULL;
    if (scan_sees_name(scanner))
        TRY(scan_name(scanner, arena, &name));
    else if (scan_peek_number(scanner) == WHOLE_NUMBER)
        TRY(scan_integer(scanner, true, &dim));
    else if (!scan_accept(scanner, "?"))
        return scan_unexpected(scanner, "a dimension: an integer, a name or '?'");
    return type_draft_add_dim(type, dim, name);
}

/* After the type of a scalar, these brackets are not a shape. */
static bool sees_external_data(const struct scanner *scanner) {
    struct scanner ahead = *scanner;
    return scan_accept(&ahead, "[") && scan_skip_string(&ahead) && scan_accept(&ahead, ":");
}

oph_error *parse_type(struct scanner *scanner, struct arena *arena, struct type_draft *out_type) {
    *out_type = (struct type_draft){.is_present = true};
    oph_string word = scan_word(scanner);
    out_type->unsupported = container_type_named(word);
    if (out_type->unsupported) {
        TRY(scan_expect(scanner, "("));
        return skip_list(scanner, ")");
    }
    type_draft_set_element(out_type, element_type_named(word));
    if (sees_external_data(scanner) || !scan_accept(scanner, "[")) return NULL;
    if (scan_accept(scanner, "]")) {
        out_type->rank = OPH_RANK_UNKNOWN;
        return NULL;
    }
    do {
        TRY(parse_dim(scanner, arena, out_type));
    } while (scan_accept(scanner, ","));
    return parse_list_end(scanner, "]");
}

/* ---- Tensors ---- */

static oph_error *parse_external(struct scanner *scanner, struct arena *arena,
                                 const struct type_draft *type, struct model_draft *model,
                                 oph_value **out_value) {
    const char *start = scanner->token;
    struct external_draft external = {0};
    do {
        const char *key = NULL;
        const char *value = NULL;
        TRY(scan_name(scanner, arena, &key));
        TRY(scan_expect(scanner, ":"));
        TRY(scan_name(scanner, arena, &value));
        external_draft_set(&external, key, value);
    } while (scan_accept(scanner, ","));
    TRY(parse_list_end(scanner, "]"));
    scanner->token = start;
    return external_draft_read(model, type, &external, out_value);
}

static oph_error *parse_element(struct scanner *scanner, oph_value *value, int64_t index) {
    const oph_tensor *tensor = &value->tensor;
    if (tensor->dtype == OPH_FLOAT32) return scan_float(scanner, &oph_f32(tensor)[index]);
    if (tensor->dtype == OPH_FLOAT64) return scan_double(scanner, &oph_f64(tensor)[index]);
    if (tensor->dtype == OPH_STRING)
        return scan_string(scanner, &value->arena, &oph_strings(tensor)[index]);
    if (dtype_is_float(tensor->dtype) && scan_peek_number(scanner) == REAL_NUMBER)
        return scan_unexpected(
            scanner,
            text_add(TEXT(96), "the bits of a %s as an integer, such as %" PRIu64 " for 1.0",
                     oph_dtype_name(tensor->dtype), dtype_bits_of_one(tensor->dtype)));
    int64_t integer = 0;
    TRY(scan_integer(scanner, tensor->dtype != OPH_UINT64, &integer));
    return tensor_draft_set(value, index, integer);
}

static oph_error *wrong_count(const struct type_draft *type, uint64_t count, const char *given) {
    return error_new(OPH_BAD_FILE, "shape %s has %" PRIu64 " element%s, but the list has %s",
                     SHAPE_TEXT(type->rank, type->dims, NULL), count, plural((int64_t)count),
                     given);
}

oph_error *parse_tensor(struct scanner *scanner, struct arena *arena, const struct type_draft *type,
                        struct model_draft *model, oph_value **out_value) {
    if (type->unsupported && scan_accept(scanner, "{"))
        TRY(skip_list(scanner, "}"));
    else if (type->unsupported && scan_accept(scanner, "["))
        TRY(skip_list(scanner, "]"));
    uint64_t count = 0;
    TRY(type_draft_count(type, &count));
    if (scan_accept(scanner, "[")) return parse_external(scanner, arena, type, model, out_value);
    /* An element takes at least a character, so the text's size bounds the allocation. */
    if (count > (uint64_t)(scanner->end - scanner->at)) return wrong_count(type, count, "fewer");
    TRY(tensor_draft_create(arena, type, out_value));
    if (!scan_accept(scanner, "{")) {
        if (count) return scan_unexpected(scanner, "'{'");
        /* ONNX's printer leaves the opening brace out of an empty list of strings. */
        if (type->dtype == OPH_STRING) (void)scan_accept(scanner, "}");
        return NULL;
    }
    uint64_t index = 0;
    for (bool more = scan_peek(scanner) != '}'; more; more = scan_accept(scanner, ",")) {
        if (index == count)
            return scan_peek(scanner) == '}' ? error_new(OPH_BAD_FILE, "the list ends in a comma")
                                             : wrong_count(type, count, "more");
        TRY(parse_element(scanner, *out_value, (int64_t)index++));
    }
    TRY(parse_list_end(scanner, "}"));
    return index == count ? NULL : wrong_count(type, count, text_add(TEXT(24), "%" PRIu64, index));
}
