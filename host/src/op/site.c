/* Binding a node's attributes and arguments to an op. */
#include "op/site.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static void format_node(struct text *text, const struct location *location) {
    if (location->node) text_add(text, "node \"%s\" (", location->node);
    text_add(text, "%s%s%s%s", location->domain, *location->domain ? "." : "", location->op,
             location->node ? ")" : "");
}

const char *location_format(struct text *text, const struct location *location) {
    if (location->file && location->line)
        text_add(text, "%s:%" PRId64 ": ", location->file, location->line);
    else if (location->file)
        text_add(text, "%s: ", location->file);
    format_node(text, location);
    /* The outermost call is the one that the user can find in the graph. */
    const struct location *caller = location->caller;
    while (caller && caller->caller) caller = caller->caller;
    if (caller) {
        text_add(text, " under ");
        format_node(text, caller);
    }
    return text->data;
}

oph_error *location_error(const struct location *location, oph_error *error) {
    return error ? error_prefix(error, "%s: ", location_format(TEXT(1024), location)) : NULL;
}

static oph_error *resolve_path(struct arena *arena, oph_attribute *attribute, const char *folder) {
    oph_string path = attribute->strings[0];
    if (strlen(path.data) != (size_t)path.length)
        return error_new(OPH_INVALID_ARGUMENT, "the path in attribute \"%s\" has a zero byte",
                         attribute->name);
    if (!path.length || path.data[0] == '/') return NULL;
    char current[PATH_MAX];
    if (!folder && !(folder = getcwd(current, sizeof current)))
        return error_from_errno(errno, "cannot find the current folder for \"%s\"", path.data);
    oph_string *absolute = ARENA_NEW(arena, oph_string, 1);
    NEED(absolute && (absolute->data = arena_format(arena, "%s/%s",
                                                    strcmp(folder, "/") ? folder : "", path.data)));
    absolute->length = (int64_t)strlen(absolute->data);
    attribute->strings = absolute;
    return NULL;
}

/* Whether a value of one kind says all that is needed of another. Integers serve as floats, a
 * single item as a list, and an empty list as any list. */
static bool converts(const oph_attribute *given, int64_t kind) {
    bool is_list = given->kind >= OPH_ATTRIBUTE_INTS && given->kind <= OPH_ATTRIBUTE_STRINGS;
    if (given->kind == kind || (is_list && !given->count && kind >= OPH_ATTRIBUTE_INTS))
        return true;
    switch (kind) {
    case OPH_ATTRIBUTE_FLOAT: return given->kind == OPH_ATTRIBUTE_INT;
    case OPH_ATTRIBUTE_STRING:
    case OPH_ATTRIBUTE_PATH: return given->strings && !is_list;
    case OPH_ATTRIBUTE_INTS: return given->ints;
    case OPH_ATTRIBUTE_FLOATS: return given->ints || given->floats;
    case OPH_ATTRIBUTE_STRINGS: return given->strings;
    default: return false;
    }
}

static oph_error *convert(struct arena *arena, const oph_attribute **attribute, int64_t kind,
                          const char *folder) {
    const oph_attribute *given = *attribute;
    if (given->kind == kind && kind != OPH_ATTRIBUTE_PATH) return NULL;
    if (!converts(given, kind)) return attribute_wrong_kind(given, kind);
    oph_attribute changed = *given;
    changed.kind = kind;
    if (given->ints && (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS)) {
        float *floats = ARENA_NEW(arena, float, given->count);
        NEED(changed.floats = floats);
        for (int64_t i = 0; i < given->count; i++) floats[i] = (float)given->ints[i];
    }
    oph_attribute *copy = NULL;
    TRY(attribute_copy(arena, &changed, &copy));
    *attribute = copy;
    return kind == OPH_ATTRIBUTE_PATH ? resolve_path(arena, copy, folder) : NULL;
}

oph_error *site_bind_attributes(struct site *site, struct arena *arena,
                                const oph_attribute *const *given, int64_t count,
                                const char *folder) {
    const struct signature *signature = &site->op->signature;
    const oph_attribute **bound =
        ARENA_NEW(arena, const oph_attribute *, signature->attributes.count);
    NEED(site->attributes = bound);
    int64_t indexes[SIGNATURE_LIMIT];
    TRY(attributes_match(signature->attributes.items, signature->attributes.count, given, count,
                         indexes));
    for (int64_t i = 0; i < signature->attributes.count; i++) {
        const oph_attribute_info *info = &signature->attributes.items[i];
        bound[i] = indexes[i] < 0 ? info->default_value : given[indexes[i]];
        if (!bound[i]) continue;
        TRY(convert(arena, &bound[i], info->kind, folder));
        if (info->kind != OPH_ATTRIBUTE_TENSOR || bound[i]->tensor->dtype != OPH_BFLOAT16) continue;
        site->has_bfloat16_attribute = true;
        if (!signature->knows_bfloat16)
            return error_new(OPH_UNSUPPORTED,
                             "attribute \"%s\" is bfloat16, which the op does not know",
                             info->name);
    }
    return NULL;
}

static oph_error *bind_count(const struct argument_list *list, const char *side, int64_t given,
                             int64_t *out_count) {
    int64_t least = list->count;
    if (arguments_are_variadic(list))
        least -= argument_has(&list->items[list->count - 1], OPH_ARGUMENT_OPTIONAL);
    else if (given > list->count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "the node has %" PRId64 " %s%s, but the op has only %" PRId64, given, side,
                         plural(given), list->count);
    *out_count = given > least ? given : least;
    return NULL;
}

oph_error *site_bind_counts(struct site *site, int64_t input_count, int64_t output_count) {
    const struct signature *signature = &site->op->signature;
    TRY(bind_count(&signature->inputs, "input", input_count, &site->input_count));
    TRY(bind_count(&signature->outputs, "output", output_count, &site->output_count));
    int64_t inputs = site->input_count - arguments_fixed(&signature->inputs);
    int64_t outputs = site->output_count - arguments_fixed(&signature->outputs);
    if (!signature->pairs_items || inputs == outputs) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "\"%s\" has %" PRId64 " item%s, but \"%s\" has %" PRId64 "; they go in pairs",
                     signature->inputs.items[signature->inputs.count - 1].info.name, inputs,
                     plural(inputs),
                     signature->outputs.items[signature->outputs.count - 1].info.name, outputs);
}

/* A kernel of another plugin's op may be older than that op's signature. */
static bool knows_bfloat16(const struct site *site, const struct kernel *kernel) {
    return kernel->descriptor.dtype == OPH_BFLOAT16 || kernel->library == site->op->library ||
           kernel->library->info.flags & OPH_PLUGIN_BFLOAT16;
}

/* Where is such an op: the type of its first input says nothing of what its kernel moves. */
static bool starts_with_condition(const struct site *site) {
    const struct argument_list *inputs = &site->op->signature.inputs;
    return inputs->count > 1 && inputs->items[0].info.dtype_count == 1 &&
           inputs->items[0].info.dtypes[0] == OPH_BOOL;
}

const struct kernel *site_find_kernel(const struct site *site, const struct device *device,
                                      struct kernel_types types) {
    const oph_dtype dtype = types.first;
    const bool has_bfloat16 = types.has_bfloat16 || site->has_bfloat16_attribute;
    const struct kernel *best = NULL;
    for (int64_t i = 0; i < site->kernels.count; i++) {
        const struct kernel *kernel = site->kernels.items[i];
        if (strcmp(kernel->descriptor.device, device ? device->kind->descriptor.name : "cpu") != 0)
            continue;
        if (has_bfloat16 && !knows_bfloat16(site, kernel)) continue;
        if (kernel->descriptor.dtype == dtype) return kernel;
        if (dtype == OPH_BOOL && types.second && kernel->descriptor.dtype == types.second &&
            starts_with_condition(site))
            return kernel;
        if (!kernel->descriptor.dtype || !dtype) best = kernel;
    }
    return best;
}

/* A kernel from another process than its op's could not reach the op's state or instances. */
static oph_error *check_process(const struct op *op, const struct kernel *kernel) {
    if (kernel->library->worker == op->library->worker) return NULL;
    bool is_bound = op->library->worker || op_has(op, OPH_OP_HAS_STATE);
    const struct argument_list *lists[] = {&op->signature.inputs, &op->signature.outputs};
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < lists[side]->count; i++)
            is_bound |= lists[side]->items[i].resource != NULL;
    if (!is_bound) return NULL;
    return error_new(
        OPH_UNSUPPORTED,
        "its %s kernel is from %s, which runs in another process than %s; isolate both "
        "plugins, or neither",
        kernel->descriptor.device, kernel->library->name, op->library->name);
}

oph_error *site_choose_kernel(const struct site *site, struct kernel_types types,
                              struct compute *out_compute) {
    const struct op *op = site->op;
    const struct kernel *kernel = site_find_kernel(site, site->device, types);
    *out_compute = (struct compute){site->device ? NULL : op->descriptor.compute,
                                    op->descriptor.user_data, op->library};
    if (kernel) {
        TRY(check_process(op, kernel));
        out_compute->run = kernel->descriptor.compute;
        out_compute->library = kernel->library;
        if (kernel->descriptor.user_data) out_compute->user_data = kernel->descriptor.user_data;
    }
    if (out_compute->run ||
        (op_has(op, OPH_OP_ALIASES_INPUT) && (site->device || site->output_count == 1)))
        return NULL;
    if (!site->device && !site->kernels.count)
        return error_new(OPH_UNSUPPORTED, "the op has no CPU kernel; set its `compute`");
    const oph_dtype dtype = kernel_types_named(types);
    return error_new(OPH_UNSUPPORTED, "the op has no %s kernel%s%s",
                     site->device ? site->device->kind->descriptor.name : "CPU",
                     dtype ? " for " : "", dtype ? oph_dtype_name(dtype) : "");
}
