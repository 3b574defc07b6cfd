/* The attributes of a node, and how they pass through calls of functions. */
#include "base/suggestion.h"
#include "compile/lower/lowering.h"

static void add_attribute(struct scoped_attributes *list, const oph_attribute *attribute,
                          struct scope *scope) {
    list->items[list->count] = attribute;
    list->scopes[list->count++] = scope;
}

/* Adds what the caller gave for a reference, or else the default, if there is either. */
static oph_error *add_referenced(struct use *use, const struct attribute_reference *reference) {
    const struct function_call *call = use->scope->call;
    if (!call)
        return error_new(OPH_INVALID_ARGUMENT,
                         "attribute \"%s\" refers to @%s, but the node is not in a function",
                         reference->name, reference->source);
    if (call->op && signature_find_attribute(&call->op->signature, reference->source) < 0)
        return error_new(OPH_INVALID_ARGUMENT, "it refers to @%s, which is no attribute of \"%s\"",
                         reference->source, call->op->full_name);
    const oph_attribute **given = map_get(&call->given, reference->source);
    const struct formal_attribute *formal = map_get(call->formals, reference->source);
    const oph_attribute *value = given ? *given : formal ? formal->default_value : NULL;
    if (!value) return NULL;
    oph_attribute *renamed = arena_copy(&scope_program(use->scope)->arena, value, sizeof *value);
    NEED(renamed);
    renamed->name = reference->name;
    add_attribute(&use->attributes, renamed,
                  given ? call->arguments->scopes[given - call->arguments->items] : call->scope);
    return NULL;
}

oph_error *use_gather_attributes(struct use *use) {
    const struct node *node = use->node;
    int64_t capacity = node->spec.attribute_count + node->details.reference_count;
    use->attributes.items = ARENA_NEW(&use->scope->arena, const oph_attribute *, capacity);
    use->attributes.scopes = ARENA_NEW(&use->scope->arena, struct scope *, capacity);
    NEED(use->attributes.items && use->attributes.scopes);
    for (int64_t i = 0; i < node->spec.attribute_count; i++)
        add_attribute(&use->attributes, node->spec.attributes[i], use->scope);
    for (int64_t i = 0; i < node->details.reference_count; i++)
        TRY(add_referenced(use, &node->details.references[i]));
    return NULL;
}

oph_error *use_match_attributes(const struct use *use, const oph_attribute_info *taken,
                                int64_t count, int64_t *out_indexes) {
    const oph_attribute *const *given = use->attributes.items;
    TRY(attributes_match(taken, count, given, use->attributes.count, out_indexes));
    for (int64_t i = 0; i < count; i++)
        if (out_indexes[i] >= 0 && given[out_indexes[i]]->kind != taken[i].kind)
            return attribute_wrong_kind(given[out_indexes[i]], taken[i].kind);
    return NULL;
}

/* ONNX lets a call pass an attribute that its function does not declare. But if that is nearly the
 * name of one which the call leaves out, the default would silently take its place. */
static oph_error *check_not_misspelt(const struct function_call *call, const char *name) {
    if (map_get(call->formals, name) || attribute_is_note(name)) return NULL;
    TRY(compiler_spend(call->scope->lowering->compiler, call->formals->count));
    struct suggestion suggestion = {.wanted = name};
    for (int64_t i = 0; i < call->formals->count; i++)
        if (!map_get(&call->given, call->formals->entries[i].key))
            suggestion_offer(&suggestion, call->formals->entries[i].key);
    if (!suggestion.best) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "the function has no attribute \"%s\"%s", name,
                     suggestion_text(&suggestion, TEXT(128)));
}

oph_error *use_bind_formals(const struct use *use, struct function_call *call) {
    struct scope *inner = call->scope;
    const struct survey *survey = &inner->lowering->compiler->survey;
    call->formals = &survey_find_graph(survey, inner->graph, inner->imports)->formals;
    call->arguments = &use->attributes;
    for (int64_t i = 0; i < use->attributes.count; i++) {
        const char *name = use->attributes.items[i]->name;
        if (map_get(&call->given, name))
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" is given twice", name);
        NEED(map_put(&inner->arena, &call->given, name, &use->attributes.items[i]));
    }
    for (int64_t i = 0; i < use->attributes.count; i++)
        TRY(check_not_misspelt(call, use->attributes.items[i]->name));
    return NULL;
}
