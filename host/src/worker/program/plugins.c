/* Loading the code of one generation of a plugin, also after its file has changed or gone. */
#include "worker/program/plugins.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "loader/copy.h"
#include "loader/loader.h"
#include "worker/description.h"
#include "worker/program/crash.h"

struct wanted {
    const char *path;
    uint64_t code_digest;
    uint64_t bundle_digest; /* zero for any */
    bool prefers_copy;      /* the file may be overwritten while it is mapped */
};

/* Leaves `*out_library` NULL, with no error, if the file is another one. */
static oph_error *load_file(oph_host *host, const struct wanted *wanted, const char *path,
                            uint64_t *out_digest, oph_library **out_library) {
    struct bundle bundle = {.arena = {.host = host}};
    oph_error *error = bundle_read(&bundle, path);
    *out_digest = bundle.digest;
    if (!bundle.objects.count || bundle.objects.items[0]->elf.digest != wanted->code_digest) {
        oph_error_release(error);
        error = NULL;
    } else if (!error && wanted->bundle_digest && wanted->bundle_digest != bundle.digest) {
        error = error_new(OPH_BAD_FILE,
                          "a library of its own has changed; unload the plugin, and load it again");
    } else if (!error) {
        error = loader_open(&(struct plugin_file){.bundle = &bundle, .path = wanted->path},
                            out_library);
    }
    arena_free(&bundle.arena);
    return error;
}

/* A file with the plugin's code, as the host has kept it. */
static oph_error *fetch_code(struct job *job, int *out_file) {
    if ((*out_file = memfd_create("ophost-plugin", MFD_CLOEXEC)) < 0)
        return error_from_errno(errno, "cannot make a copy of it");
    struct message *message = upcall_begin(job, UPCALL_READ_CODE);
    upcall_call(job);
    int64_t left = 0;
    const char *code = get_bytes(message, &left);
    upcall_end(job);
    for (ssize_t written = 0; left > 0; left -= written, code += written)
        if ((written = write(*out_file, code, (size_t)left)) < 0)
            return error_from_errno(errno, "cannot make a copy of it");
    return NULL;
}

/* The copy is deleted when the request ends, so that a crash leaves none behind. There is no error,
 * and no library, if it cannot be made. */
static oph_error *load_copy(struct job *job, const struct wanted *wanted, const char *beside,
                            uint64_t *out_digest, oph_library **out_library) {
    int code = -1;
    int copy = -1;
    const char *path = NULL;
    oph_error *error = fetch_code(job, &code);
    if (!error) oph_error_release(copy_create(&job->arena, beside, code, &path, &copy));
    if (code >= 0) close(code);
    if (copy < 0) return error;
    close(copy);
    return load_file(job->host, wanted, path, out_digest, out_library);
}

static oph_error *load(struct job *job, const struct wanted *wanted, uint64_t *out_digest,
                       oph_library **out_library) {
    if (wanted->prefers_copy) TRY(load_copy(job, wanted, wanted->path, out_digest, out_library));
    if (!*out_library) TRY(load_file(job->host, wanted, wanted->path, out_digest, out_library));
    if (!*out_library) TRY(load_copy(job, wanted, wanted->path, out_digest, out_library));
    const char *elsewhere = text_add(TEXT(PATH_MAX), P_tmpdir "/%s", path_file_name(wanted->path));
    if (!*out_library) TRY(load_copy(job, wanted, elsewhere, out_digest, out_library));
    return *out_library ? NULL
                        : error_new(OPH_IO_ERROR, "its file has changed, and no copy can be made");
}

static oph_error *refuse_devices(const oph_library_info *info) {
    if (info->device_count)
        return error_new(OPH_UNSUPPORTED,
                         "it provides the device \"%s\", which cannot be used from a worker; load "
                         "it without isolation",
                         info->devices[0]->name);
    for (int64_t i = 0; i < info->kernel_count; i++)
        if (strcmp(info->kernels[i]->device, "cpu") != 0)
            return error_new(OPH_UNSUPPORTED,
                             "it has a %s kernel of \"%s\", and device kernels cannot run in a "
                             "worker; load it without isolation",
                             info->kernels[i]->device, info->kernels[i]->op);
    return NULL;
}

void plugins_load(struct job *job) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct message *message = &job->message;
    struct wanted wanted = {.path = get_string(message)};
    wanted.code_digest = (uint64_t)get_number(message);
    wanted.bundle_digest = (uint64_t)get_number(message);
    wanted.prefers_copy = get_number(message);
    job_check(job);

    uint64_t digest = 0;
    oph_library *library = NULL;
    pthread_mutex_lock(&lock);
    oph_error *error = load(job, &wanted, &digest, &library);
    pthread_mutex_unlock(&lock);
    arena_free(&job->arena);
    crash_watch_exit();
    if (!error) error = refuse_devices(&library->info);
    if (error) oph_library_release(library);
    job_reply(job, oph_error_code(error));
    if (error) {
        put_string(message, oph_error_message(error));
        oph_error_release(error);
        return;
    }
    put_number(message, token_of(library));
    put_number(message, (int64_t)digest);
    description_write(message, library);
}

void plugins_measure(struct job *job) {
    const oph_library *library = object_of(get_number(&job->message));
    job_check(job);
    put_number(job_reply(job, OPH_OK), (int64_t)library->allocated.bytes);
}

void plugins_unload(struct job *job) {
    oph_library *library = object_of(get_number(&job->message));
    job_check(job);
    oph_library_release(library);
    job_reply(job, OPH_OK);
}
