/* The attributes of a node, and how they pass through calls of functions. */
#include <string.h>

#include "base/suggestion.h"
#include "compile/lowering.h"

static int64_t find_argument(const struct scoped_attributes *arguments, const char *name) {
    for (int64_t i = 0; i < arguments->count; i++)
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
        TRY(lowering_spend(scope->lowering, 1 + scope->arguments->count));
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

oph_error *use_match_attributes(const struct use *use, const oph_attribute_info *taken,
                                int64_t count, int64_t *out_indexes) {
    const oph_attribute *const *given = use->attributes.items;
    TRY(attributes_match(taken, count, given, use->attributes.count, out_indexes));
    for (int64_t i = 0; i < count; i++)
        if (out_indexes[i] >= 0 && given[out_indexes[i]]->kind != taken[i].kind)
            return attribute_wrong_kind(given[out_indexes[i]], taken[i].kind);
    return NULL;
}

static oph_error *check_formal(const oph_graph *function, const char *name) {
    for (int64_t i = 0; i < function->formals.count; i++)
        if (strcmp(function->formals.items[i].name, name) == 0) return NULL;
    struct suggestion suggestion = {.wanted = name};
    for (int64_t i = 0; i < function->formals.count; i++)
        suggestion_offer(&suggestion, function->formals.items[i].name);
    return error_new(OPH_INVALID_ARGUMENT, "the function has no attribute \"%s\"%s", name,
                     suggestion_text(&suggestion, TEXT(128)));
}

oph_error *use_bind_formals(struct use *use, struct scope *inner,
                            struct scoped_attributes *arguments) {
    const oph_graph *function = use->callee->function;
    NEED(reserve_attributes(&inner->arena, arguments,
                            function->formals.count + use->attributes.count));
    TRY(lowering_spend(inner->lowering,
                       (function->formals.count + 1) * (use->attributes.count + 1)));
    for (int64_t i = 0; i < use->attributes.count; i++) {
        const char *name = use->attributes.items[i]->name;
        TRY(check_formal(function, name));
        if (find_argument(arguments, name) >= 0)
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" is given twice", name);
        add_attribute(arguments, use->attributes.items[i], use->attributes.scopes[i]);
    }
    /* The caller's come first, so they are the ones found. */
    for (int64_t i = 0; i < function->formals.count; i++)
        if (function->formals.items[i].default_value)
            add_attribute(arguments, function->formals.items[i].default_value, inner);
    return NULL;
}
