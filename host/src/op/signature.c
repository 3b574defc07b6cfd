/* The parser for signatures. */
#include "op/signature.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Type variables, or dimension names, and where each appears. */
struct names {
    const char *items[SIGNATURE_LIMIT];
    int32_t count;
    uint32_t in_fixed;
    uint32_t in_variadic[2]; /* inputs, outputs */
};

struct parser {
    struct arena *arena;
    const char *text;
    const char *at;
    struct signature *signature;
    struct names variables;
    struct names dimensions;
    uint32_t packs;
    dtype_set implied; /* the types that a class or a bare variable may stand for */
    dtype_set constraints[SIGNATURE_LIMIT]; /* zero for a variable with none */
};

/* ---- Classes of types ---- */

static bool is_number(oph_dtype dtype) {
    return dtype_is_float(dtype) || dtype_is_integer(dtype);
}

static bool is_data(oph_dtype dtype) {
    return dtype != OPH_HANDLE;
}

static const struct {
    const char *name;
    bool (*has)(oph_dtype dtype);
} classes[] = {
    {"float", dtype_is_float},     {"signed", dtype_is_signed}, {"unsigned", dtype_is_unsigned},
    {"integer", dtype_is_integer}, {"number", is_number},       {"data", is_data},
};

static dtype_set dtypes_where(bool (*has)(oph_dtype dtype)) {
    dtype_set dtypes = 0;
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (has(dtype_table[i].dtype)) dtypes |= dtype_bit(dtype_table[i].dtype);
    return dtypes;
}

/* ---- Tokens ---- */

static oph_error *at_column(const struct parser *parser, oph_error *error) {
    return error_prefix(error, "bad signature \"%.400s\" at column %td: ", parser->text,
                        parser->at - parser->text + 1);
}
#define fail(parser, ...) SURELY(at_column(parser, error_new(OPH_INVALID_ARGUMENT, __VA_ARGS__)))

static char peek(struct parser *parser) {
    parser->at += strspn(parser->at, " \t\r\n");
    return *parser->at;
}

static bool accept(struct parser *parser, const char *token) {
    size_t length = strlen(token);
    if (peek(parser) != *token || strncmp(parser->at, token, length) != 0) return false;
    if (is_letter(*token) && (is_letter(parser->at[length]) || is_digit(parser->at[length])))
        return false;
    parser->at += length;
    return true;
}

static oph_error *expect(struct parser *parser, const char *token) {
    return accept(parser, token) ? NULL : fail(parser, "expected \"%s\"", token);
}

static oph_error *parse_word(struct parser *parser, const char *what, bool dotted,
                             const char **out_word) {
    if (!is_letter(peek(parser))) return fail(parser, "expected %s", what);
    const char *start = parser->at;
    while (is_letter(*parser->at) || is_digit(*parser->at) || (dotted && *parser->at == '.'))
        parser->at++;
    NEED(*out_word = arena_copy(parser->arena, start, (size_t)(parser->at - start)));
    return NULL;
}

static oph_error *parse_integer(struct parser *parser, int64_t *out_value) {
    char *end = NULL;
    peek(parser);
    errno = 0;
    *out_value = strtoll(parser->at, &end, 10);
    if (end == parser->at || errno || *end == '.') return fail(parser, "expected a 64-bit integer");
    parser->at = end;
    return NULL;
}

static oph_error *parse_float(struct parser *parser, float *out_value) {
    char *end = NULL;
    peek(parser);
    *out_value = text_to_float(parser->at, &end);
    if (end == parser->at) return fail(parser, "expected a number");
    parser->at = end;
    return NULL;
}

static oph_error *parse_string(struct parser *parser, oph_string *out_string) {
    TRY(expect(parser, "\""));
    const char *end = parser->at;
    while (*end && *end != '"') end += end[0] == '\\' && end[1] ? 2 : 1;
    if (!*end) return fail(parser, "the string has no end");
    char *data = ARENA_NEW(parser->arena, char, end - parser->at + 1);
    NEED(data);
    int64_t length = 0;
    while (parser->at < end) {
        parser->at += *parser->at == '\\';
        data[length++] = *parser->at++;
    }
    parser->at++;
    *out_string = (oph_string){data, length};
    return NULL;
}

/* ---- Attributes ---- */

static oph_error *parse_default(struct parser *parser, oph_attribute_info *info) {
    int64_t kind = info->kind;
    bool is_list = kind >= OPH_ATTRIBUTE_INTS;
    if (kind == OPH_ATTRIBUTE_TENSOR) return fail(parser, "a tensor cannot have a default");
    LIST(int64_t) ints = {0};
    LIST(float) floats = {0};
    LIST(oph_string) strings = {0};
    if (is_list) TRY(expect(parser, "["));
    for (bool more = !is_list || peek(parser) != ']'; more; more = is_list && accept(parser, ",")) {
        if (kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS) {
            NEED(LIST_APPEND(parser->arena, &ints, 0));
            TRY(parse_integer(parser, &ints.items[ints.count - 1]));
        } else if (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS) {
            NEED(LIST_APPEND(parser->arena, &floats, 0));
            TRY(parse_float(parser, &floats.items[floats.count - 1]));
        } else {
            NEED(LIST_APPEND(parser->arena, &strings, (oph_string){0}));
            TRY(parse_string(parser, &strings.items[strings.count - 1]));
        }
    }
    if (is_list) TRY(expect(parser, "]"));
    oph_attribute value = {
        sizeof value, info->name,   kind,          ints.count + floats.count + strings.count,
        ints.items,   floats.items, strings.items, NULL,
        NULL};
    oph_attribute *copy = NULL;
    TRY(attribute_copy(parser->arena, &value, &copy));
    info->default_value = copy;
    info->flags = OPH_ARGUMENT_OPTIONAL;
    return NULL;
}

int64_t argument_find(const struct argument_list *list, const char *name) {
    for (int64_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].info.name, name) == 0) return i;
    return -1;
}

int64_t signature_find_attribute(const struct signature *signature, const char *name) {
    for (int64_t i = 0; i < signature->attributes.count; i++)
        if (strcmp(signature->attributes.items[i].name, name) == 0) return i;
    return -1;
}

static oph_error *parse_attribute(struct parser *parser) {
    struct signature *signature = parser->signature;
    oph_attribute_info info = {.size = sizeof info};
    TRY(parse_word(parser, "the name of an attribute", false, &info.name));
    if (signature_find_attribute(signature, info.name) >= 0)
        return fail(parser, "there are two attributes called \"%s\"", info.name);
    if (signature->attributes.count == SIGNATURE_LIMIT)
        return fail(parser, "there are more than %d attributes", SIGNATURE_LIMIT);
    if (accept(parser, "?")) info.flags = OPH_ARGUMENT_OPTIONAL;
    TRY(expect(parser, ":"));
    for (int64_t kind = 1; kind < OPH_ATTRIBUTE_GRAPH && !info.kind; kind++)
        if (accept(parser, attribute_kind_name(kind))) info.kind = kind;
    if (!info.kind)
        return fail(parser, "expected int, float, string, path, tensor, ints, floats or strings");
    if (accept(parser, "=")) TRY(parse_default(parser, &info));
    NEED(LIST_APPEND(parser->arena, &signature->attributes, info));
    return NULL;
}

/* ---- Arguments ---- */

static int32_t names_find(const struct names *names, const char *name) {
    for (int32_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0) return i;
    return -1;
}

static oph_error *names_use(const struct parser *parser, struct names *names, const char *name,
                            const struct argument *argument, bool is_output, int32_t *out_index) {
    int32_t index = names_find(names, name);
    if (index < 0 && names->count == SIGNATURE_LIMIT)
        return fail(parser, "there are more than %d names", SIGNATURE_LIMIT);
    if (index < 0) names->items[index = names->count++] = name;
    bool is_variadic = argument_has(argument, OPH_ARGUMENT_VARIADIC);
    *(is_variadic ? &names->in_variadic[is_output] : &names->in_fixed) |= 1U << index;
    *out_index = index;
    return NULL;
}

static oph_error *parse_dimension(struct parser *parser, struct argument *argument, bool is_output,
                                  struct dimension *dimension) {
    if (accept(parser, "?")) return NULL;
    if (is_digit(peek(parser))) {
        dimension->kind = DIMENSION_SIZE;
        return parse_integer(parser, &dimension->value);
    }
    bool is_pack = accept(parser, "*");
    const char *name = NULL;
    TRY(parse_word(parser, "a dimension", false, &name));
    int64_t attribute = signature_find_attribute(parser->signature, name);
    if (attribute >= 0) {
        if (is_pack || parser->signature->attributes.items[attribute].kind != OPH_ATTRIBUTE_INT)
            return fail(parser, "only an int attribute can be a dimension, and only a single one");
        *dimension = (struct dimension){DIMENSION_ATTRIBUTE, attribute};
        return NULL;
    }
    if (is_pack && argument->has_pack) return fail(parser, "a shape can have only one \"*\"");
    int32_t known = parser->dimensions.count;
    int32_t index = 0;
    TRY(names_use(parser, &parser->dimensions, name, argument, is_output, &index));
    if (index < known && is_pack != (parser->packs >> index & 1))
        return fail(parser, "\"%s\" is used both with and without \"*\"", name);
    parser->packs |= (uint32_t)is_pack << index;
    argument->has_pack |= is_pack;
    *dimension = (struct dimension){is_pack ? DIMENSION_PACK : DIMENSION_NAME, index};
    return NULL;
}

static oph_error *parse_shape(struct parser *parser, struct argument *argument, bool is_output) {
    LIST(struct dimension) dims = {0};
    LIST(const char *) texts = {0};
    for (bool more = peek(parser) != ']'; more; more = accept(parser, ",")) {
        if (dims.count == OPH_MAX_RANK) return fail(parser, "the rank is above %d", OPH_MAX_RANK);
        struct dimension dimension = {DIMENSION_ANY, 0};
        peek(parser);
        const char *start = parser->at;
        TRY(parse_dimension(parser, argument, is_output, &dimension));
        const char *text = arena_copy(parser->arena, start, (size_t)(parser->at - start));
        NEED(text && LIST_APPEND(parser->arena, &texts, text) &&
             LIST_APPEND(parser->arena, &dims, dimension));
    }
    argument->dims = dims.items;
    argument->info.dims = texts.items;
    argument->info.dim_count = dims.count;
    return expect(parser, "]");
}

/* The set for the name of one element type, or zero. A handle is never written so. */
static dtype_set dtype_named(const char *name) {
    return dtype_bit(oph_dtype_from_name(name)) & ~dtype_bit(OPH_HANDLE);
}

/* The names that C, Python and ONNX's text syntax have for a type are likely slips. */
static oph_error *refuse_type(struct parser *parser, const char *name) {
    static const char *const meant[][2] = {{"float", "float32"},        {"double", "float64"},
                                           {"half", "float16"},         {"int", "int32 or int64"},
                                           {"long", "int64"},           {"str", "string"},
                                           {"handle", "resource<NAME>"}};
    for (size_t i = 0; i < sizeof meant / sizeof *meant; i++)
        if (strcmp(name, meant[i][0]) == 0)
            return fail(parser, "\"%s\" is not a type of an argument; write %s", name, meant[i][1]);
    return fail(parser, "\"%s\" is not a type such as float32, or a variable such as T", name);
}

static oph_error *parse_type(struct parser *parser, struct argument *argument, bool is_output) {
    oph_argument_info *info = &argument->info;
    bool is_mutable = accept(parser, "mut");
    if (is_mutable && is_output) return fail(parser, "only an input can be \"mut\"");
    if (accept(parser, "resource")) {
        info->flags |= is_mutable ? OPH_ARGUMENT_MUTABLE : 0;
        argument->dtypes = dtype_bit(OPH_HANDLE);
        TRY(expect(parser, "<"));
        TRY(parse_word(parser, "the name of a resource type", true, &info->resource_type));
        return expect(parser, ">");
    }
    if (is_mutable) return fail(parser, "only a resource can be \"mut\"");
    const char *name = "";
    TRY(parse_word(parser, "a type", false, &name));
    if (*name >= 'A' && *name <= 'Z')
        info->type_variable = name;
    else if (!(argument->dtypes = dtype_named(name)))
        return refuse_type(parser, name);
    return NULL;
}

static oph_error *parse_argument(struct parser *parser, struct argument_list *list,
                                 bool is_output) {
    if (arguments_are_variadic(list)) return fail(parser, "only the last argument can be variadic");
    if (list->count == SIGNATURE_LIMIT)
        return fail(parser, "there are more than %d arguments", SIGNATURE_LIMIT);
    struct argument argument = {.info = {.size = sizeof argument.info, .dim_count = -1},
                                .variable = -1};
    oph_argument_info *info = &argument.info;
    TRY(parse_word(parser, "the name of an argument", false, &info->name));
    for (int64_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].info.name, info->name) == 0)
            return fail(parser, "there are two arguments called \"%s\"", info->name);
    if (accept(parser, "?")) info->flags |= OPH_ARGUMENT_OPTIONAL;
    TRY(expect(parser, ":"));
    TRY(parse_type(parser, &argument, is_output));
    if (accept(parser, "...")) info->flags |= OPH_ARGUMENT_VARIADIC;
    if (info->type_variable)
        TRY(names_use(parser, &parser->variables, info->type_variable, &argument, is_output,
                      &argument.variable));
    if (accept(parser, "[")) TRY(parse_shape(parser, &argument, is_output));
    if (info->resource_type && info->dim_count > 0) return fail(parser, "a handle is a scalar");
    if (info->resource_type) info->dim_count = 0;
    NEED(LIST_APPEND(parser->arena, list, argument));
    return NULL;
}

static oph_error *parse_arguments(struct parser *parser, struct argument_list *list,
                                  bool is_output) {
    TRY(expect(parser, "("));
    for (bool more = peek(parser) != ')'; more; more = accept(parser, ","))
        TRY(parse_argument(parser, list, is_output));
    return expect(parser, ")");
}

static oph_error *parse_constraint(struct parser *parser) {
    const char *name = NULL;
    TRY(parse_word(parser, "a type variable", false, &name));
    int32_t variable = names_find(&parser->variables, name);
    if (variable < 0) return fail(parser, "no argument has the type \"%s\"", name);
    if (parser->constraints[variable]) return fail(parser, "\"%s\" is constrained twice", name);
    TRY(expect(parser, ":"));
    do {
        TRY(parse_word(parser, "a type or a class of types", false, &name));
        dtype_set dtypes = dtype_named(name);
        for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
            if (strcmp(classes[i].name, name) == 0)
                dtypes = dtypes_where(classes[i].has) & parser->implied;
        if (!dtypes) return fail(parser, "\"%s\" is not a type or a class of types", name);
        parser->constraints[variable] |= dtypes;
    } while (accept(parser, "|"));
    return NULL;
}

static oph_error *list_dtypes(const struct parser *parser, const struct argument_list *list) {
    for (struct argument *argument = list->items;
         list->count && argument < list->items + list->count; argument++) {
        if (argument->variable >= 0) argument->dtypes = parser->constraints[argument->variable];
        if (!argument->dtypes) argument->dtypes = parser->implied;
        parser->signature->knows_bfloat16 |= argument->dtypes & dtype_bit(OPH_BFLOAT16);
        oph_dtype *dtypes =
            ARENA_NEW(parser->arena, oph_dtype, __builtin_popcount(argument->dtypes));
        NEED(argument->info.dtypes = dtypes);
        for (int i = 0; i < DTYPE_COUNT; i++)
            if (argument->dtypes & dtype_bit(dtype_table[i].dtype))
                dtypes[argument->info.dtype_count++] = dtype_table[i].dtype;
    }
    return NULL;
}

static bool pairs_items(const struct names *names) {
    return names->in_variadic[0] & names->in_variadic[1] & ~names->in_fixed;
}

oph_error *signature_parse(struct arena *arena, const char *text, bool implies_bfloat16,
                           struct signature *out_signature) {
    struct signature *signature = out_signature;
    *signature = (struct signature){.knows_bfloat16 = implies_bfloat16};
    struct parser parser = {.arena = arena, .text = text, .at = text, .signature = signature};
    parser.implied = dtypes_where(is_data) | dtype_bit(OPH_HANDLE);
    if (!implies_bfloat16) parser.implied &= ~dtype_bit(OPH_BFLOAT16);
    TRY(parse_word(&parser, "the name of the op", false, &signature->name));
    if (accept(&parser, "<")) {
        for (bool more = peek(&parser) != '>'; more; more = accept(&parser, ","))
            TRY(parse_attribute(&parser));
        TRY(expect(&parser, ">"));
    }
    TRY(parse_arguments(&parser, &signature->inputs, false));
    TRY(expect(&parser, "->"));
    TRY(parse_arguments(&parser, &signature->outputs, true));
    for (bool more = accept(&parser, "where"); more; more = accept(&parser, ","))
        TRY(parse_constraint(&parser));
    if (peek(&parser)) return fail(&parser, "expected the end");

    signature->item_variables = ~parser.variables.in_fixed;
    signature->item_names = ~parser.dimensions.in_fixed;
    signature->pairs_items = pairs_items(&parser.variables) || pairs_items(&parser.dimensions);
    TRY(list_dtypes(&parser, &signature->inputs));
    return list_dtypes(&parser, &signature->outputs);
}

const char *argument_format(struct text *text, const struct argument_list *list, int64_t position) {
    const struct argument *argument = argument_at(list, position);
    if (!argument_has(argument, OPH_ARGUMENT_VARIADIC))
        return text_add(text, "\"%s\"", argument->info.name);
    return text_add(text, "\"%s[%" PRId64 "]\"", argument->info.name, position - list->count + 1);
}
