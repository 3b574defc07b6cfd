/* Checking and copying what a plugin declares. */
#include "op/library.h"

#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/sized.h"
#include "base/text.h"
#include "op/call.h"

const char *domain_canonical(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

const char *op_full_name(struct arena *arena, const char *domain, const char *name) {
    /* It is made for each op that is loaded, for which printf is too slow. */
    char *full = ARENA_NEW(arena, char, strlen(domain) + strlen(name) + 2);
    if (full) stpcpy(stpcpy(stpcpy(full, domain), *domain ? "." : ""), name);
    return full;
}

/* Replaces a string, unless it is NULL, with a copy. */
static bool keep(oph_library *library, const char **string) {
    return !*string || (*string = arena_string(&library->arena, *string));
}

/* The same for a list of strings that ends in NULL. */
static bool keep_list(oph_library *library, const char *const **list) {
    if (!*list) return true;
    size_t count = 0;
    while ((*list)[count]) count++;
    const char **copy = arena_copy(&library->arena, *list, (count + 1) * sizeof *copy);
    bool kept = copy != NULL;
    for (size_t i = 0; kept && i < count; i++) kept = keep(library, &copy[i]);
    *list = copy;
    return kept;
}

/* The full name for "Name" in `domain`, "domain.Name" or ".Name". */
static const char *qualify(oph_library *library, const char *domain, const char *name) {
    if (*name == '.') return arena_string(&library->arena, name + 1);
    return op_full_name(&library->arena, strchr(name, '.') ? "" : domain, name);
}

static oph_error *check_version(const char *what, int64_t *version) {
    if (*version < 0) return error_new(OPH_INVALID_ARGUMENT, "%s is %" PRId64, what, *version);
    if (*version == 0) *version = 1;
    return NULL;
}

/* ---- Resource types ---- */

static const struct resource_type *find_resource_type(const oph_library *library,
                                                      const char *name) {
    for (int64_t i = 0; i < library->resource_types.count; i++)
        if (strcmp(library->resource_types.items[i]->descriptor.name, name) == 0)
            return library->resource_types.items[i];
    return NULL;
}

static oph_error *add_resource_type(oph_library *library, const oph_resource_type *theirs) {
    struct resource_type *type = ARENA_NEW(&library->arena, struct resource_type, 1);
    NEED(type);
    oph_resource_type *descriptor = &type->descriptor;
    TRY(SIZED_READ(oph_resource_type, descriptor, theirs));
    TRY(sized_check_flags("oph_resource_type", descriptor->flags, OPH_RESOURCE_THREAD_SAFE));
    TRY(check_version("the version of a resource type", &descriptor->version));
    TRY(check_version("the state_version of a resource type", &descriptor->state_version));
    if (!descriptor->name) return error_new(OPH_INVALID_ARGUMENT, "a resource type has no name");
    if (!descriptor->save != !descriptor->restore)
        return error_new(OPH_INVALID_ARGUMENT,
                         "the resource type %s needs both `save` and `restore`, or neither",
                         descriptor->name);
    if (find_resource_type(library, descriptor->name))
        return error_new(OPH_ALREADY_EXISTS, "resource type \"%s\" is declared twice",
                         descriptor->name);
    type->code = &library->owner;
    type->worker = library->worker;
    call_serve_resource_type(type);
    NEED(keep(library, &descriptor->name) &&
         LIST_APPEND(&library->arena, &library->resource_types, type));
    return NULL;
}

/* ---- Ops ---- */

static oph_error *undeclared_type(const oph_library *library, const char *name) {
    struct text *declared = TEXT(512);
    for (int64_t i = 0; i < library->resource_types.count; i++) {
        text_separate(declared, ", ");
        text_append(declared, library->resource_types.items[i]->descriptor.name);
    }
    return error_new(OPH_NOT_FOUND,
                     "it uses resource<%s>, which is not among the plugin's resource_types (%s)%s",
                     name, declared->length ? declared->data : "it lists none",
                     declared->length ? "" : "; OPH_PLUGIN cannot, so write oph_plugin_entry out");
}

static oph_error *link_arguments(struct op *op, const struct argument_list *list,
                                 const oph_argument_info *const **out_infos) {
    const oph_argument_info **infos =
        ARENA_NEW(&op->library->arena, const oph_argument_info *, list->count);
    NEED(*out_infos = infos);
    for (int64_t i = 0; i < list->count; i++) {
        struct argument *argument = &list->items[i];
        infos[i] = &argument->info;
        if (argument_has(argument, OPH_ARGUMENT_MUTABLE)) op->info.flags |= OPH_OP_EFFECT;
        const char *name = argument->info.resource_type;
        if (name && !(argument->resource = find_resource_type(op->library, name)))
            return undeclared_type(op->library, name);
    }
    return NULL;
}

static oph_error *check_loading_op(struct op *op) {
    const struct signature *signature = &op->signature;
    if (signature->inputs.count || signature->outputs.count != 1 ||
        !signature->outputs.items[0].resource ||
        signature_find_attribute(signature, "shared_name") < 0)
        return NULL;
    const char *const needed[] = {"container", "shared_name"};
    for (int i = 0; i < 2; i++) {
        int64_t index = signature_find_attribute(signature, needed[i]);
        const oph_attribute_info *info = index < 0 ? NULL : &signature->attributes.items[index];
        if (!info || info->kind != OPH_ATTRIBUTE_STRING || !info->default_value)
            return error_new(OPH_INVALID_ARGUMENT,
                             "a loading op needs the attribute %s: string = \"\"", needed[i]);
    }
    if (signature->outputs.items[0].info.flags || op->descriptor.create)
        return error_new(OPH_INVALID_ARGUMENT,
                         "a loading op has one output that is always there, and no `create`");
    op->info.flags |= OPH_OP_LOADS_RESOURCE;
    return NULL;
}

static oph_error *check_definition(struct op *op) {
    const oph_op *descriptor = &op->descriptor;
    const struct signature *signature = &op->signature;
    bool replaces = op_has(op, OPH_OP_REPLACES_DEFINITION);
    if (descriptor->definition || descriptor->define) op->info.flags |= OPH_OP_HAS_DEFINITION;
    if (replaces && !descriptor->definition && !descriptor->spellings)
        return error_new(OPH_INVALID_ARGUMENT,
                         "OPH_OP_REPLACES_DEFINITION needs a `definition` or `spellings`");
    if (descriptor->spellings && !replaces)
        return error_new(OPH_INVALID_ARGUMENT, "`spellings` need OPH_OP_REPLACES_DEFINITION");
    if (replaces && op_has(op, OPH_OP_EFFECT | OPH_OP_ALIASES_INPUT))
        return error_new(OPH_INVALID_ARGUMENT,
                         "an op that has an effect, or aliases its input, replaces no nodes");
    if (descriptor->in_place_inputs &&
        (descriptor->in_place_inputs >> signature->inputs.count || !signature->outputs.count))
        return error_new(OPH_INVALID_ARGUMENT,
                         "`in_place_inputs` needs an output, and an input for each of its bits");
    return NULL;
}

static oph_error *check_callbacks(struct op *op) {
    const oph_op *descriptor = &op->descriptor;
    const struct signature *signature = &op->signature;
    if (descriptor->destroy && !descriptor->create)
        return error_new(OPH_INVALID_ARGUMENT, "it has `destroy` but no `create`");
    if (op_has(op, OPH_OP_ALIASES_INPUT) &&
        (!signature->inputs.count || !signature->outputs.count ||
         (signature->inputs.items[0].info.flags | signature->outputs.items[0].info.flags) &
             OPH_ARGUMENT_OPTIONAL))
        return error_new(
            OPH_INVALID_ARGUMENT,
            "OPH_OP_ALIASES_INPUT needs a first input and output that are not optional");
    TRY(check_definition(op));
    if (descriptor->create) op->info.flags |= OPH_OP_HAS_STATE;
    if (descriptor->prepare) op->info.flags |= OPH_OP_PREPARES;
    return check_loading_op(op);
}

static oph_error *describe_op(struct op *op) {
    const oph_op *descriptor = &op->descriptor;
    const struct signature *signature = &op->signature;
    const oph_attribute_info **attributes =
        ARENA_NEW(&op->library->arena, const oph_attribute_info *, signature->attributes.count);
    NEED(attributes);
    for (int64_t i = 0; i < signature->attributes.count; i++)
        attributes[i] = &signature->attributes.items[i];
    op->info = (oph_op_info){
        .size = sizeof op->info,
        .domain = descriptor->domain,
        .name = signature->name,
        .since = descriptor->since,
        .flags = descriptor->flags,
        .signature = descriptor->signature,
        .doc = descriptor->doc ? descriptor->doc : "",
        .gradient = descriptor->gradient,
        .samples = descriptor->samples,
        .input_count = signature->inputs.count,
        .output_count = signature->outputs.count,
        .attributes = attributes,
        .attribute_count = signature->attributes.count,
        .definition = descriptor->definition,
    };
    TRY(link_arguments(op, &signature->inputs, &op->info.inputs));
    TRY(link_arguments(op, &signature->outputs, &op->info.outputs));
    return check_callbacks(op);
}

static oph_error *raise_domain_version(oph_library *library, const char *domain, int64_t version) {
    int64_t *newest = map_get(&library->domains, domain);
    if (!newest)
        NEED((newest = ARENA_NEW(&library->arena, int64_t, 1)) &&
             map_put(&library->arena, &library->domains, domain, newest));
    if (*newest < version) *newest = version;
    return NULL;
}

static oph_error *index_op(oph_library *library, struct op *op) {
    op->namesake = map_get(&library->ops, op->full_name);
    for (const struct op *other = op->namesake; other; other = other->namesake)
        if (other->info.since == op->info.since)
            return error_new(OPH_ALREADY_EXISTS, "version %" PRId64 " is declared twice",
                             op->info.since);
    NEED(map_put(&library->arena, &library->ops, op->full_name, op));
    return raise_domain_version(library, op->info.domain, op->info.since);
}

/* The versions of an op often have one signature, and follow one another in a plugin's list. */
static oph_error *read_signature(struct op *op, const struct op *previous) {
    oph_library *library = op->library;
    if (previous && strcmp(previous->descriptor.signature, op->descriptor.signature) == 0) {
        op->descriptor.signature = previous->descriptor.signature;
        op->signature = previous->signature;
        return NULL;
    }
    NEED(keep(library, &op->descriptor.signature));
    return signature_parse(&library->arena, op->descriptor.signature,
                           library->info.flags & OPH_PLUGIN_BFLOAT16, &op->signature);
}

static oph_error *add_op(oph_library *library, const oph_op *theirs, const struct op *previous,
                         const oph_op_info **out_info) {
    struct op *op = ARENA_NEW(&library->arena, struct op, 1);
    NEED(op);
    op->library = library;
    oph_op *descriptor = &op->descriptor;
    TRY(SIZED_READ(oph_op, descriptor, theirs));
    TRY(sized_check_flags("oph_op", descriptor->flags,
                          OPH_OP_EFFECT | OPH_OP_THREAD_SAFE | OPH_OP_ALIASES_INPUT |
                              OPH_OP_REPLACES_DEFINITION));
    TRY(check_version("the `since` of an op", &descriptor->since));
    if (!descriptor->signature) return error_new(OPH_INVALID_ARGUMENT, "an op has no signature");
    descriptor->domain =
        descriptor->domain ? domain_canonical(descriptor->domain) : library->info.domain;
    NEED(keep(library, &descriptor->doc) && keep(library, &descriptor->domain) &&
         keep(library, &descriptor->gradient) && keep(library, &descriptor->samples) &&
         keep(library, &descriptor->definition) && keep_list(library, &descriptor->spellings));
    TRY(read_signature(op, previous));
    NEED(op->full_name = op_full_name(&library->arena, descriptor->domain, op->signature.name));
    if (descriptor->gradient)
        NEED(op->gradient_name = qualify(library, descriptor->domain, descriptor->gradient));
    oph_error *error = describe_op(op);
    if (!error) error = index_op(library, op);
    *out_info = &op->info;
    return error ? error_prefix(error, "op \"%s\": ", op->full_name) : NULL;
}

/* ---- The plugin ---- */

static oph_error *add_kernel(oph_library *library, const oph_kernel *theirs) {
    struct kernel kernel = {.library = library};
    oph_kernel *descriptor = &kernel.descriptor;
    TRY(SIZED_READ(oph_kernel, descriptor, theirs));
    if (!descriptor->op || !descriptor->compute)
        return error_new(OPH_INVALID_ARGUMENT, "a kernel needs both `op` and `compute`");
    if (descriptor->dtype && dtype_index(descriptor->dtype) < 0)
        return error_new(OPH_UNSUPPORTED, "a kernel of \"%s\" has the unknown dtype 0x%x",
                         descriptor->op, (unsigned)descriptor->dtype);
    if (!descriptor->device) descriptor->device = "cpu";
    NEED((descriptor->op = qualify(library, library->info.domain, descriptor->op)) &&
         keep(library, &descriptor->device) &&
         LIST_APPEND(&library->arena, &library->kernels, kernel));
    return NULL;
}

static oph_error *check_plugin(oph_plugin *ours, const oph_plugin *theirs) {
    oph_error *error = SIZED_READ(oph_plugin, ours, theirs);
    /* If the plugin says which version it needs, that is a better error than an unknown field. */
    if (SIZED_HAS(oph_plugin, theirs, oldest_api_version) &&
        theirs->oldest_api_version > OPH_API_VERSION) {
        bool says_why = SIZED_HAS(oph_plugin, theirs, needed_feature) && theirs->needed_feature;
        oph_error_release(error);
        return error_new(OPH_UNSUPPORTED,
                         "it needs %s from API version %" PRId64 ", but this host has version %d; "
                         "use a newer ophost",
                         says_why ? theirs->needed_feature : "functions",
                         theirs->oldest_api_version, OPH_API_VERSION);
    }
    TRY(error);
    if (!ours->domain) return error_new(OPH_INVALID_ARGUMENT, "its descriptor names no domain");
    return sized_check_flags("oph_plugin", ours->flags,
                             OPH_PLUGIN_UNLOADABLE | OPH_PLUGIN_BFLOAT16);
}

static oph_error *add_parts(oph_library *library, const oph_plugin *plugin) {
    oph_library_info *info = &library->info;
    for (int64_t i = 0; plugin->resource_types && plugin->resource_types[i]; i++)
        TRY(add_resource_type(library, plugin->resource_types[i]));
    while (plugin->ops && plugin->ops[info->op_count]) info->op_count++;
    const oph_op_info **ops = ARENA_NEW(&library->arena, const oph_op_info *, info->op_count);
    NEED(info->ops = ops);
    for (int64_t i = 0; plugin->ops && plugin->ops[i]; i++)
        TRY(add_op(library, plugin->ops[i], i ? CONTAINER_OF(ops[i - 1], struct op, info) : NULL,
                   &ops[i]));
    for (int64_t i = 0; plugin->kernels && plugin->kernels[i]; i++)
        TRY(add_kernel(library, plugin->kernels[i]));
    for (int64_t i = 0; plugin->devices && plugin->devices[i]; i++)
        TRY(device_kind_add(library, plugin->devices[i]));
    return NULL;
}

static oph_error *list_parts(oph_library *library) {
    oph_library_info *info = &library->info;
    info->resource_type_count = library->resource_types.count;
    info->kernel_count = library->kernels.count;
    const oph_resource_type **types =
        ARENA_NEW(&library->arena, const oph_resource_type *, info->resource_type_count);
    const oph_kernel **kernels = ARENA_NEW(&library->arena, const oph_kernel *, info->kernel_count);
    info->device_count = library->device_kinds.count;
    const oph_device **devices = ARENA_NEW(&library->arena, const oph_device *, info->device_count);
    NEED((info->resource_types = types) && (info->kernels = kernels) && (info->devices = devices));
    for (int64_t i = 0; i < info->device_count; i++)
        devices[i] = &library->device_kinds.items[i]->descriptor;
    for (int64_t i = 0; i < info->resource_type_count; i++)
        types[i] = &library->resource_types.items[i]->descriptor;
    for (int64_t i = 0; i < info->kernel_count; i++)
        kernels[i] = &library->kernels.items[i].descriptor;
    return NULL;
}

static oph_error *fill(oph_library *library, const oph_plugin *theirs,
                       struct library_source source) {
    oph_plugin plugin;
    TRY(check_plugin(&plugin, theirs));
    oph_library_info *info = &library->info;
    *info = (oph_library_info){
        .size = sizeof *info,
        .path = source.path,
        .domain = domain_canonical(plugin.domain),
        .generation = source.generation,
        .flags = plugin.flags,
        .reload_warning = source.reload_warning,
    };
    NEED(keep(library, &info->path) && keep(library, &info->domain) &&
         keep(library, &info->reload_warning));
    library->name = path_file_name(info->path);

    TRY(add_parts(library, &plugin));
    if (plugin.domain_version)
        TRY(raise_domain_version(library, info->domain, plugin.domain_version));
    const int64_t *version = map_get(&library->domains, info->domain);
    info->domain_version = version ? *version : 1;
    return list_parts(library);
}

/* Comes first, since user data is released whatever becomes of the registration. */
static bool adopt_user_data(struct arena *arena, const oph_plugin *plugin) {
    bool adopted = true;
    if (!SIZED_HAS(oph_plugin, plugin, ops)) return true;
    for (const oph_op *const *op = plugin->ops; op && *op; op++)
        if (SIZED_HAS(oph_op, *op, release_user_data) && (*op)->release_user_data)
            adopted &= arena_defer(arena, (*op)->release_user_data, (*op)->user_data);
    return adopted;
}

static void add_to_host(oph_host *host, oph_library *library) {
    lock_acquire(&host->isolated_lock);
    library->next = host->libraries;
    host->libraries = library;
    lock_release(&host->isolated_lock);
}

/* One that failed to load is not there. */
static void remove_from_host(oph_host *host, const oph_library *library) {
    lock_acquire(&host->isolated_lock);
    oph_library **link = &host->libraries;
    while (*link && *link != library) link = &(*link)->next;
    if (*link) *link = library->next;
    lock_release(&host->isolated_lock);
}

oph_library *library_next(oph_host *host, oph_library *previous) {
    lock_acquire(&host->isolated_lock);
    oph_library *library = previous ? previous->next : host->libraries;
    while (library && !owner_try_retain(&library->owner)) library = library->next;
    lock_release(&host->isolated_lock);
    oph_library_release(previous);
    return library;
}

static void free_library(struct owner *owner) {
    host_free(CONTAINER_OF(owner, oph_library, allocated.owner));
}

static void destroy(struct owner *owner) {
    oph_library *library = CONTAINER_OF(owner, oph_library, owner);
    oph_host *host = library->arena.host;
    remove_from_host(host, library);
    struct float_mode mode = float_mode_get();
    arena_free(&library->arena); /* calls each release_user_data */
    float_mode_set(mode);
    owner_release(library->module);
    host->library_count--;
    owner_release(&library->allocated.owner);
}

oph_error *library_create(oph_host *host, const oph_plugin *plugin, struct library_source source,
                          oph_library **out_library) {
    struct arena arena = {.host = host};
    oph_library *library =
        adopt_user_data(&arena, plugin) ? host_allocate(host, sizeof *library) : NULL;
    if (!library) {
        arena_free(&arena);
        owner_release(source.module);
        return error_no_memory();
    }
    owner_init(&library->owner, destroy);
    owner_init(&library->allocated.owner, free_library);
    library->arena = arena;
    library->module = source.module;
    library->worker = source.worker;
    host->library_count++;
    oph_error *error = fill(library, plugin, source);
    if (error)
        oph_library_release(library);
    else
        add_to_host(host, *out_library = library);
    return error;
}

const oph_library_info *oph_library_describe(const oph_library *library) {
    return library ? &library->info : NULL;
}

void oph_library_retain(oph_library *library) {
    if (library) owner_retain(&library->owner);
}

void oph_library_release(oph_library *library) {
    if (library) owner_release(&library->owner);
}
