/* Checks that a plugin loads, and that it leaves when it says that it can. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"
#include "child.h"
#include "common/spelling.h"

static bool has_attribute(const struct subject *subject, const struct override *override) {
    for (int i = 0; i < subject->settings->plugin_count; i++) {
        for (int64_t j = 0; j < subject->libraries[i]->op_count; j++) {
            const oph_op_info *op = subject->libraries[i]->ops[j];
            if (op_is_called(op, override->op) && op_find_attribute(op, override->name) >= 0)
                return true;
        }
    }
    return false;
}

static _Noreturn void refuse_op(const oph_library_info *library, const char *name) {
    const char *dot = strrchr(name, '.');
    for (int64_t i = 0; i < library->op_count; i++)
        if (resembles(dot ? dot + 1 : name, library->ops[i]->name))
            child_fail("--op: it has no op \"%s\" (did you mean \"%s\"?)", name,
                       library->ops[i]->name);
    child_fail("--op: it has no op \"%s\"", name);
}

void check_load(const struct settings *settings) {
    struct subject subject;
    subject_open(&subject, settings);
    close_host(subject_open_host(&subject)); /* its entry is called once for each host */
    int64_t count = 0;
    while (subject_find_op(&subject, count)) count++;
    if (!count && settings->only_op) refuse_op(subject.library, settings->only_op);
    for (int i = 0; i < settings->override_count; i++)
        if (!has_attribute(&subject, &settings->overrides[i]))
            child_fail("--attr: it has no op \"%s\" with an attribute \"%s\"",
                       settings->overrides[i].op, settings->overrides[i].name);
    child_count_subjects(count);
    if (!count && subject.library->kernel_count)
        child_give_up("it has only kernels for the ops of other plugins; name those with -p");
    const char *warning = subject.library->reload_warning;
    child_pass("%s%s", warning ? "warning: " : "", warning ? warning : "");
}

static bool is_mapped(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) child_give_up("/proc/self/maps cannot be read");
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *file = strchr(line, '/');
        found = file && strcmp(file, path) == 0;
    }
    free(line);
    (void)fclose(maps);
    return found;
}

void check_unload(const struct settings *settings) {
    struct subject subject;
    subject_open(&subject, settings);
    bool unloadable = subject.library->flags & OPH_PLUGIN_UNLOADABLE;
    const char *warning = subject.library->reload_warning;
    const char *cause = child_text("%s", warning ? warning
                                                 : "it may be linked with -z nodelete, have opened "
                                                   "itself, or have thread_local destructors");
    char *path = realpath(subject.library->path, NULL);
    if (!path || !is_mapped(path)) child_give_up("its file is not among the process's mappings");
    close_host(subject.catalog);
    if (unloadable && is_mapped(path))
        child_fail("stays mapped after its last use, although it has OPH_PLUGIN_UNLOADABLE: %s",
                   cause);
    free(path);
    child_pass("%s", unloadable ? "" : "it does not ask to be unmapped");
}
