/* Reading a model in ONNX's text syntax, by recursive descent. Lists are separated by commas.
 *
 *   model     = ["<" key ":" setting, ... ">"] graph {function}
 *   graph     = name ["(" value, ... ")"] "=>" "(" value, ... ")" ["<" value, ... ">"] nodes
 *   function  = ["<" key ":" setting, ... ">"] name ["<" (name | attribute), ... ">"]
 *               "(" value, ... ")" "=>" "(" value, ... ")" ["<" value, ... ">"] nodes
 *   value     = [type] name ["=" tensor]
 *   nodes     = "{" {node} "}"
 *   node      = ["[" name "]"] name, ... "=" {name "."} name [":" overload]
 *               ["<" attribute, ... ">"] "(" name, ... ")" ["<" attribute, ... ">"]
 *   attribute = name [":" kind] "=" (item | "[" item, ... "]" | "@" name)
 *   item      = number | string | type [name] ["="] tensor | graph
 *
 * An op's definition is ["<" ("opset_import" ":" setting | attribute), ... ">"] {node}.
 *
 * An error points at the scanner's last token, which is moved back where that says more. */
#include <string.h>

#include "formats/definition.h"
#include "formats/parse_tensor.h"

static oph_error *parse_graph(struct scanner *scanner, struct graph_draft *draft);

/* ---- Attributes ---- */

/* A graph starts with its name, which may look like a string, a number or a type. */
static bool sees_graph(const struct scanner *scanner) {
    struct scanner ahead = *scanner;
    bool is_quoted = scan_skip_string(&ahead);
    oph_string word = is_quoted ? (oph_string){"", 0} : scan_word(&ahead);
    if (!is_quoted && (!word.length || container_type_named(word))) return false;
    return scan_accept(&ahead, "(") || scan_accept(&ahead, "=>");
}

/* The kind of the item that comes next, or zero. */
static int64_t peek_kind(struct scanner *scanner) {
    enum number_kind number = scan_peek_number(scanner);
    if (sees_graph(scanner)) return OPH_ATTRIBUTE_GRAPH;
    if (number != NOT_A_NUMBER)
        return number == WHOLE_NUMBER ? OPH_ATTRIBUTE_INT : OPH_ATTRIBUTE_FLOAT;
    if (scan_peek(scanner) == '"') return OPH_ATTRIBUTE_STRING;
    return sees_type(scanner) ? OPH_ATTRIBUTE_TENSOR : 0;
}

static oph_error *parse_tensor_item(struct scanner *scanner, const struct graph_draft *outer,
                                    struct arena *arena, struct attribute_draft *attribute) {
    if (!sees_type(scanner)) return scan_unexpected(scanner, "a tensor, such as float[2] {1, 2}");
    struct type_draft *type = ARENA_NEW(arena, struct type_draft, 1);
    NEED(type);
    TRY(parse_type(scanner, arena, type));
    if (scan_peek(scanner) == ',' || scan_peek(scanner) == '>') {
        attribute->type = attribute_type_named((oph_string){"type_proto", sizeof "type_proto" - 1});
        return NULL;
    }
    const char *unused_name = NULL;
    if (scan_sees_name(scanner)) TRY(scan_name(scanner, arena, &unused_name));
    (void)scan_accept(scanner, "=");
    oph_error *error = parse_tensor(scanner, arena, type, outer->model, &attribute->tensor);
    return error_prefix(error, "attribute \"%s\": ", attribute->name);
}

static oph_error *parse_item(struct scanner *scanner, const struct graph_draft *outer,
                             struct arena *arena, struct attribute_draft *attribute) {
    switch (attribute->type->kind) {
    case OPH_ATTRIBUTE_INT:
    case OPH_ATTRIBUTE_INTS:
        NEED(LIST_APPEND(arena, &attribute->ints, 0));
        return scan_integer(scanner, true, &attribute->ints.items[attribute->ints.count - 1]);
    case OPH_ATTRIBUTE_FLOAT:
    case OPH_ATTRIBUTE_FLOATS:
        NEED(LIST_APPEND(arena, &attribute->floats, 0));
        return scan_float(scanner, &attribute->floats.items[attribute->floats.count - 1]);
    case OPH_ATTRIBUTE_STRING:
    case OPH_ATTRIBUTE_STRINGS:
        NEED(LIST_APPEND(arena, &attribute->strings, (oph_string){"", 0}));
        return scan_string(scanner, arena, &attribute->strings.items[attribute->strings.count - 1]);
    case OPH_ATTRIBUTE_TENSOR: return parse_tensor_item(scanner, outer, arena, attribute);
    default: {
        struct graph_draft body;
        TRY(graph_draft_start_inner(outer, arena, &body));
        attribute->graph = body.graph;
        return parse_graph(scanner, &body);
    }
    }
}

/* The type of a list of such items: ONNX names it with an s at the end. */
static const struct attribute_type *list_type(const struct attribute_type *item) {
    struct text *name = TEXT(32);
    text_add(name, "%ss", item->name);
    const struct attribute_type *list =
        attribute_type_named((oph_string){name->data, (int64_t)name->length});
    return list ? list : item;
}

/* Passes over a value whose type we do not support; the caller then refuses it. */
static oph_error *parse_attribute_value(struct scanner *scanner, const struct graph_draft *outer,
                                        struct arena *arena, struct attribute_draft *attribute) {
    if (scan_accept(scanner, "@")) return scan_name(scanner, arena, &attribute->reference);
    bool is_list = scan_accept(scanner, "[");
    bool is_empty = is_list && scan_peek(scanner) == ']';
    if (is_empty && (!attribute->type || list_type(attribute->type) != attribute->type))
        return error_new(OPH_BAD_FILE, "an empty list needs its type, as in \"%s: ints = []\"",
                         attribute->name);
    if (!attribute->type) attribute->type = attribute_type_of(peek_kind(scanner));
    if (!attribute->type)
        return scan_unexpected(scanner, "a number, a string in double quotes, a tensor or a graph");
    if (is_list) attribute->type = list_type(attribute->type);
    if (!attribute->type->kind) {
        (void)scan_skip_to(scanner, is_list ? "]" : ",>");
        return is_list ? scan_expect(scanner, "]") : NULL;
    }
    if (!is_list && list_type(attribute->type) == attribute->type)
        return scan_unexpected(scanner, "'['");
    for (bool more = !is_empty; more; more = is_list && scan_accept(scanner, ","))
        TRY(parse_item(scanner, outer, arena, attribute));
    return is_list ? parse_list_end(scanner, "]") : NULL;
}

/* What follows an attribute's name. */
static oph_error *parse_attribute(struct scanner *scanner, const struct graph_draft *outer,
                                  struct arena *arena, struct attribute_draft *attribute) {
    if (scan_accept(scanner, ":")) {
        attribute->type = attribute_type_named(scan_peek_word(scanner));
        if (!attribute->type)
            return scan_unexpected(scanner, "an attribute's type, such as int, floats or string");
        (void)scan_word(scanner);
    }
    TRY(scan_expect(scanner, "="));
    return parse_attribute_value(scanner, outer, arena, attribute);
}

/* ---- Nodes ---- */

static oph_error *parse_node_attributes(struct scanner *scanner, const struct graph_draft *draft,
                                        struct node_draft *node) {
    if (!scan_accept(scanner, "<")) return NULL;
    do {
        struct attribute_draft attribute = {0};
        TRY(scan_name(scanner, &node->arena, &attribute.name));
        const char *start = scanner->token;
        oph_error *error = parse_attribute(scanner, draft, &node->arena, &attribute);
        if (!error) {
            scanner->token = start;
            error = node_draft_add_attribute(node, &attribute);
        }
        if (error) TRY(node_draft_refuse(node, attribute.name, error));
    } while (scan_accept(scanner, ","));
    return parse_list_end(scanner, ">");
}

/* Nothing before a comma is a name left out, as "" is; nothing after the last comma is no name. */
static oph_error *parse_names(struct scanner *scanner, struct arena *arena, name_list *names) {
    while (scan_sees_name(scanner) || scan_peek(scanner) == ',') {
        const char *name = "";
        if (scan_peek(scanner) != ',') TRY(scan_name(scanner, arena, &name));
        NEED(LIST_APPEND(arena, names, name));
        if (!scan_accept(scanner, ",")) break;
    }
    return NULL;
}

/* The last name is the op, and those before it make its domain. */
static oph_error *parse_op(struct scanner *scanner, struct node_draft *node) {
    name_list parts = {0};
    size_t capacity = 0;
    do {
        TRY(scan_name(scanner, &node->arena, &node->op));
        NEED(LIST_APPEND(&node->arena, &parts, node->op));
        capacity += strlen(node->op) + 1;
    } while (scan_accept(scanner, "."));
    char *domain = arena_allocate(&node->arena, capacity, 1);
    NEED(node->domain = domain);
    for (int64_t i = 0; i + 1 < parts.count; i++) {
        if (domain != node->domain) *domain++ = '.';
        domain = stpcpy(domain, parts.items[i]);
    }
    return scan_accept(scanner, ":") ? scan_name(scanner, &node->arena, &node->overload) : NULL;
}

static oph_error *parse_node(struct scanner *scanner, struct graph_draft *draft,
                             struct node_draft *node) {
    node->line = scanner_line(scanner);
    const char *start = scanner->token;
    if (scan_accept(scanner, "[")) {
        if (scan_sees_name(scanner)) TRY(scan_name(scanner, &node->arena, &node->name));
        TRY(scan_expect(scanner, "]"));
    }
    TRY(parse_names(scanner, &node->arena, &node->outputs));
    if (!scan_accept(scanner, "="))
        return scan_unexpected(scanner, scanner->at == start ? "a node or '}'" : "',' or '='");
    TRY(parse_op(scanner, node));
    TRY(parse_node_attributes(scanner, draft, node));
    TRY(scan_expect(scanner, "("));
    TRY(parse_names(scanner, &node->arena, &node->inputs));
    if (scan_peek(scanner) == '=')
        return error_new(OPH_BAD_FILE,
                         "inputs go by position, and attributes in angle brackets: %s<name = 1>(x)",
                         node->op);
    TRY(parse_list_end(scanner, ")"));
    TRY(parse_node_attributes(scanner, draft, node));
    scanner->token = start;
    return graph_draft_add_node(draft, node);
}

static oph_error *parse_next_node(struct scanner *scanner, struct graph_draft *draft) {
    struct node_draft node = {.arena = {.host = draft->arena->host}, .op = "", .name = ""};
    oph_error *error = parse_node(scanner, draft, &node);
    arena_free(&node.arena);
    return error;
}

static oph_error *parse_nodes(struct scanner *scanner, struct graph_draft *draft) {
    TRY(scan_expect(scanner, "{"));
    while (!scan_accept(scanner, "}")) TRY(parse_next_node(scanner, draft));
    return graph_draft_finish(draft);
}

/* ---- Graphs ---- */

/* For a word that stands where a type could, and is followed by a shape or by another name. */
static oph_error *unknown_type(const char *word) {
    const struct element_type *meant = element_type_of(oph_dtype_from_name(word));
    if (!meant) return error_new(OPH_BAD_FILE, "\"%s\" is not a type, or a comma is missing", word);
    return error_new(OPH_BAD_FILE, "\"%s\" is not a type in ONNX's syntax; write %s", word,
                     meant->name);
}

static oph_error *parse_value(struct scanner *scanner, struct graph_draft *draft,
                              struct arena *scratch, enum value_role role, bool in_function) {
    struct type_draft *type = ARENA_NEW(scratch, struct type_draft, 1);
    NEED(type);
    draft->line = scanner_line(scanner);
    bool has_type = sees_type(scanner);
    const char *start = scanner->token;
    if (has_type) TRY(parse_type(scanner, scratch, type));
    const char *name = NULL;
    TRY(scan_name(scanner, scratch, &name));
    bool is_misread = !has_type && (scan_peek(scanner) == '[' || scan_sees_name(scanner));
    bool has_data = role != ROLE_OUTPUT && !in_function && scan_accept(scanner, "=");
    scanner->token = start;
    if (is_misread) return unknown_type(name);
    if (in_function && role != ROLE_DECLARED) {
        /* ONNX keeps the types of a function's arguments among its value_info. */
        TRY(graph_draft_add_value(draft, ROLE_DECLARED, name, type));
        *type = (struct type_draft){0};
    }
    if (!has_data || role == ROLE_INPUT) TRY(graph_draft_add_value(draft, role, name, type));
    if (!has_data) return NULL;
    oph_value *value = NULL;
    oph_error *error = parse_tensor(scanner, scratch, type, draft->model, &value);
    if (error)
        return graph_draft_leave_out(draft, name, error_prefix(error, "tensor \"%s\": ", name));
    return oph_graph_add_constant(draft->graph, name, value);
}

static oph_error *parse_values(struct scanner *scanner, struct graph_draft *draft,
                               enum value_role role, bool in_function) {
    const char *closing = role == ROLE_DECLARED ? ">" : ")";
    for (bool more = scan_peek(scanner) != *closing; more; more = scan_accept(scanner, ",")) {
        struct arena scratch = {.host = draft->arena->host};
        oph_error *error = parse_value(scanner, draft, &scratch, role, in_function);
        arena_free(&scratch);
        TRY(error);
    }
    return parse_list_end(scanner, closing);
}

/* All that follows the name of a graph, or the attributes of a function. */
static oph_error *parse_definition(struct scanner *scanner, struct graph_draft *draft,
                                   bool in_function) {
    if (scan_accept(scanner, "("))
        TRY(parse_values(scanner, draft, ROLE_INPUT, in_function));
    else if (scan_peek(scanner) != '=')
        return scan_unexpected(scanner, "'('");
    TRY(scan_expect(scanner, "=>"));
    TRY(scan_expect(scanner, "("));
    TRY(parse_values(scanner, draft, ROLE_OUTPUT, in_function));
    if (scan_accept(scanner, "<")) TRY(parse_values(scanner, draft, ROLE_DECLARED, in_function));
    return parse_nodes(scanner, draft);
}

static oph_error *parse_graph_name(struct scanner *scanner, struct graph_draft *draft,
                                   const char *expected) {
    if (!scan_sees_name(scanner)) return scan_unexpected(scanner, expected);
    const char *name = NULL;
    TRY(scan_name(scanner, draft->arena, &name));
    return graph_draft_set_name(draft, name);
}

static oph_error *parse_graph(struct scanner *scanner, struct graph_draft *draft) {
    TRY(parse_graph_name(scanner, draft, "the name of a graph"));
    return parse_definition(scanner, draft, false);
}

/* ---- Headers ---- */

static oph_error *parse_import(struct scanner *scanner, struct graph_draft *draft) {
    const char *domain = NULL;
    int64_t version = 0;
    TRY(scan_name(scanner, draft->arena, &domain));
    TRY(scan_expect(scanner, ":"));
    TRY(scan_integer(scanner, true, &version));
    return graph_import_last(draft->graph, domain, version);
}

static oph_error *parse_metadata(struct scanner *scanner, struct graph_draft *draft) {
    oph_string key = {"", 0};
    oph_string value = {"", 0};
    TRY(scan_string(scanner, draft->arena, &key));
    TRY(scan_expect(scanner, ":"));
    TRY(scan_string(scanner, draft->arena, &value));
    return model_draft_add_metadata(draft->model, key, value);
}

static oph_error *parse_pairs(struct scanner *scanner, struct graph_draft *draft,
                              oph_error *(*parse_pair)(struct scanner *, struct graph_draft *)) {
    TRY(scan_expect(scanner, "["));
    for (bool more = scan_peek(scanner) != ']'; more; more = scan_accept(scanner, ","))
        TRY(parse_pair(scanner, draft));
    return parse_list_end(scanner, "]");
}

static const char *const model_keys[] = {
    "ir_version",       "opset_import",   "producer_name",
    "producer_version", "domain",         "model_version",
    "doc_string",       "metadata_props", NULL,
};
static const char *const function_keys[] = {"domain", "opset_import", "overload", "doc_string",
                                            NULL};

static oph_error *check_key(oph_string key, const char *const *keys, struct scanner *scanner) {
    for (const char *const *known = keys; *known; known++)
        if (string_is(key, *known)) return NULL;
    struct text *expected = TEXT(160);
    for (const char *const *known = keys; *known; known++)
        text_add(expected, "%s%s", known == keys ? "" : known[1] ? ", " : " or ", *known);
    return scan_unexpected(scanner, expected->data);
}

/* `function` is NULL in the header of the model. */
static oph_error *parse_setting(struct scanner *scanner, struct graph_draft *draft,
                                struct function *function) {
    TRY(check_key(scan_peek_word(scanner), function ? function_keys : model_keys, scanner));
    oph_string key = scan_word(scanner);
    TRY(scan_expect(scanner, ":"));
    if (string_is(key, "opset_import")) return parse_pairs(scanner, draft, parse_import);
    if (string_is(key, "metadata_props")) return parse_pairs(scanner, draft, parse_metadata);
    if (string_is(key, "ir_version")) return scan_integer(scanner, true, &draft->graph->ir_version);
    if (string_is(key, "model_version")) return scan_integer(scanner, true, &(int64_t){0});
    if (function && string_is(key, "domain"))
        return scan_name(scanner, draft->arena, &function->domain);
    if (function && string_is(key, "overload"))
        return scan_name(scanner, draft->arena, &function->overload);
    return scan_string(scanner, draft->arena, &(oph_string){"", 0});
}

static oph_error *parse_header(struct scanner *scanner, struct graph_draft *draft,
                               struct function *function) {
    if (!scan_accept(scanner, "<")) return NULL;
    do {
        TRY(parse_setting(scanner, draft, function));
    } while (scan_accept(scanner, ","));
    return parse_list_end(scanner, ">");
}

/* ---- Functions and the model ---- */

static oph_error *parse_formals(struct scanner *scanner, struct graph_draft *draft) {
    if (!scan_accept(scanner, "<")) return NULL;
    do {
        struct attribute_draft attribute = {0};
        TRY(scan_name(scanner, draft->arena, &attribute.name));
        if (scan_peek(scanner) == ':' || scan_peek(scanner) == '=') {
            draft->line = scanner_line(scanner);
            oph_error *error = parse_attribute(scanner, draft, draft->arena, &attribute);
            TRY(graph_draft_refuse(draft,
                                   error ? error : graph_draft_add_default(draft, &attribute)));
        } else {
            TRY(graph_add_formal(draft->graph, attribute.name, NULL));
        }
    } while (scan_accept(scanner, ","));
    return parse_list_end(scanner, ">");
}

static oph_error *parse_function(struct scanner *scanner, struct graph_draft *model) {
    struct graph_draft body;
    TRY(graph_draft_start_inner(model, model->arena, &body));
    struct function function = {.body = body.graph};
    TRY(parse_header(scanner, &body, &function));
    TRY(parse_graph_name(scanner, &body, "a function or the end of the text"));
    function.name = body.graph->name;
    TRY(parse_formals(scanner, &body));
    TRY(parse_definition(scanner, &body, true));
    return graph_add_function(model->graph, function);
}

static oph_error *parse_model(struct scanner *scanner, struct graph_draft *draft) {
    TRY(parse_header(scanner, draft, NULL));
    TRY(parse_graph(scanner, draft));
    while (!scan_at_end(scanner)) TRY(parse_function(scanner, draft));
    return NULL;
}

/* ---- An op's definition ---- */

static oph_error *parse_op_setting(struct scanner *scanner, struct graph_draft *draft) {
    struct attribute_draft attribute = {0};
    TRY(scan_name(scanner, draft->arena, &attribute.name));
    if (strcmp(attribute.name, "opset_import") == 0) {
        TRY(scan_expect(scanner, ":"));
        return parse_pairs(scanner, draft, parse_import);
    }
    TRY(parse_attribute(scanner, draft, draft->arena, &attribute));
    return graph_draft_add_default(draft, &attribute);
}

static oph_error *parse_op_definition(struct scanner *scanner, struct graph_draft *draft) {
    if (scan_accept(scanner, "<")) {
        do {
            TRY(parse_op_setting(scanner, draft));
        } while (scan_accept(scanner, ","));
        TRY(parse_list_end(scanner, ">"));
    }
    do {
        TRY(parse_next_node(scanner, draft));
    } while (!scan_at_end(scanner));
    return graph_draft_finish(draft);
}

static oph_error *read_text(struct input *input, struct model_draft *model,
                            oph_error *(*parse)(struct scanner *, struct graph_draft *)) {
    struct scanner scanner;
    struct graph_draft draft = {.model = model, .graph = model->graph, .arena = model->arena};
    oph_error *error = scanner_open(input, &scanner);
    if (!error) error = parse(&scanner, &draft);
    return error ? scanner_locate(&scanner, error) : NULL;
}

oph_error *read_text_model(struct input *input, struct model_draft *model) {
    return read_text(input, model, parse_model);
}

oph_error *definition_parse(struct arena *arena, const char *text, oph_graph **out_graph) {
    enum { DEFAULT_OPSET = 21 };
    TRY(oph_graph_create(arena->host, NULL, out_graph));
    oph_graph *graph = *out_graph;
    NEED(arena_adopt(arena, &graph->owner));
    struct input input = input_in_memory(arena->host, text, strlen(text));
    oph_error *error = read_text(
        &input, &(struct model_draft){.graph = graph, .arena = &input.arena}, parse_op_definition);
    input_close(&input);
    TRY(error);
    return import_version(&graph->imports, "") ? NULL : oph_graph_import(graph, "", DEFAULT_OPSET);
}

/* Outside a body, only an op's name stands between '=' and '<' or '('. */
const char *definition_next_op(const char *text, oph_string *out_name) {
    while ((text = strpbrk(text, "=\"#"))) {
        if (*text != '=') {
            struct scanner scanner = {.start = text, .end = text + strlen(text), .at = text};
            if (*text == '"' && !scan_skip_string(&scanner)) break;
            (void)scan_peek(&scanner);
            text = scanner.at;
            continue;
        }
        do {
            text++;
        } while (*text == ' ');
        const char *name = strncmp(text, "ai.onnx.", 8) ? text : text + 8;
        while (is_letter(*text) || is_digit(*text) || *text == '.') text++;
        *out_name = (oph_string){name, text - name};
        if (text > name && (*text == '<' || *text == '(')) return text;
    }
    return NULL;
}
