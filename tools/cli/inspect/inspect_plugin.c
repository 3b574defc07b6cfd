/* The views of a plugin. */
#include <inttypes.h>
#include <string.h>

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
    {OPH_OP_HAS_DEFINITION, "has a definition"},
    {OPH_OP_REPLACES_DEFINITION, "replaces nodes"},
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
    if (op->definition) print_indented(op->definition);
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

static void print_op_json(json_printer *out, const oph_op_info *op) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "name", op->name);
    json_print_text(out, "domain", op->domain);
    json_print_integer(out, "since", op->since);
    json_print_text(out, "signature", op->signature);
    json_print_text(out, "doc", op->doc);
    json_print_open(out, "traits", '[');
    for (int i = 0; i < OP_TRAIT_COUNT; i++)
        if (op->flags & op_traits[i].flag) json_print_text(out, NULL, op_traits[i].name);
    json_print_close(out, ']');
    json_print_text(out, "gradient", op->gradient);
    json_print_text(out, "definition", op->definition);
    json_print_close(out, '}');
}

static void print_resource_type_json(json_printer *out, const oph_resource_type *type) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "name", type->name);
    json_print_integer(out, "version", resource_version(type));
    json_print_bool(out, "thread_safe", type->flags & OPH_RESOURCE_THREAD_SAFE);
    json_print_close(out, '}');
}

static void print_kernel_json(json_printer *out, const oph_kernel *kernel) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "op", kernel->op);
    json_print_integer(out, "since", kernel->since);
    json_print_text(out, "device", kernel_device(kernel));
    json_print_text(out, "dtype", kernel->dtype ? oph_dtype_name(kernel->dtype) : NULL);
    json_print_close(out, '}');
}

static void print_device_kind_json(json_printer *out, oph_host *host, const oph_device *kind) {
    problem why;
    int64_t count = count_devices(host, kind, &why);
    json_print_open(out, NULL, '{');
    json_print_text(out, "name", kind->name);
    json_print_integer(out, "count", count);
    json_print_text(out, "problem", count ? NULL : why.text);
    json_print_close(out, '}');
}

void print_plugin_json(oph_host *host, const oph_library_info *plugin) {
    json_printer *out = &(json_printer){.stream = stdout};
    json_print_open(out, NULL, '{');
    json_print_text(out, "path", plugin->path);
    json_print_text(out, "domain", plugin->domain);
    json_print_integer(out, "version", plugin->domain_version);
    json_print_open(out, "ops", '[');
    for (int64_t i = 0; i < plugin->op_count; i++) print_op_json(out, plugin->ops[i]);
    json_print_close(out, ']');
    json_print_open(out, "resource_types", '[');
    for (int64_t i = 0; i < plugin->resource_type_count; i++)
        print_resource_type_json(out, plugin->resource_types[i]);
    json_print_close(out, ']');
    json_print_open(out, "kernels", '[');
    for (int64_t i = 0; i < plugin->kernel_count; i++) print_kernel_json(out, plugin->kernels[i]);
    json_print_close(out, ']');
    json_print_open(out, "devices", '[');
    for (int64_t i = 0; i < plugin->device_count; i++)
        print_device_kind_json(out, host, plugin->devices[i]);
    json_print_close(out, ']');
    json_print_text(out, "reload_warning", plugin->reload_warning);
    json_print_close(out, '}');
}
