/* Mapping shared objects so that each state of a file gives its own code. glibc hands back what it
 * already has if either the path's spelling or the inode matches. */
#include "loader/module.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/path.h"
#include "loader/elf.h"

/* A copy of NAME is called ".NAME.ophost-PID-XXXXXX". */
#define COPY_MARK ".ophost-"

oph_error *module_identify(oph_host *host, int file, struct file_identity *out_identity) {
    struct stat status;
    if (fstat(file, &status) != 0) return error_from_errno(errno, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return error_new(OPH_BAD_FILE, "it is %s, not a shared object",
                         S_ISDIR(status.st_mode) ? "a folder" : "a special file");
    *out_identity = (struct file_identity){status.st_dev, status.st_ino, 0};
    /* Times are too coarse to tell two quick builds apart. */
    for (off_t offset = 0; host->options.flags & OPH_HOST_RELOAD;) {
        uint64_t words[1024] = {0};
        ssize_t got = pread(file, words, sizeof words, offset);
        if (got < 0) return error_from_errno(errno, "cannot read it");
        if (got == 0) break;
        out_identity->digest = hash_add(out_identity->digest, (uint64_t)got);
        for (ssize_t i = 0; i * 8 < got; i++)
            out_identity->digest = hash_add(out_identity->digest, words[i]);
        offset += got;
    }
    return NULL;
}

static void destroy(struct owner *owner) {
    struct module *module = CONTAINER_OF(owner, struct module, owner);
    if (module->handle && module->unloadable) dlclose(module->handle);
    if (*module->copy && module->copier == getpid()) unlink(module->copy);
    host_free(module);
}

/* Removes the copies of this plugin that dead processes left behind. */
static void sweep(const char *path, const char *name) {
    const char *prefix = text_add(TEXT(NAME_MAX + 16), ".%s" COPY_MARK, name);
    DIR *folder = opendir(text_add(TEXT(PATH_MAX), "%.*s", (int)(name - path), path));
    if (!folder) return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0) continue;
        char *end = NULL;
        long process = strtol(entry->d_name + strlen(prefix), &end, 10);
        if (*end == '-' && process > 0 && process <= INT_MAX && kill((pid_t)process, 0) != 0 &&
            errno == ESRCH)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

/* The copy lies beside the original, which keeps $ORIGIN, debuggers and profilers working. In a
 * folder that cannot be written there is none, and `*out_copy` is -1. */
static oph_error *make_copy(struct module *module, size_t capacity, const char *path, int file,
                            int *out_copy) {
    const char *name = path_file_name(path);
    sweep(path, name);
    module->copier = getpid();
    struct text text = text_in(module->copy, capacity);
    text_add(&text, "%.*s.%s" COPY_MARK "%d-XXXXXX", (int)(name - path), path, name,
             (int)module->copier);
    if ((*out_copy = mkostemp(module->copy, O_CLOEXEC)) < 0) {
        *module->copy = '\0';
        if (errno == EACCES || errno == EROFS || errno == EPERM) return NULL;
        return error_from_errno(errno, "cannot make a copy beside it");
    }
    off_t offset = 0;
    for (ssize_t sent; (sent = sendfile(*out_copy, file, &offset, 1 << 30));)
        if (sent < 0 && errno != EINTR)
            return error_from_errno(errno, "cannot make a copy beside it");
    return NULL;
}

/* A spelling of the path that belongs to this inode: its bits as "/" and "./" before the name. */
static const char *respell(struct text *text, const char *path, struct file_identity identity) {
    const char *name = path_file_name(path);
    text_add(text, "%.*s", (int)(name - path), path);
    for (uint64_t bits = identity.inode; bits; bits >>= 1)
        text_add(text, "%s", bits & 1 ? "./" : "/");
    return text_add(text, "%s", name);
}

static oph_error *map(struct module *module, const char *path, int file, struct text *warning) {
    TRY(elf_check(file, warning));
    struct text *other = TEXT(PATH_MAX + 128);
    void *known = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (known) {
        dlclose(known);
        path = respell(other, path, module->identity);
    }
    if ((module->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL))) return NULL;
    const char *reason = dlerror();
    if (!reason) reason = "dlopen failed";
    size_t length = strlen(path);
    if (strncmp(reason, path, length) == 0 && strncmp(reason + length, ": ", 2) == 0)
        return error_new(OPH_BAD_FILE, "cannot load it: %s", reason + length + 2);
    /* A wheel brings std.so, but not the library that it links. */
    const char *fix = strstr(reason, "libopenblas") == reason
                          ? "; install OpenBLAS, on Debian as the package libopenblas0"
                          : "";
    return error_new(OPH_NOT_FOUND, "cannot load a library that it needs: %s%s", reason, fix);
}

oph_error *module_open(oph_host *host, const char *path, int file, struct file_identity identity,
                       struct text *warning, struct module **out_module) {
    size_t capacity = strlen(path) + sizeof "." COPY_MARK "2147483647-XXXXXX";
    struct module *module = host_allocate(host, sizeof *module + capacity);
    NEED(module);
    owner_init(&module->owner, destroy);
    module->identity = identity;
    int copy = -1;
    oph_error *error = NULL;
    if (host->options.flags & OPH_HOST_RELOAD)
        error = make_copy(module, capacity, path, file, &copy);
    /* The original may have changed since it was identified; the copy is what runs. */
    struct file_identity copied = identity;
    if (!error && copy >= 0) error = module_identify(host, copy, &copied);
    module->identity.digest = copied.digest;
    if (!error)
        error = map(module, copy < 0 ? path : module->copy, copy < 0 ? file : copy, warning);
    if (copy >= 0) close(copy);
    if (error)
        owner_release(&module->owner);
    else
        *out_module = module;
    return error;
}
