/* What the process has mapped. The dynamic linker belongs to the whole process, and so does the
 * record of the files that hosts have had it map. */
#ifndef OPHOST_LOADER_MAPPED_H
#define OPHOST_LOADER_MAPPED_H

#include <limits.h>
#include <link.h>
#include <sys/stat.h>

#include "base/text.h"

struct file_id {
    dev_t device;
    ino_t inode;
};

static inline struct file_id file_id_of(const struct stat *status) {
    return (struct file_id){status->st_dev, status->st_ino};
}

static inline bool file_id_equal(struct file_id a, struct file_id b) {
    return a.device == b.device && a.inode == b.inode;
}

struct mapping {
    struct file_id file;
    uint64_t digest;       /* of the file when it was mapped */
    uint64_t links_digest; /* of the files that it was linked to */
    uintptr_t base;
    size_t tls_module;
};

/* Records a file that is mapped under `path`, as the library called `name`. False if out of
 * memory. */
MUST_USE bool mapped_add(const struct mapping *mapping, const char *path, const char *name);

/* Whether a host had that file mapped, or a library of that name, and it still is. */
bool mapped_find(struct file_id file, struct mapping *out_mapping);
bool mapped_has_library(const char *name);

/* As dlclose, but leaves the floating-point environment as it was, and forgets what is unmapped. */
void mapped_close(void *handle);

/* Whether dlopen would answer a name or path with what anyone has mapped already. */
bool mapped_answers_to(const char *name);

/* A spelling of the path that gives this very file, as `path` may not: glibc hands back what it
 * already has if either the spelling or the inode matches. */
enum { SPELLING_MAX = PATH_MAX + 128 };
const char *mapped_spelling(struct text *text, const char *path, struct file_id file);

#endif
