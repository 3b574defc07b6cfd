/* A mapped shared object. */
#ifndef OPHOST_LOADER_MODULE_H
#define OPHOST_LOADER_MODULE_H

#include <sys/types.h>

#include "base/host.h"
#include "base/text.h"

/* What tells one file, or one state of it, from another. */
struct file_identity {
    dev_t device;
    ino_t inode;
    uint64_t digest; /* of its contents; only in a host that reloads */
};

struct module {
    struct owner owner;
    void *handle;
    bool unloadable; /* set once the plugin has said so; otherwise it stays mapped for good */
    struct file_identity identity;
    pid_t copier; /* the process that made `copy` */
    char copy[];  /* the hidden copy's path, or "" */
};

/* Reads the identity of an open file. */
MUST_USE oph_error *module_identify(oph_host *host, int file, struct file_identity *out_identity);

/* Checks and maps the open file at an absolute path; in a host that reloads, through a copy. */
MUST_USE oph_error *module_open(oph_host *host, const char *path, int file,
                                struct file_identity identity, struct text *warning,
                                struct module **out_module);

#endif
