/* The bridge's entry point, which adds the plugins that a session's options name.
 *
 * ONNX Runtime never says when it is done with a custom domain, and refuses two of one name. So
 * there is one for each name and set of ops, which all sessions share and which is never released.
 */
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "custom_op.h"
#include "names.h"

enum { MAX_PLUGINS = 256 };

struct plugins {
    const bridge_plugin *items[MAX_PLUGINS];
    size_t count;
};

struct member {
    const bridge_op *op;
    struct custom_op *choices;
};

struct domain {
    struct domain *next;
    const OrtApiBase *base;
    struct ort ort;
    int64_t assumed_version;
    uint64_t digest;             /* the same for the same builds, in any host */
    struct plugins with_kernels; /* which may be for these ops, on CUDA */
    OrtCustomOpDomain *custom;
    size_t count;
    struct member members[]; /* sorted by the address of the op */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct domain *domains;

BRIDGE_HOLD_OVER_FORK(lock)

static bool read_entry(const struct ort *ort, const OrtSessionOptions *options, const char *key,
                       char value[PATH_MAX]) {
    size_t size = PATH_MAX;
    return ort_succeeded(ort, ort->GetSessionConfigEntry(options, key, value, &size));
}

/* Copies the name, and reads the entry whose key is its own and then ".isolated". */
static bridge_error *read_request(const struct ort *ort, const OrtSessionOptions *options,
                                  const char *key, const char *name, bridge_request *request) {
    static const oph_worker_options worker = {.size = sizeof worker};
    char switch_key[64];
    char value[PATH_MAX];
    snprintf(switch_key, sizeof switch_key, "%s.isolated", key);
    bool is_isolated = read_entry(ort, options, switch_key, value) && strcmp(value, "0") != 0;
    *request = (bridge_request){strdup(name), is_isolated ? &worker : NULL};
    if (is_isolated && strcmp(value, "1") != 0)
        return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s must be 0 or 1, not \"%s\"", switch_key,
                                value);
    return request->plugin ? NULL : oph_bridge_no_memory();
}

/* Reads "ophost.plugin", "ophost.plugin.1" and so on. An entry cannot be removed, so an empty one
 * is passed over. */
static bridge_error *read_requests(const struct ort *ort, const OrtSessionOptions *options,
                                   bridge_request *requests, int64_t *count) {
    char key[32] = "ophost.plugin";
    char name[PATH_MAX];
    for (int next = 1; read_entry(ort, options, key, name); next++) {
        if (*name && *count == MAX_PLUGINS)
            return oph_bridge_error(OPH_LIMIT_EXCEEDED, "more than %d plugins", MAX_PLUGINS);
        if (*name) BRIDGE_TRY(read_request(ort, options, key, name, &requests[(*count)++]));
        snprintf(key, sizeof key, "ophost.plugin.%d", next);
    }
    if (*count) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT,
                            "no plugin is named; before registering the ophost bridge, set the "
                            "session config entry \"ophost.plugin\" to a plugin's path or domain");
}

static bridge_error *load_plugins(const struct ort *ort, const OrtSessionOptions *options,
                                  struct plugins *plugins) {
    bridge_request requests[MAX_PLUGINS];
    const bridge_plugin *loaded[MAX_PLUGINS];
    int64_t count = 0;
    bridge_error *error = read_requests(ort, options, requests, &count);
    if (!error) error = oph_bridge_load_together(requests, count, loaded);
    for (int64_t i = 0; i < count; i++) {
        free((char *)requests[i].plugin);
        bool is_new = !error;
        for (size_t j = 0; j < plugins->count; j++) is_new &= plugins->items[j] != loaded[i];
        if (is_new) plugins->items[plugins->count++] = loaded[i];
    }
    return error;
}

/* ---- Domains ---- */

/* ONNX Runtime has the standard operators already. */
static bool is_offered(const bridge_op *op) {
    return *op->info->domain && oph_onnxruntime_name_clash(op->info) != CLASH_ALWAYS;
}

/* Without the entry, a model gets the newest version of each op, or is refused if it imports less.
 */
static bridge_error *read_version(const struct ort *ort, const OrtSessionOptions *options,
                                  const char *name, int64_t *out_version) {
    char key[PATH_MAX];
    char text[PATH_MAX];
    snprintf(key, sizeof key, "ophost.version.%s", name);
    *out_version = INT64_MAX;
    if (!read_entry(ort, options, key, text)) return NULL;
    char *end = NULL;
    *out_version = strtoll(text, &end, 10);
    if (!*end && *out_version > 0) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s must be a version, not \"%s\"", key, text);
}

static bool clashes_if_optimized(const struct domain *domain) {
    for (size_t i = 0; i < domain->count; i++)
        if (oph_onnxruntime_name_clash(domain->members[i].op->info) == CLASH_IF_OPTIMIZED)
            return true;
    return false;
}

static int compare_members(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const struct member *)left)->op;
    uintptr_t b = (uintptr_t)((const struct member *)right)->op;
    return (a > b) - (a < b);
}

static struct domain *gather(const struct plugins *plugins, const char *name) {
    size_t most = 0;
    for (size_t i = 0; i < plugins->count; i++) most += (size_t)plugins->items[i]->info->op_count;
    struct domain *domain = calloc(1, sizeof *domain + most * sizeof(struct member));
    if (!domain) return NULL;
    for (size_t i = 0; i < plugins->count; i++)
        for (int64_t j = 0; j < plugins->items[i]->info->op_count; j++) {
            const bridge_op *op = &plugins->items[i]->ops[j];
            if (!is_offered(op) || strcmp(op->info->domain, name) != 0) continue;
            domain->members[domain->count++].op = op;
            domain->digest += plugins->items[i]->digest + 1;
        }
    for (size_t i = 0; i < plugins->count; i++)
        if (plugins->items[i]->info->kernel_count)
            domain->with_kernels.items[domain->with_kernels.count++] = plugins->items[i];
    qsort(domain->members, domain->count, sizeof(struct member), compare_members);
    return domain;
}

static bool is_same(const struct domain *a, const struct domain *b) {
    bool same = a->base == b->base && a->assumed_version == b->assumed_version &&
                a->count == b->count && memcmp(&a->ort, &b->ort, sizeof a->ort) == 0 &&
                memcmp(&a->with_kernels, &b->with_kernels, sizeof a->with_kernels) == 0;
    for (size_t i = 0; same && i < a->count; i++) same = a->members[i].op == b->members[i].op;
    return same;
}

static bridge_error *build(struct domain *domain, const char *name) {
    const struct ort *ort = &domain->ort;
    ORT_TRY(CreateCustomOpDomain(name, &domain->custom));
    for (size_t i = 0; i < domain->count; i++) {
        struct member *member = &domain->members[i];
        int64_t count = 0;
        BRIDGE_TRY(
            custom_ops_create(ort, member->op, domain->assumed_version, &member->choices, &count));
        BRIDGE_TRY(custom_ops_add_cuda(domain->with_kernels.items, domain->with_kernels.count,
                                       &member->choices, &count));
        for (int64_t j = 0; j < count; j++)
            ORT_TRY(CustomOpDomain_Add(domain->custom, &member->choices[j].base));
    }
    return NULL;
}

static void discard(struct domain *domain) {
    if (domain->custom) domain->ort.ReleaseCustomOpDomain(domain->custom);
    for (size_t i = 0; i < domain->count; i++) free(domain->members[i].choices);
    free(domain);
}

/* Replaces `*domain` with an equal one that was built before, or else builds and keeps it. */
static bridge_error *share(struct domain **domain, const char *name) {
    struct domain *wanted = *domain;
    pthread_mutex_lock(&lock);
    struct domain *found = domains;
    while (found && !is_same(found, wanted)) found = found->next;
    bridge_error *error = found ? NULL : build(wanted, name);
    if (!found && !error) {
        wanted->next = domains;
        found = domains = wanted;
    }
    pthread_mutex_unlock(&lock);
    if (found != wanted) discard(wanted);
    *domain = found;
    return error;
}

/* An entry in the options notes each domain that they have, which makes a second call harmless. */
static bridge_error *add_domain(const OrtApiBase *base, const struct ort *ort,
                                OrtSessionOptions *options, const struct plugins *plugins,
                                const char *name) {
    int64_t version = 0;
    BRIDGE_TRY(read_version(ort, options, name, &version));
    struct domain *domain = gather(plugins, name);
    if (!domain) return oph_bridge_no_memory();
    domain->base = base;
    domain->ort = *ort;
    domain->assumed_version = version;
    BRIDGE_TRY(share(&domain, name));
    if (clashes_if_optimized(domain))
        ORT_TRY(SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
    char key[PATH_MAX];
    char mark[48];
    char noted[PATH_MAX];
    snprintf(key, sizeof key, "ophost.registered.%s", name);
    snprintf(mark, sizeof mark, "%" PRIx64 " %" PRId64, domain->digest, version);
    if (!read_entry(ort, options, key, noted)) {
        ORT_TRY(AddSessionConfigEntry(options, key, mark));
        ORT_TRY(AddCustomOpDomain(options, domain->custom));
    } else if (strcmp(noted, mark) != 0) {
        return oph_bridge_error(OPH_ALREADY_EXISTS,
                                "these options have the domain \"%s\" already, and ONNX Runtime "
                                "cannot add to one; register all of its plugins in one call",
                                name);
    }
    return NULL;
}

/* A later call may take the plugins of an earlier one to another host, and their domains cannot be
 * replaced. So it is this entry that tells a kernel its host. */
static bridge_error *note_host(const struct ort *ort, OrtSessionOptions *options, int64_t number) {
    char text[32];
    char noted[PATH_MAX];
    snprintf(text, sizeof text, "%" PRId64, number);
    if (read_entry(ort, options, HOST_ENTRY, noted) ? strcmp(noted, text) != 0 : number)
        ORT_TRY(AddSessionConfigEntry(options, HOST_ENTRY, text));
    return NULL;
}

static bridge_error *add_plugins(const OrtApiBase *base, const struct ort *ort,
                                 OrtSessionOptions *options) {
    struct plugins plugins = {0};
    BRIDGE_TRY(load_plugins(ort, options, &plugins));
    for (size_t i = 0; i < plugins.count; i++) {
        const bridge_plugin *plugin = plugins.items[i];
        const char *last = "";
        for (int64_t j = 0; j < plugin->info->op_count; j++) {
            const bridge_op *op = &plugin->ops[j];
            if (!is_offered(op) || strcmp(op->info->domain, last) == 0) continue;
            BRIDGE_TRY(add_domain(base, ort, options, &plugins, last = op->info->domain));
        }
    }
    return plugins.count ? note_host(ort, options, plugins.items[0]->host_number) : NULL;
}

OPH_EXPORT OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    struct ort ort;
    OrtStatus *status = ort_read_table(base, &ort);
    return status ? status : ort_status(&ort, add_plugins(base, &ort, options));
}
