/* The views of a plugin. */
#include <inttypes.h>
#include <string.h>

#include "common/json_write.h"
#include "inspect.h"

static const struct {
    uint64_t flag;
    const char *name;
} op_traits[] = {
    {OPH_OP_EFFECT, "effect"},
    {OPH_OP_THREAD_SAFE, "thread-safe"},
    {OPH_OP_ALIASES_INPUT, "aliases input"},
    {OPH_OP_LOADS_RESOURCE, "loads a resource"},
    {OPH_OP_HAS_STATE, "has state"},
    {OPH_OP_PREPARES, "prepares inputs"},
};
enum { OP_TRAIT_COUNT = sizeof op_traits / sizeof *op_traits };

static int64_t resource_version(const oph_resource_type *type) {
    return type->version ? type->version : 1;
}

static const char *kernel_device(const oph_kernel *kernel) {
    return kernel->device ? kernel->device : "cpu";
}

/* How many devices of a kind this machine has; with none, `why` says why not. */
static int64_t count_devices(oph_host *host, const oph_device *kind, problem *why) {
    for (int64_t count = 0;; count++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%s:%" PRId64, kind->name, count);
        if (!succeeded(oph_host_find_device(host, name, NULL, NULL), why)) return count;
    }
}

/* ---- Text ---- */

static void print_device_kind(oph_host *host, const oph_device *kind) {
    problem why;
    int64_t count = count_devices(host, kind, &why);
    printf("devices of the kind %s: %" PRId64 "\n", kind->name, count);
    if (count == 0) printf("    %s\n", why.text);
}

static void print_indented(const char *text) {
    while (*text) {
        int length = (int)strcspn(text, "\n");
        printf("    %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

static void print_op(const oph_library_info *plugin, const oph_op_info *op) {
    printf("\n%s\n", op->signature);
    print_indented(op->doc);
    printf("    [since %" PRId64, op->since);
    if (strcmp(op->domain, plugin->domain) != 0) printf(", domain \"%s\"", op->domain);
    for (int i = 0; i < OP_TRAIT_COUNT; i++)
        if (op->flags & op_traits[i].flag) printf(", %s", op_traits[i].name);
    if (op->gradient) printf(", gradient %s", op->gradient);
    puts("]");
}

void print_plugin(oph_host *host, const oph_library_info *plugin) {
    printf("plugin %s\ndomain \"%s\", version %" PRId64 "\n", plugin->path, plugin->domain,
           plugin->domain_version);
    for (int64_t i = 0; i < plugin->resource_type_count; i++) {
        const oph_resource_type *type = plugin->resource_types[i];
        printf("resource type %s, version %" PRId64 "%s\n", type->name, resource_version(type),
               type->flags & OPH_RESOURCE_THREAD_SAFE ? ", thread-safe" : "");
    }
    for (int64_t i = 0; i < plugin->device_count; i++) print_device_kind(host, plugin->devices[i]);
    for (int64_t i = 0; i < plugin->kernel_count; i++) {
        const oph_kernel *kernel = plugin->kernels[i];
        printf("kernel of %s", kernel->op);
        if (kernel->since) printf("-%" PRId64, kernel->since);
        printf(" on %s, for %s\n", kernel_device(kernel),
               kernel->dtype ? oph_dtype_name(kernel->dtype) : "every type");
    }
    if (plugin->reload_warning) printf("warning: %s\n", plugin->reload_warning);
    for (int64_t i = 0; i < plugin->op_count; i++) print_op(plugin, plugin->ops[i]);
}

/* ---- JSON ---- */

static json_t *op_to_json(const oph_op_info *op) {
    json_t *traits = json_array();
    for (int i = 0; i < OP_TRAIT_COUNT; i++)
        if (op->flags & op_traits[i].flag) list_append(&traits, json_string(op_traits[i].name));
    return json_pack("{so so sI so so so so}", "name", json_from_text(op->name), "domain",
                     json_from_text(op->domain), "since", (json_int_t)op->since, "signature",
                     json_from_text(op->signature), "doc", json_from_text(op->doc), "traits",
                     traits, "gradient", json_from_text(op->gradient));
}

static json_t *resource_type_to_json(const oph_resource_type *type) {
    return json_pack("{so sI sb}", "name", json_from_text(type->name), "version",
                     (json_int_t)resource_version(type), "thread_safe",
                     (type->flags & OPH_RESOURCE_THREAD_SAFE) != 0);
}

static json_t *kernel_to_json(const oph_kernel *kernel) {
    return json_pack("{so sI so ss?}", "op", json_from_text(kernel->op), "since",
                     (json_int_t)kernel->since, "device", json_from_text(kernel_device(kernel)),
                     "dtype", kernel->dtype ? oph_dtype_name(kernel->dtype) : NULL);
}

static json_t *device_kind_to_json(oph_host *host, const oph_device *kind) {
    problem why;
    int64_t count = count_devices(host, kind, &why);
    return json_pack("{so sI so}", "name", json_from_text(kind->name), "count", (json_int_t)count,
                     "problem", json_from_text(count ? NULL : why.text));
}

json_t *plugin_to_json(oph_host *host, const oph_library_info *plugin) {
    json_t *ops = json_array();
    json_t *types = json_array();
    json_t *kernels = json_array();
    json_t *devices = json_array();
    for (int64_t i = 0; i < plugin->device_count; i++)
        list_append(&devices, device_kind_to_json(host, plugin->devices[i]));
    for (int64_t i = 0; i < plugin->op_count; i++) list_append(&ops, op_to_json(plugin->ops[i]));
    for (int64_t i = 0; i < plugin->resource_type_count; i++)
        list_append(&types, resource_type_to_json(plugin->resource_types[i]));
    for (int64_t i = 0; i < plugin->kernel_count; i++)
        list_append(&kernels, kernel_to_json(plugin->kernels[i]));
    return json_pack("{so so sI so so so so so}", "path", json_from_text(plugin->path), "domain",
                     json_from_text(plugin->domain), "version", (json_int_t)plugin->domain_version,
                     "ops", ops, "resource_types", types, "kernels", kernels, "devices", devices,
                     "reload_warning", json_from_text(plugin->reload_warning));
}
