/* Choosing the patterns to try on a model, and their order; and checking a plugin's as it loads. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compile/rewrite/pattern.h"
#include "compile/rewrite/values.h"
#include "formats/definition.h"
#include "loader/loader.h"

static bool is_standard(const oph_library *library) {
    return !*library->info.domain && !strcmp(library->name, loader_file_name(TEXT(32), ""));
}

static const struct op *op_at(const oph_library *library, int64_t index) {
    return CONTAINER_OF(library->info.ops[index], struct op, info);
}

/* The definition, if there is one, and then the spellings; NULL past the last. */
static const char *text_at(const struct op *op, int64_t index) {
    const oph_op *descriptor = &op->descriptor;
    if (descriptor->definition && !index--) return descriptor->definition;
    return descriptor->spellings ? descriptor->spellings[index] : NULL;
}

static oph_error *locate(const struct op *op, int64_t index, oph_error *error) {
    if (op->descriptor.definition && !index--)
        return error_prefix(error, "op \"%s\": its definition: ", op->full_name);
    return error_prefix(error, "op \"%s\": spellings[%" PRId64 "]: ", op->full_name, index);
}

/* ---- Checking ---- */

static oph_error *check_text(oph_host *host, const struct op *op, const char *text) {
    struct arena arena = {.host = host};
    oph_error *error = op_has(op, OPH_OP_REPLACES_DEFINITION)
                           ? pattern_read(&arena, op, text, &(struct pattern *){0})
                           : definition_parse(&arena, text, &(oph_graph *){0});
    arena_free(&arena);
    return error;
}

oph_error *library_check_definitions(const oph_library *library) {
    /* Tests cover the standard ops, which every process loads. */
    if (is_standard(library)) return NULL;
    for (int64_t i = 0; i < library->info.op_count; i++) {
        const struct op *op = op_at(library, i);
        for (int64_t j = 0; text_at(op, j); j++)
            TRY(locate(op, j, check_text(library->arena.host, op, text_at(op, j))));
    }
    return NULL;
}

/* ---- A spelling as a definition ---- */

static bool is_referred_to(const oph_graph *graph, const char *attribute) {
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const struct node_details *details = &graph->nodes.items[i]->details;
        for (int64_t j = 0; j < details->reference_count; j++)
            if (strcmp(details->references[j].source, attribute) == 0) return true;
    }
    return false;
}

static bool holds_for(const struct pattern *pattern, const struct operation *operation) {
    const struct site *site = &operation->site;
    bool holds = true;
    for (int64_t i = 0; i < site->input_count; i++)
        holds &= !operation->inputs[i] || pattern->inputs[i];
    for (int64_t i = 0; i < site->output_count; i++)
        holds &= !operation->outputs[i] || pattern->outputs[i];
    for (int64_t i = 0; holds && i < site->op->signature.attributes.count; i++) {
        const oph_attribute_info *info = &site->op->signature.attributes.items[i];
        const struct setting *setting = &pattern->settings[i];
        if (!setting->depth && is_referred_to(pattern->graph, info->name)) continue;
        const oph_attribute *value = setting->depth ? &setting->value : info->default_value;
        holds = value && site->attributes[i] ? values_equal(value, site->attributes[i], 0)
                                             : value == site->attributes[i];
    }
    return holds;
}

oph_error *spelling_choose(const struct operation *operation, const char **out_text) {
    const struct op *op = operation->site.op;
    for (int64_t i = 0; (*out_text = text_at(op, i)); i++) {
        struct arena arena = {.host = op->library->arena.host};
        struct pattern *pattern = NULL;
        oph_error *error = pattern_read(&arena, op, *out_text, &pattern);
        bool holds = !error && holds_for(pattern, operation);
        arena_free(&arena);
        if (error || holds) return locate(op, i, error);
    }
    return error_new(OPH_UNSUPPORTED, "it has no kernel, and no spelling for these arguments");
}

/* ---- Choosing ---- */

struct spelling {
    const struct op *op;
    int64_t index;
    oph_string awaited; /* the first of its ops that may be missing */
    const char *rest;   /* of its text, after that; NULL once it has been read */
};

struct chooser {
    const struct survey *survey;
    struct arena *arena;
    struct map present; /* the full names of the model's ops, and of those that rewrites may add */
    LIST(struct spelling) spellings;
    pattern_list *patterns;
};

static oph_error *list_spellings(struct chooser *chooser, const oph_library *library) {
    for (int64_t i = 0; i < library->info.op_count; i++) {
        const struct op *op = op_at(library, i);
        for (int64_t j = 0; op_has(op, OPH_OP_REPLACES_DEFINITION) && text_at(op, j); j++)
            NEED(LIST_APPEND(chooser->arena, &chooser->spellings,
                             (struct spelling){op, j, {"Constant", 8}, text_at(op, j)}));
    }
    return NULL;
}

static bool is_at_hand(const struct chooser *chooser, oph_string name) {
    char op[64];
    if (name.length >= (int64_t)sizeof op) return true;
    *(char *)mempcpy(op, name.data, (size_t)name.length) = '\0';
    return strcmp(op, "Constant") == 0 || map_get(&chooser->present, op) || cast_kind_of("", op);
}

/* Parsing costs far more than looking at the names of the ops, which rule most spellings out. */
static bool has_become_possible(const struct chooser *chooser, struct spelling *spelling) {
    if (!spelling->rest) return false;
    while (spelling->rest && is_at_hand(chooser, spelling->awaited))
        spelling->rest = definition_next_op(spelling->rest, &spelling->awaited);
    return !spelling->rest;
}

static oph_error *read_if_possible(struct chooser *chooser, struct spelling *spelling) {
    if (!has_become_possible(chooser, spelling)) return NULL;
    const struct op *op = spelling->op;
    const char *text = text_at(op, spelling->index);
    struct pattern *pattern = NULL;
    oph_error *error = pattern_read(chooser->arena, op, text, &pattern);
    if (!error) error = pattern_resolve(chooser->arena, chooser->survey->catalog, pattern);
    if (error) return error_prefix(locate(op, spelling->index, error), "%s: ", op->library->name);
    pattern->is_standard = is_standard(op->library);
    pattern->order = spelling - chooser->spellings.items;
    NEED(!pattern->node_count || (LIST_APPEND(chooser->arena, chooser->patterns, pattern) &&
                                  map_put(chooser->arena, &chooser->present, op->full_name, op)));
    return NULL;
}

static oph_error *mark_parts(struct arena *arena, const pattern_list *patterns) {
    struct map parts = {0};
    for (int64_t i = 0; i < patterns->count; i++)
        for (int32_t j = 0; j < patterns->items[i]->node_count; j++)
            NEED(map_put(arena, &parts, patterns->items[i]->nodes[j].op->full_name, patterns));
    for (int64_t i = 0; i < patterns->count; i++)
        patterns->items[i]->is_part = map_get(&parts, patterns->items[i]->op->full_name);
    return NULL;
}

/* A user's go first; then those that others build on; then the longer. */
static int by_priority(const void *left, const void *right) {
    const struct pattern *a = *(struct pattern *const *)left;
    const struct pattern *b = *(struct pattern *const *)right;
    int order = a->is_standard - b->is_standard;
    if (!order) order = b->is_part - a->is_part;
    if (!order) order = b->node_count - a->node_count;
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

oph_error *patterns_choose(const struct survey *survey, struct arena *arena,
                           pattern_list *out_patterns) {
    struct chooser chooser = {.survey = survey, .arena = arena, .patterns = out_patterns};
    for (int64_t i = 0; i < survey->catalog->count; i++)
        TRY(list_spellings(&chooser, survey->catalog->libraries[i]));
    for (int64_t i = 0; chooser.spellings.count && i < survey->ops.count; i++)
        NEED(map_put(arena, &chooser.present, survey->ops.items[i]->op->full_name, survey));
    for (int64_t known = -1; known < chooser.present.count;) {
        known = chooser.present.count;
        for (int64_t i = 0; i < chooser.spellings.count; i++)
            TRY(read_if_possible(&chooser, &chooser.spellings.items[i]));
    }
    if (!out_patterns->count) return NULL;
    TRY(mark_parts(arena, out_patterns));
    qsort(out_patterns->items, (size_t)out_patterns->count, sizeof *out_patterns->items,
          by_priority);
    return NULL;
}
