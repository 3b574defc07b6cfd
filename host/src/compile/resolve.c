/* Finding the ops that a survey has listed, or saying why they are not there. */
#include <inttypes.h>
#include <string.h>

#include "base/suggestion.h"
#include "compile/survey.h"
#include "loader/loader.h"

static oph_error *read_catalog(struct survey *survey) {
    TRY(registry_read(survey->arena.host, &survey->catalog));
    NEED(arena_adopt(&survey->arena, &survey->catalog->owner));
    return NULL;
}

static oph_error *supply_domains(struct survey *survey) {
    TRY(read_catalog(survey));
    struct map tried = {0};
    for (int64_t i = 0; i < survey->ops.count; i++) {
        /* A gradient is put together with standard ops. */
        const char *domain = survey->ops.items[i]->is_gradient ? "" : survey->ops.items[i]->domain;
        if (catalog_domain_version(survey->catalog, domain) || map_get(&tried, domain)) continue;
        NEED(map_put(&survey->arena, &tried, domain, domain));
        TRY(loader_supply_domain(survey->arena.host, domain));
        TRY(read_catalog(survey));
    }
    return NULL;
}

/* `advised` is the last domain whose missing plugin the text has told of. */
static void describe_unknown(struct text *text, const struct catalog *catalog,
                             const struct callee *callee, const char **advised) {
    text_separate(text, ", ");
    text_add(text, "\"%s%s%s\"", callee->domain, *callee->domain ? "." : "", callee->name);
    struct suggestion suggestion = {.wanted = callee->name};
    int64_t first_version = 0;
    const char *elsewhere = NULL;
    for (int64_t i = 0; i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->info.op_count; j++) {
            const oph_op_info *op = catalog->libraries[i]->info.ops[j];
            bool same_name = strcmp(op->name, callee->name) == 0;
            if (strcmp(op->domain, callee->domain) != 0)
                elsewhere = same_name ? op->domain : elsewhere;
            else if (!same_name)
                suggestion_offer(&suggestion, op->name);
            else if (!first_version || op->since < first_version)
                first_version = op->since;
        }
    }
    if (first_version)
        text_add(text, " at version %" PRId64 " (it is served from version %" PRId64 " on)",
                 callee->version, first_version);
    else if (elsewhere)
        text_add(text, " (domain \"%s\" has one)", elsewhere);
    else if (catalog_domain_version(catalog, callee->domain))
        suggestion_text(&suggestion, text);
    else if (!*advised || strcmp(*advised, callee->domain) != 0)
        text_add(text, " (no plugin serves its domain: load one, or put %s on OPHOST_PLUGIN_PATH)",
                 loader_file_name(TEXT(128), *advised = callee->domain));
}

static oph_error *unknown_ops(const struct survey *survey, int64_t count) {
    const struct catalog *catalog = survey->catalog;
    struct text *ops = TEXT(3072);
    const char *advised = NULL;
    for (int64_t i = 0; i < survey->ops.count && ops->length < ops->capacity; i++)
        if (!survey->ops.items[i]->op && !survey->ops.items[i]->is_gradient)
            describe_unknown(ops, catalog, survey->ops.items[i], &advised);
    struct text *loaded = TEXT(512);
    for (int64_t i = 0; i < catalog->count; i++) {
        text_separate(loaded, ", ");
        text_add(loaded, "%s", catalog->libraries[i]->name);
    }
    return error_new(OPH_NOT_FOUND, "no op%s %s%s; loaded: %s", plural(count), ops->data,
                     ops->length < ops->capacity ? "" : "...",
                     catalog->count ? loaded->data : "nothing");
}

static oph_error *find_ops(struct survey *survey) {
    int64_t unknown = 0;
    for (int64_t i = 0; i < survey->ops.count; i++) {
        struct callee *callee = survey->ops.items[i];
        const char *name = op_full_name(&survey->arena, callee->domain, callee->name);
        NEED(name);
        const struct op *op =
            catalog_find_op(survey->catalog, name, callee->version ? callee->version : INT64_MAX);
        /* A full name alone does not tell "a.b" + "C" from "a" + "b.C". */
        callee->op = op && strcmp(op->info.name, callee->name) == 0 ? op : NULL;
        unknown += !callee->op && !callee->is_gradient;
    }
    return unknown ? unknown_ops(survey, unknown) : NULL;
}

static oph_error *check_versions(const struct survey *survey) {
    for (int64_t i = 0; i < survey->ops.count; i++) {
        struct callee *callee = survey->ops.items[i];
        int64_t newest = catalog_domain_version(survey->catalog, callee->domain);
        if (callee->op && callee->version > newest)
            return error_new(OPH_UNSUPPORTED,
                             "the model imports version %" PRId64
                             " of domain \"%s\", but %s serves versions up to %" PRId64
                             "; use a newer plugin, or export the model for an older version",
                             callee->version, callee->domain, callee->op->library->name, newest);
    }
    return NULL;
}

oph_error *survey_resolve(struct survey *survey) {
    TRY(supply_domains(survey));
    TRY(find_ops(survey));
    return check_versions(survey);
}
