/* Loads the plugins under check, and lists their ops. */
#include "subject.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include <uninstalled/host_private.h>

#include "child.h"
#include "common/pip_plugins.h"
#include "keep.h"
#include "monitor/callback.h"
#include "monitor/proxy.h"

/* ---- Hosts ---- */

enum { DATA_ALIGNMENT = 64 }; /* of all the memory that the host gives a plugin */

/* A plugin with resources could keep a handle or an attribute for too long. */
static bool guards_host_objects;

static void *allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    if (failure_is_due("an allocation of the host's was made to fail", true)) return NULL;
    const bool is_data = alignment == DATA_ALIGNMENT;
    const struct block *block =
        is_data || guards_host_objects
            ? heap_allocate(is_data ? BLOCK_HOST_DATA : BLOCK_HOST_OBJECT, bytes, alignment, NULL)
            : NULL;
    return block ? block->start : memalign(alignment, bytes);
}

static void release(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data, (void)bytes;
    struct block *block = heap_find(memory);
    if (block)
        heap_free(block, memory, block->kind);
    else
        free(memory);
}

static void watch_log(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level == OPH_LOG_ERROR && strstr(message, "holds no reference"))
        child_fail_here("released twice: %s", message);
}

static void load_plugin(struct subject *subject, int index) {
    const int first_new_object = object_count();
    oph_library *library = NULL;
    struct callback loading;
    callback_enter(&loading, NULL, NULL,
                   "loading the plugin (its constructors, and its entry, whose lists must end in "
                   "NULL)",
                   0);
    oph_error *error =
        oph_host_load_plugin(subject->catalog, subject->settings->plugins[index], &library);
    float_mode_restore(&loading.float_mode); /* as any host does */
    callback_leave(&loading);
    if (error) child_fail("%s", oph_error_message(error));
    subject->library = oph_library_describe(library);
    oph_library_release(library); /* the catalog keeps it */
    for (int i = 0; i < subject->library_count; i++)
        if (subject->libraries[i] == subject->library) return;
    subject->libraries[subject->library_count++] = subject->library;
    subject->object = find_plugin_object(first_new_object);
    if (!subject->object)
        child_give_up("%s is not among the process's objects", subject->library->path);
    object_claim(subject->object);
    error = proxy_register(subject->host, subject->object, subject->library);
    if (error) child_fail("a second host cannot load it: %s", oph_error_message(error));
}

/* Definitions use the standard ops. Loaded in the midst of a check, those would look like a leak.
 */
static void load_standard_ops(const struct subject *subject) {
    const oph_op_info *op = NULL;
    for (int64_t i = 0; (op = subject_op_at(subject, i)); i++)
        if (op->flags & (OPH_OP_HAS_DEFINITION | OPH_OP_REPLACES_DEFINITION)) break;
    /* The plugin under check may be a build of them. If they are missing, each run says so. */
    if (op && *subject->library->domain)
        oph_error_release(oph_host_load_plugin(subject->host, "std", NULL));
}

void subject_open(struct subject *subject, const struct settings *settings) {
    *subject = (struct subject){.settings = settings};
    oph_host_options options = {.size = sizeof options,
                                .threads = 1,
                                .user_data = settings->installed,
                                .find_plugin = pip_plugins_find};
    child_require(oph_host_create(&options, &subject->catalog));
    options.flags = OPH_HOST_NO_REWRITES;
    options.allocate = allocate;
    options.free = release;
    options.log = watch_log;
    child_require(oph_host_create(&options, &subject->host));
    for (int i = 0; i < settings->plugin_count; i++) load_plugin(subject, i);
    load_standard_ops(subject);
    guards_host_objects = subject->library->resource_type_count > 0;
    subject->blocks_at_load = heap_live_blocks();
}

bool subject_keeps_memory(const struct subject *subject) {
    return heap_live_blocks() > subject->blocks_at_load;
}

/* ---- Ops ---- */

bool op_is_called(const oph_op_info *op, const char *name) {
    size_t length = strlen(op->domain);
    if (strncmp(name, op->domain, length) == 0 && name[length] == '.') name += length + 1;
    return strcmp(name, op->name) == 0;
}

int64_t op_find_attribute(const oph_op_info *op, const char *name) {
    for (int64_t i = 0; i < op->attribute_count; i++)
        if (strcmp(op->attributes[i]->name, name) == 0) return i;
    return -1;
}

/* The host has put the domain before the kernel's op, unless that is ONNX's own. */
bool kernel_serves(const oph_kernel *kernel, const oph_op_info *op) {
    return op_is_called(op, kernel->op) && (!kernel->since || kernel->since == op->since) &&
           (strchr(kernel->op, '.') || !op->domain[0]);
}

static bool has_kernel_for(const oph_library_info *library, const oph_op_info *op) {
    for (int64_t i = 0; i < library->kernel_count; i++)
        if (kernel_serves(library->kernels[i], op)) return true;
    return false;
}

const oph_op_info *subject_op_at(const struct subject *subject, int64_t index) {
    for (int i = subject->library_count - 1; i >= 0; i--) {
        if (index < subject->libraries[i]->op_count) return subject->libraries[i]->ops[index];
        index -= subject->libraries[i]->op_count;
    }
    return NULL;
}

const oph_library_info *subject_library_of(const struct subject *subject, const oph_op_info *op) {
    for (int i = 0; i < subject->library_count; i++)
        for (int64_t j = 0; j < subject->libraries[i]->op_count; j++)
            if (subject->libraries[i]->ops[j] == op) return subject->libraries[i];
    return subject->library;
}

const oph_op_info *subject_find_op(const struct subject *subject, int64_t index) {
    const char *only_op = subject->settings->only_op;
    const oph_op_info *op = NULL;
    for (int64_t i = 0; (op = subject_op_at(subject, i)); i++) {
        if (only_op && !op_is_called(op, only_op)) continue;
        if (subject_library_of(subject, op) != subject->library &&
            !has_kernel_for(subject->library, op))
            continue;
        if (index-- == 0) break;
    }
    return op;
}

const char *subject_name_op(const struct subject *subject, const oph_op_info *op) {
    const char *name = keep_text("%s%s%s", op->domain, op->domain[0] ? "." : "", op->name);
    const oph_op_info *other = NULL;
    for (int64_t i = 0; (other = subject_op_at(subject, i)); i++)
        if (other != op && strcmp(other->domain, op->domain) == 0 && op_is_called(other, name))
            return keep_text("%s-%" PRId64, name, op->since);
    return name;
}

/* ---- Resource types ---- */

static bool names_type(const oph_argument_info *const *arguments, int64_t count, const char *type,
                       uint64_t unless) {
    for (int64_t i = 0; i < count; i++)
        if (arguments[i]->resource_type && !(arguments[i]->flags & unless) &&
            (!type || strcmp(arguments[i]->resource_type, type) == 0))
            return true;
    return false;
}

bool op_takes(const oph_op_info *op, const char *type) {
    return names_type(op->inputs, op->input_count, type, 0);
}

bool op_needs(const oph_op_info *op, const char *type) {
    return names_type(op->inputs, op->input_count, type, OPH_ARGUMENT_OPTIONAL);
}

bool op_gives(const oph_op_info *op, const char *type) {
    return names_type(op->outputs, op->output_count, type, 0);
}

static const oph_argument_info *argument_at(const oph_op_info *op, int64_t index) {
    return index < op->input_count ? op->inputs[index] : op->outputs[index - op->input_count];
}

const char *op_resource_type(const oph_op_info *op) {
    for (int64_t i = 0; i < op->input_count + op->output_count; i++)
        if (argument_at(op, i)->resource_type) return argument_at(op, i)->resource_type;
    return NULL;
}

static bool share_a_type(const oph_op_info *first, const oph_op_info *second) {
    for (int64_t i = 0; i < first->input_count + first->output_count; i++) {
        const char *type = argument_at(first, i)->resource_type;
        if (type && (op_takes(second, type) || op_gives(second, type))) return true;
    }
    return false;
}

bool family_has(const struct family *family, const oph_op_info *op) {
    for (int i = 0; i < family->count; i++)
        if (family->ops[i] == op) return true;
    return false;
}

static void grow_family(const struct subject *subject, struct family *family) {
    const oph_op_info *op = NULL;
    for (int member = 0; member < family->count; member++)
        for (int64_t i = 0; family->count < MOST_FAMILY_OPS && (op = subject_op_at(subject, i));
             i++)
            if (!family_has(family, op) && share_a_type(family->ops[member], op))
                family->ops[family->count++] = op;
}

/* It is found twice, so that it is in one order whichever of its ops it is found from. */
struct family subject_find_family(const struct subject *subject, const oph_op_info *op) {
    struct family family = {{op}, 1};
    grow_family(subject, &family);
    int64_t first = 0;
    while (!family_has(&family, subject_op_at(subject, first))) first++;
    family = (struct family){{subject_op_at(subject, first)}, 1};
    grow_family(subject, &family);
    return family;
}

const oph_resource_type *subject_find_type(const struct subject *subject, const char *name) {
    for (int i = 0; i < subject->library_count; i++)
        for (int64_t j = 0; j < subject->libraries[i]->resource_type_count; j++)
            if (strcmp(subject->libraries[i]->resource_types[j]->name, name) == 0)
                return subject->libraries[i]->resource_types[j];
    return NULL;
}
