/* Loads the plugins under check, and lists their ops. */
#include "subject.h"

#include <inttypes.h>
#include <string.h>

#include "child.h"
#include "guard.h"

static void load_plugin(oph_host *host, const char *plugin, oph_library **out_library) {
    child_phase("loading the plugin (its entry, whose lists must end in NULL)");
    oph_error *error = oph_host_load_plugin(host, plugin, out_library);
    if (error) child_fail("%s", oph_error_message(error));
}

void subject_open(struct subject *subject, const struct settings *settings) {
    *subject = (struct subject){.settings = settings};
    oph_host_options options = {.size = sizeof options, .threads = 1};
    child_require(oph_host_create(&options, &subject->catalog));
    for (int i = 0; i < settings->plugin_count; i++) {
        oph_library *library = NULL;
        load_plugin(subject->catalog, settings->plugins[i], &library);
        subject->library = subject->libraries[i] = oph_library_describe(library);
        oph_library_release(library); /* the catalog keeps it */
    }
}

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

const oph_op_info *subject_find_op(const struct subject *subject, int64_t index) {
    const char *only_op = subject->settings->only_op;
    for (int i = subject->settings->plugin_count - 1; i >= 0; i--) {
        const oph_library_info *library = subject->libraries[i];
        for (int64_t j = 0; j < library->op_count; j++) {
            const oph_op_info *op = library->ops[j];
            if (only_op && !op_is_called(op, only_op)) continue;
            if (library != subject->library && !has_kernel_for(subject->library, op)) continue;
            if (index-- == 0) return op;
        }
    }
    return NULL;
}

const char *subject_name_op(const struct subject *subject, const oph_op_info *op) {
    const char *name = op->domain[0] ? child_text("%s.%s", op->domain, op->name) : op->name;
    for (int i = 0; i < subject->settings->plugin_count; i++) {
        for (int64_t j = 0; j < subject->libraries[i]->op_count; j++) {
            const oph_op_info *other = subject->libraries[i]->ops[j];
            if (other != op && strcmp(other->domain, op->domain) == 0 && op_is_called(other, name))
                return child_text("%s-%" PRId64, name, op->since);
        }
    }
    return name;
}

static void watch_log(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level == OPH_LOG_ERROR && strstr(message, "holds no reference"))
        child_fail_in_phase("released twice: %s", message);
    if (level == OPH_LOG_WARNING && strstr(message, "changed the floating-point mode"))
        child_fail_in_phase("changed floating-point environment: %s", message);
}

oph_host *subject_open_host(const struct subject *subject) {
    oph_host_options options = {.size = sizeof options,
                                .threads = 1,
                                .allocate = guard_allocate,
                                .free = guard_free,
                                .log = watch_log};
    oph_host *host = NULL;
    child_example("");
    guard_host_objects(false);
    child_require(oph_host_create(&options, &host));
    for (int i = 0; i < subject->settings->plugin_count; i++)
        load_plugin(host, subject->settings->plugins[i], NULL);
    guard_host_objects(subject->library->resource_type_count > 0);
    return host;
}
