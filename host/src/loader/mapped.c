/* The record of mapped files. It comes from malloc, since a mapping may outlive its host. */
#include "loader/mapped.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/lock.h"
#include "base/path.h"

struct record {
    struct record *next;
    struct mapping mapping;
    const char *name;
    char path[]; /* and then the name */
};

/* Taken inside dlopen, so no dlopen or dlclose may be called under it. */
static struct lock lock;
static struct record *records;

__attribute__((constructor)) static void make_lock(void) {
    lock_init(&lock);
}

bool mapped_add(const struct mapping *mapping, const char *path, const char *name) {
    struct record *record = malloc(sizeof *record + strlen(path) + strlen(name) + 2);
    if (!record) return false;
    record->mapping = *mapping;
    record->name = memcpy(stpcpy(record->path, path) + 1, name, strlen(name) + 1);
    lock_acquire(&lock);
    record->next = records;
    records = record;
    lock_release(&lock);
    return true;
}

static int is_recorded_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    const struct record *record = context;
    return info->dlpi_addr == record->mapping.base && strcmp(info->dlpi_name, record->path) == 0;
}

static bool is_live(struct record *record) {
    return dl_iterate_phdr(is_recorded_object, record);
}

bool mapped_find(struct file_id file, struct mapping *out_mapping) {
    lock_acquire(&lock);
    struct record *record = records;
    while (record && !(file_id_equal(record->mapping.file, file) && is_live(record)))
        record = record->next;
    if (record) *out_mapping = record->mapping;
    lock_release(&lock);
    return record;
}

bool mapped_has_library(const char *name) {
    lock_acquire(&lock);
    struct record *record = records;
    while (record && !(strcmp(record->name, name) == 0 && is_live(record))) record = record->next;
    lock_release(&lock);
    return record;
}

static void prune(void) {
    lock_acquire(&lock);
    for (struct record **link = &records, *record; (record = *link);) {
        if (is_live(record)) {
            link = &record->next;
        } else {
            *link = record->next;
            free(record);
        }
    }
    lock_release(&lock);
}

void mapped_close(void *handle) {
    /* Nobody else takes this lock. It only makes a fork wait until the dynamic linker is done. */
    struct lock closing;
    lock_init(&closing);
    lock_acquire(&closing);
    fenv_t environment = float_environment_get();
    dlclose(handle);
    float_environment_set(&environment);
    lock_release(&closing);
    lock_destroy(&closing);
    prune();
}

bool mapped_answers_to(const char *name) {
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) dlclose(handle);
    return handle;
}

/* If the path is taken, the inode's bits go before the file's name: "/" for 0 and "./" for 1. */
const char *mapped_spelling(struct text *text, const char *path, struct file_id file) {
    const char *name = path_file_name(path);
    text_add(text, "%.*s", (int)(name - path), path);
    for (uint64_t bits = mapped_answers_to(path) ? file.inode : 0; bits; bits >>= 1)
        text_append(text, bits & 1 ? "./" : "/");
    return text_append(text, name);
}
