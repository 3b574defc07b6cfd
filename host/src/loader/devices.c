/* Finding devices by name, and the public functions that copy between them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "loader/loader.h"

/* The kind with that name, or else with that DLPack type; its library retained. Or NULL. */
static oph_error *find_kind(oph_host *host, const char *name, int64_t type,
                            struct device_kind **out_kind) {
    struct catalog *catalog = NULL;
    TRY(registry_read(host, &catalog));
    *out_kind = catalog_find_device_kind(catalog, name, type);
    if (*out_kind) oph_library_retain((*out_kind)->library);
    owner_release(&catalog->owner);
    return NULL;
}

static const char *list_devices(struct text *text, oph_host *host) {
    text_add(text, "cpu");
    struct catalog *catalog = NULL;
    oph_error_release(registry_read(host, &catalog));
    for (int64_t i = 0; catalog && i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->device_kinds.count; j++) {
            struct device_kind *kind = catalog->libraries[i]->device_kinds.items[j];
            oph_error *error = device_kind_open(kind);
            for (int64_t k = 0; !error && k < kind->count; k++) {
                oph_error *flaw = device_check(&kind->devices[k]);
                if (!flaw) text_add(text, ", %s", kind->devices[k].name);
                oph_error_release(flaw);
            }
            oph_error_release(error);
        }
    }
    if (catalog) owner_release(&catalog->owner);
    return text->data;
}

/* Takes over the reference to the kind's library, which on success goes with the device. */
static oph_error *open_device(struct device_kind *kind, int64_t index, struct device **out_device) {
    oph_error *error = device_kind_open(kind);
    if (!error && (index < 0 || index >= kind->count))
        error = error_new(OPH_NOT_FOUND, "this machine has %" PRId64 " of that kind", kind->count);
    if (!error) error = device_check(&kind->devices[index]);
    if (error)
        oph_library_release(kind->library);
    else
        *out_device = &kind->devices[index];
    return error;
}

static oph_error *find_named(oph_host *host, const char *name, struct device **out_device) {
    size_t length = strcspn(name, ":");
    char *end = NULL;
    int64_t index = name[length] ? strtoll(name + length + 1, &end, 10) : 0;
    if (!length || (end && (*end || end == name + length + 1)))
        return error_new(OPH_INVALID_ARGUMENT, "a device is named like \"cpu\" or \"cuda:1\"");
    const char *kind_name = text_add(TEXT(128), "%.*s", (int)length, name);
    struct device_kind *kind = NULL;
    TRY(find_kind(host, kind_name, 0, &kind));
    if (!kind) TRY(loader_supply_domain(host, kind_name));
    if (!kind) TRY(find_kind(host, kind_name, 0, &kind));
    if (kind) return open_device(kind, index, out_device);
    return error_new(OPH_NOT_FOUND,
                     "no plugin serves that kind, and %s is not on OPHOST_PLUGIN_PATH or among the "
                     "installed plugins",
                     loader_file_name(TEXT(160), kind_name));
}

oph_error *loader_find_device(oph_host *host, const char *name, struct device **out_device) {
    *out_device = NULL;
    if (!name || !*name || strcmp(name, "cpu") == 0 || strcmp(name, "cpu:0") == 0) return NULL;
    oph_error *cause = find_named(host, name, out_device);
    if (!cause || oph_error_code(cause) == OPH_OUT_OF_MEMORY) return cause;
    oph_error *error = error_new(OPH_NOT_FOUND, "no device \"%s\": %s; the devices are %s", name,
                                 oph_error_message(cause), list_devices(TEXT(512), host));
    oph_error_release(cause);
    return error;
}

static void release_device(const struct device *device) {
    if (device) oph_library_release(device->kind->library);
}

oph_error *oph_host_find_device(oph_host *host, const char *device, int32_t *out_type,
                                int32_t *out_index) {
    REQUIRE(host);
    struct device *found = NULL;
    TRY(loader_find_device(host, device, &found));
    oph_tensor tensor;
    tensor_set_device(&tensor, found);
    if (out_type) *out_type = tensor.device_type;
    if (out_index) *out_index = tensor.device_index;
    release_device(found);
    return NULL;
}

oph_error *loader_find_device_of(oph_host *host, const oph_tensor *tensor,
                                 struct device **out_device) {
    struct device_kind *kind = NULL;
    TRY(find_kind(host, NULL, tensor->device_type, &kind));
    if (kind)
        return error_prefix(open_device(kind, tensor->device_index, out_device),
                            "the tensor is on device %d: ", tensor->device_index);
    if (tensor->device_type == OPH_DEVICE_CUDA)
        return loader_find_device(host, text_add(TEXT(32), "cuda:%d", tensor->device_index),
                                  out_device);
    return error_new(
        OPH_UNSUPPORTED,
        "the tensor is on DLPack device type %d, which no plugin serves; copy it to host memory",
        tensor->device_type);
}

static oph_error *copy_from_host(oph_host *host, const oph_tensor *tensor, struct device *to,
                                 oph_value **out_value) {
    if (tensor->dtype == OPH_HANDLE && !to) {
        oph_resource *resource = NULL;
        TRY(handle_check(host, tensor, &resource));
        return handle_create(resource, out_value);
    }
    if (!to) return value_copy(host, tensor, out_value);
    oph_value *dense = NULL;
    TRY(value_copy(host, tensor, &dense));
    oph_error *error = device_copy_value(host, to, NULL, &dense->tensor, out_value);
    oph_value_release(dense);
    return error;
}

static oph_error *copy_from_device(oph_host *host, const oph_tensor *tensor, struct device *to,
                                   oph_value **out_value) {
    oph_tensor dense;
    struct device *from = NULL;
    TRY(device_check_view(tensor, &dense));
    TRY(loader_find_device_of(host, tensor, &from));
    oph_error *error = device_copy_value(host, to, from, &dense, out_value);
    release_device(from);
    return error;
}

oph_error *oph_value_copy(oph_host *host, const oph_tensor *tensor, const char *device,
                          oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(host);
    REQUIRE(tensor);
    struct device *to = NULL;
    TRY(loader_find_device(host, device, &to));
    oph_error *error = (tensor_is_on_host(tensor) ? copy_from_host
                                                  : copy_from_device)(host, tensor, to, out_value);
    release_device(to);
    return error;
}

static oph_error *copy_on_stream(const struct device *device, void *stream, const oph_tensor *to,
                                 const oph_tensor *from) {
    uint64_t capture = 0;
    TRY(device_inspect_stream(device, stream, &capture));
    if (capture)
        return error_new(OPH_UNSUPPORTED, "a copy between the host and %s cannot be captured",
                         device->name);
    TRY(device_copy(device, stream, to, from));
    return tensor_is_on_host(to) ? device_synchronize(device, stream) : NULL;
}

oph_error *oph_host_copy_on_stream(oph_host *host, void *stream, const oph_tensor *to,
                                   const oph_tensor *from) {
    REQUIRE(host);
    REQUIRE(to);
    REQUIRE(from);
    oph_tensor target, source;
    TRY(device_check_view(to, &target));
    TRY(device_check_view(from, &source));
    if (tensor_is_on_host(to) == tensor_is_on_host(from) || oph_bytes(to) != oph_bytes(from))
        return error_new(OPH_INVALID_ARGUMENT,
                         "a copy needs tensors of one size, of which one is in host memory");
    tensor_set_device(tensor_is_on_host(to) ? &target : &source, NULL);
    struct device *device = NULL;
    TRY(loader_find_device_of(host, tensor_is_on_host(to) ? from : to, &device));
    oph_error *error = copy_on_stream(device, stream, &target, &source);
    release_device(device);
    return error;
}

void oph_host_trim_devices(oph_host *host) {
    if (!host) return;
    host_settle(host, SETTLE_TRIMMING);
    struct catalog *catalog = NULL;
    oph_error_release(registry_read(host, &catalog));
    for (int64_t i = 0; catalog && i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->device_kinds.count; j++) {
            struct device_kind *kind = catalog->libraries[i]->device_kinds.items[j];
            lock_acquire(&kind->lock);
            for (int64_t k = 0; k < kind->count; k++) device_empty_pool(&kind->devices[k]);
            lock_release(&kind->lock);
        }
    }
    if (catalog) owner_release(&catalog->owner);
}
