/* The attributes of a node, and how they pass through calls of functions. */
#include <string.h>

#include "base/suggestion.h"
#include "graph/lowering.h"

static int64_t find_argument(const struct scoped_attributes *arguments, const char *name) {
    for (int64_t i = 0; arguments && i < arguments->count; i++)
        if (strcmp(arguments->items[i]->name, name) == 0) return i;
    return -1;
}

static bool reserve_attributes(struct arena *arena, struct scoped_attributes *list,
                               int64_t capacity) {
    list->items = ARENA_NEW(arena, const oph_attribute *, capacity);
    list->scopes = ARENA_NEW(arena, struct scope *, capacity);
    return list->items && list->scopes;
}

static void add_attribute(struct scoped_attributes *list, const oph_attribute *attribute,
                          struct scope *scope) {
    list->items[list->count] = attribute;
    list->scopes[list->count++] = scope;
}

oph_error *use_gather_attributes(struct use *use) {
    struct scope *scope = use->scope;
    const struct node *node = use->node;
    NEED(reserve_attributes(&scope->arena, &use->attributes,
                            node->spec.attribute_count + node->details.reference_count));
    for (int64_t i = 0; i < node->spec.attribute_count; i++)
        add_attribute(&use->attributes, node->spec.attributes[i], scope);
    for (int64_t i = 0; i < node->details.reference_count; i++) {
        const struct attribute_reference *reference = &node->details.references[i];
        if (!scope->caller)
            return error_new(OPH_INVALID_ARGUMENT,
                             "attribute \"%s\" refers to @%s, but the node is not in a function",
                             reference->name, reference->source);
        int64_t index = find_argument(scope->arguments, reference->source);
        if (index < 0) continue;
        oph_attribute *renamed = ARENA_NEW(program_arena(scope), oph_attribute, 1);
        NEED(renamed);
        *renamed = *scope->arguments->items[index];
        renamed->name = reference->name;
        add_attribute(&use->attributes, renamed, scope->arguments->scopes[index]);
    }
    return NULL;
}

static oph_error *match_attribute(const oph_attribute *attribute, const struct expected *expected,
                                  int count, int *out_index) {
    struct suggestion suggestion = {.wanted = attribute->name};
    for (int i = 0; i < count && expected[i].name; i++) {
        suggestion_offer(&suggestion, expected[i].name);
        if (strcmp(expected[i].name, attribute->name) != 0) continue;
        *out_index = i;
        if (attribute->kind == expected[i].kind) return NULL;
        return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" must be of kind %s, not %s",
                         attribute->name, attribute_kind_name(expected[i].kind),
                         attribute_kind_name(attribute->kind));
    }
    return error_new(OPH_INVALID_ARGUMENT, "no attribute \"%s\"%s", attribute->name,
                     suggestion_text(&suggestion, TEXT(128)));
}

oph_error *use_match_attributes(const struct use *use, const struct expected *expected, int count,
                                int64_t *out_indexes) {
    for (int i = 0; i < count; i++) out_indexes[i] = -1;
    for (int64_t i = 0; i < use->attributes.count; i++) {
        int index = 0;
        TRY(match_attribute(use->attributes.items[i], expected, count, &index));
        if (out_indexes[index] >= 0)
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" is given twice",
                             expected[index].name);
        out_indexes[index] = i;
    }
    for (int i = 0; i < count; i++)
        if (expected[i].is_required && out_indexes[i] < 0)
            return error_new(OPH_INVALID_ARGUMENT, "the attribute \"%s\" (%s) is missing",
                             expected[i].name, attribute_kind_name(expected[i].kind));
    return NULL;
}

oph_error *use_bind_formals(struct use *use, struct scope *inner,
                            struct scoped_attributes *arguments) {
    const oph_graph *function = use->callee->function;
    NEED(reserve_attributes(&inner->arena, arguments,
                            function->formals.count + use->attributes.count));
    use->scope->lowering->work += (function->formals.count + 1) * (use->attributes.count + 1);
    for (int64_t i = 0; i < use->attributes.count; i++) {
        struct suggestion suggestion = {.wanted = use->attributes.items[i]->name};
        int64_t formal = function->formals.count - 1;
        while (formal >= 0 && strcmp(function->formals.items[formal].name, suggestion.wanted) != 0)
            suggestion_offer(&suggestion, function->formals.items[formal--].name);
        if (formal < 0)
            return error_new(OPH_INVALID_ARGUMENT, "the function has no attribute \"%s\"%s",
                             suggestion.wanted, suggestion_text(&suggestion, TEXT(128)));
        add_attribute(arguments, use->attributes.items[i], use->attributes.scopes[i]);
    }
    /* The caller's come first, so they are the ones found. */
    for (int64_t i = 0; i < function->formals.count; i++)
        if (function->formals.items[i].default_value)
            add_attribute(arguments, function->formals.items[i].default_value, inner);
    return NULL;
}
