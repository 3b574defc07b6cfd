/* A table of the objects that have been loaded. It only grows, so reading it takes no lock. */
#include "objects.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OBJECTS = 512 };

static struct object objects[MOST_OBJECTS];
static _Atomic int count;

static bool starts_with_any(const char *text, const char *const *starts) {
    for (; *starts; starts++)
        if (strncmp(text, *starts, strlen(*starts)) == 0) return true;
    return false;
}

static enum owner classify(const char *path) {
    static const char *const hosts[] = {"libophost.so", "ld-", "ld64.", "linux-vdso", NULL};
    static const char *const runtimes[] = {"libc.so",     "libm.so", "libpthread.so", "libstdc++",
                                           "libgcc_s",    "libc++",  "libasan",       "libtsan",
                                           "libclang_rt", NULL};
    static const char *const folders[] = {"/lib/",       "/lib64/",         "/usr/lib/",
                                          "/usr/lib64/", "/usr/local/cuda", NULL};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!path[0]) return OWNER_CHECKER;
    if (starts_with_any(name, hosts)) return OWNER_HOST;
    if (starts_with_any(name, runtimes)) return OWNER_RUNTIME;
    return starts_with_any(path, folders) ? OWNER_SYSTEM : OWNER_PLUGIN;
}

/* The end of the data that becomes read-only once it is relocated, or zero. */
static uintptr_t find_fixed_end(const struct dl_phdr_info *info) {
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_GNU_RELRO)
            return info->dlpi_addr + info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
    return 0;
}

static struct object describe(const struct dl_phdr_info *info) {
    const uintptr_t page = (uintptr_t)getpagesize();
    struct object object = {classify(info->dlpi_name), info->dlpi_addr, .start = UINTPTR_MAX};
    const uintptr_t fixed_end = find_fixed_end(info);
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &info->dlpi_phdr[i];
        const uintptr_t start = info->dlpi_addr + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type != PT_LOAD) continue;
        if (start < object.start) object.start = start;
        if (end > object.end) object.end = end;
        /* The first that stays writable: patchelf adds another, which holds no variables. */
        if (!(header->p_flags & PF_W) || end <= fixed_end || object.data_end) continue;
        /* NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers */
        object.data_start = (uint8_t *)((start > fixed_end ? start : fixed_end) & -page);
        object.data_end = (uint8_t *)((end + page - 1) & -page);
        /* NOLINTEND(performance-no-int-to-ptr) */
    }
    strncpy(object.path, info->dlpi_name, sizeof object.path - 1);
    return object;
}

/* The dynamic linker lets one thread in here at a time. */
static int note_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    const struct object object = describe(info);
    int i = 0;
    while (i < count &&
           (objects[i].start != object.start || strcmp(objects[i].path, object.path) != 0))
        i++;
    if (i == MOST_OBJECTS) return 1;
    if (i == count) {
        objects[i] = object;
        count++;
    }
    const object_visitor *visit = context;
    if (*visit) (*visit)(&objects[i]);
    return 0;
}

void objects_visit_loaded(object_visitor visit) {
    dl_iterate_phdr(note_object, (void *)&visit);
}

int object_count(void) {
    objects_visit_loaded(NULL);
    return count;
}

static const struct object *find(uintptr_t address) {
    for (int i = count - 1; i >= 0; i--)
        if (address >= objects[i].start && address < objects[i].end) return &objects[i];
    return NULL;
}

const struct object *object_at(const void *address) {
    const struct object *object = find((uintptr_t)address);
    return object || !object_count() ? object : find((uintptr_t)address);
}

enum owner owner_of(const void *address) {
    const struct object *object = object_at(address);
    return object ? object->owner : OWNER_SYSTEM;
}

const struct object *object_by_index(int index) {
    return index < count ? &objects[index] : NULL;
}

void object_claim(const struct object *object) {
    objects[object - objects].owner = OWNER_PLUGIN;
}
