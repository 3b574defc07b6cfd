/* Finding the ops that a survey has listed, or saying why they are not there. */
#include <inttypes.h>
#include <string.h>

#include "base/suggestion.h"
#include "compile/survey.h"
#include "loader/loader.h"

/* ---- Loading plugins ---- */

static oph_error *read_catalog(struct survey *survey) {
    TRY(registry_read(survey->arena->host, &survey->catalog));
    NEED(arena_adopt(survey->arena, &survey->catalog->owner));
    return NULL;
}

static oph_error *supply_domain(struct survey *survey, const char *domain, struct map *tried) {
    if (catalog_domain_version(survey->catalog, domain) || map_get(tried, domain)) return NULL;
    NEED(map_put(survey->arena, tried, domain, domain));
    TRY(loader_supply_domain(survey->arena->host, domain));
    if (!survey->is_in_definition) return read_catalog(survey);
    /* Some ops have been taken from the snapshot, so it only gains the plugins of the domain. */
    TRY(registry_extend(survey->arena->host, survey->catalog, domain, &survey->catalog));
    NEED(arena_adopt(survey->arena, &survey->catalog->owner));
    return NULL;
}

oph_error *survey_keep_catalog(struct survey *survey) {
    struct program *program = survey->program;
    if (program->catalog) return NULL;
    survey->is_in_definition = true;
    TRY(supply_domain(survey, "", &(struct map){0}));
    NEED(arena_retain(&program->arena, &survey->catalog->owner));
    program->catalog = survey->catalog;
    return NULL;
}

static oph_error *supply_domains(struct survey *survey) {
    if (!survey->catalog) TRY(read_catalog(survey));
    struct map tried = {0};
    for (int64_t i = survey->resolved_count; i < survey->ops.count; i++)
        TRY(supply_domain(survey, survey->ops.items[i]->domain, &tried));
    /* A gradient is put together with standard ops. */
    return survey->has_gradient ? supply_domain(survey, "", &tried) : NULL;
}

/* ---- Missing ops ---- */

/* Far more than ONNX has ops. Each one that is listed costs a search of the catalog. */
enum { LISTED_LIMIT = 1000 };

/* The domain of ops that are Python functions. No plugin file serves it. */
#define PYTHON_DOMAIN "python"

typedef LIST(const struct callee *) callee_list;

/* Clues for the error about a missing op. */
struct near_miss {
    int64_t first_version;    /* of the op itself, which is newer than the model */
    const char *other_domain; /* that has an op of its name */
    struct suggestion suggestion;
};

static struct near_miss find_near_miss(const struct catalog *catalog, const struct callee *callee) {
    struct near_miss miss = {.suggestion.wanted = callee->name};
    for (int64_t i = 0; i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->info.op_count; j++) {
            const oph_op_info *op = catalog->libraries[i]->info.ops[j];
            bool same_name = strcmp(op->name, callee->name) == 0;
            if (strcmp(op->domain, callee->domain) != 0)
                miss.other_domain = same_name ? op->domain : miss.other_domain;
            else if (!same_name)
                suggestion_offer(&miss.suggestion, op->name);
            else if (!miss.first_version || op->since < miss.first_version)
                miss.first_version = op->since;
        }
    }
    return miss;
}

/* `advised` has the domains whose missing plugin has been told of. */
static oph_error *describe_missing(const struct survey *survey, const struct callee *callee,
                                   struct map *advised, struct text *text) {
    text_add(text, "\"%s%s%s\"", callee->domain, *callee->domain ? "." : "", callee->name);
    if (callee->version) text_add(text, " at version %" PRId64, callee->version);
    struct near_miss miss = find_near_miss(survey->catalog, callee);
    if (miss.first_version) {
        text_add(text, " (it is served from version %" PRId64 " on)", miss.first_version);
    } else if (miss.other_domain) {
        text_add(text, " (domain \"%s\" has one)", miss.other_domain);
    } else if (catalog_domain_version(survey->catalog, callee->domain)) {
        suggestion_text(&miss.suggestion, text);
    } else if (strcmp(callee->domain, PYTHON_DOMAIN) == 0) {
        text_add(text,
                 " (a model holds no Python code: register the function with @ophost.op first)");
    } else if (!map_get(advised, callee->domain)) {
        NEED(map_put(survey->arena, advised, callee->domain, callee));
        text_add(text, " (no plugin serves its domain: load one, or put %s on OPHOST_PLUGIN_PATH)",
                 loader_file_name(TEXT(128), callee->domain));
    }
    return NULL;
}

/* Whether ONNX Runtime is the likelier home of an op than a plugin that is not loaded. */
static bool is_left_to_onnx_runtime(const struct catalog *catalog, const char *domain) {
    static const char *const families[] = {"ai.onnx.", "com.microsoft"};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strncmp(domain, families[i], strlen(families[i])) == 0) return true;
    return !*domain && catalog_domain_version(catalog, domain);
}

static oph_error *missing_ops_error(const struct survey *survey, const callee_list *missing) {
    int64_t count = missing->count < LISTED_LIMIT ? missing->count : LISTED_LIMIT;
    const char **items = ARENA_NEW(survey->arena, const char *, count);
    NEED(items);
    struct map advised = {0};
    bool suits_bridge = false;
    for (int64_t i = 0; i < count; i++) {
        struct text *text = TEXT(512);
        TRY(describe_missing(survey, missing->items[i], &advised, text));
        NEED(items[i] = arena_string(survey->arena, text->data));
        suits_bridge |= is_left_to_onnx_runtime(survey->catalog, missing->items[i]->domain);
    }
    struct text *loaded = TEXT(512);
    for (int64_t i = 0; i < survey->catalog->count; i++) {
        text_separate(loaded, ", ");
        text_add(loaded, "%s", survey->catalog->libraries[i]->name);
    }
    /* One part of a message has a limit, so the list is put in front an item at a time. */
    oph_error *error =
        error_new(OPH_NOT_FOUND, "%s; loaded: %s%s", count < missing->count ? ", ..." : "",
                  loaded->length ? loaded->data : "nothing",
                  suits_bridge && !survey->is_in_definition ? BRIDGE_ADVICE : "");
    while (count--) error = error_prefix(error, "%s%s", count ? ", " : "", items[count]);
    return error_prefix(error, "no op%s ", plural(missing->count));
}

static oph_error *find_ops(struct survey *survey) {
    callee_list missing = {0};
    for (int64_t i = survey->resolved_count; i < survey->ops.count; i++) {
        struct callee *callee = survey->ops.items[i];
        const char *name = op_full_name(survey->arena, callee->domain, callee->name);
        NEED(name);
        const struct op *op =
            catalog_find_op(survey->catalog, name, callee->version ? callee->version : INT64_MAX);
        /* A full name alone does not tell "a.b" + "C" from "a" + "b.C". */
        callee->op = op && strcmp(op->info.name, callee->name) == 0 ? op : NULL;
        if (!callee->op) NEED(LIST_APPEND(survey->arena, &missing, callee));
    }
    return missing.count ? missing_ops_error(survey, &missing) : NULL;
}

static oph_error *check_versions(const struct survey *survey) {
    for (int64_t i = survey->resolved_count; i < survey->ops.count; i++) {
        const struct callee *callee = survey->ops.items[i];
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
