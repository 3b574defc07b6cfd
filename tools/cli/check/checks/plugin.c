/* Checks that a plugin loads, and that it leaves when it says that it can. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggestion.h"
#include "checks.h"
#include "child.h"
#include "keep.h"
#include "monitor/callback.h"
#include "monitor/faults.h"
#include "monitor/system.h"
#include "scene.h"

static bool has_attribute(const struct subject *subject, const struct override *override) {
    for (int i = 0; i < subject->library_count; i++) {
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
    struct suggestion meant = {.wanted = dot ? dot + 1 : name, .may_be_abbreviated = true};
    for (int64_t i = 0; i < library->op_count; i++) suggestion_offer(&meant, library->ops[i]->name);
    child_fail("--op: it has no op \"%s\"%s", name, suggestion_text(&meant, TEXT(128)));
}

void check_load(const struct subject *subject) {
    const struct settings *settings = subject->settings;
    int64_t count = 0;
    while (subject_find_op(subject, count)) count++;
    if (!count && settings->only_op) refuse_op(subject->library, settings->only_op);
    for (int i = 0; i < settings->override_count; i++)
        if (!has_attribute(subject, &settings->overrides[i]))
            child_fail("--attr: it has no op \"%s\" with an attribute \"%s\"",
                       settings->overrides[i].op, settings->overrides[i].name);
    child_count_ops(count);
    if (!count && subject->library->kernel_count)
        child_give_up("it has only kernels for the ops of other plugins; name those with -p");
    const char *warning = subject->library->reload_warning;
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

/* ---- Unloading ---- */

static bool cite_allocated(struct block *block, void *unused) {
    (void)unused;
    if (block->kind == BLOCK_ALLOCATE) child_cite("allocated", block->allocated);
    return block->kind != BLOCK_ALLOCATE;
}

static void close_host(const struct subject *subject) {
    child_phase("closing the host");
    oph_host_release(subject->host);
    if (!heap_live_bytes(BLOCK_ALLOCATE)) return;
    heap_visit(cite_allocated, NULL);
    child_fail("leaked memory: some from oph_allocate was never freed, and keeps its host alive "
               "after it is closed");
}

#define UNLOADABLE ", although it has OPH_PLUGIN_UNLOADABLE"

/* Its destructors run, and may yet tidy up. Returns whether its code has gone. */
static bool unload(const struct subject *subject) {
    char *path = realpath(subject->object->path, NULL);
    if (!path || !is_mapped(path)) child_give_up("its file is not among the process's mappings");
    scene_save(); /* while the ops' descriptions are there */
    scene_clear();
    thread_cite_newest();
    if (threads_running()) child_preface("thread outlives the plugin" UNLOADABLE ": ");
    struct callback unloading;
    callback_enter(&unloading, NULL, NULL, "unloading the plugin (its destructors)", 0);
    oph_host_release(subject->catalog);
    float_mode_restore(&unloading.float_mode);
    callback_leave(&unloading);
    const bool has_gone = !is_mapped(path);
    free(path);
    threads_await(0);
    if (has_gone && threads_running()) child_fail("a thread that it started is still running");
    child_preface(NULL);
    if (has_gone && key_cite_any())
        child_fail("key outlives the plugin" UNLOADABLE ": a pthread_key with a destructor in it "
                   "was not deleted");
    const int number = has_gone ? find_plugins_signal_handler() : 0;
    if (number)
        child_fail("signal handler outlives the plugin" UNLOADABLE ": it handles \"%s\"",
                   strsignal(number));
    return has_gone;
}

void check_unload(const struct subject *subject) {
    const bool is_unloadable = subject->library->flags & OPH_PLUGIN_UNLOADABLE;
    const char *warning = subject->library->reload_warning;
    const char *cause = keep_text("%s", warning ? warning
                                                : "it may be linked with -z nodelete, have opened "
                                                  "itself, or have thread_local destructors");
    close_host(subject);
    if (is_unloadable && !unload(subject))
        child_fail("stays mapped after its last use" UNLOADABLE ": %s", cause);
    child_pass("%s", is_unloadable ? "" : "it does not ask to be unmapped");
}

/* It may stay mapped now, as it does for a thread_local with a destructor, and no harm comes. */
void check_unload_after_use(const struct subject *subject) {
    const struct example *example = own_examples(subject)->accepted;
    scene_show(example);
    close_host(subject);
    if (subject->library->flags & OPH_PLUGIN_UNLOADABLE) unload(subject);
    child_skip();
}
