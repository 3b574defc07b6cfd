/* Uploads. */
#include "op/upload.h"

#include <assert.h>

static const void *find_upload(const oph_resource *resource, const struct device *device,
                               const void *data, uint64_t bytes) {
    for (const struct upload *upload = resource->uploads; upload; upload = upload->next)
        if (upload->source == data && (uint64_t)upload->copy->shape[0] == bytes &&
            tensor_is_on(&upload->copy->tensor, device))
            return upload->copy->tensor.data;
    return NULL;
}

static oph_error *add_upload(oph_resource *resource, struct device *device, const void *data,
                             uint64_t bytes) {
    assert(lock_is_held(&resource->upload_lock));
    const oph_tensor part = {
        .data = (void *)data, .rank = 1, .dtype = OPH_UINT8, .shape = (const int64_t *)&bytes};
    TRY(tensor_check(&part, &(size_t){0}));
    struct upload *upload = host_allocate(resource->host, sizeof *upload);
    NEED(upload);
    *upload = (struct upload){resource->uploads, data, NULL};
    oph_error *error = device_copy_value(resource->host, device, NULL, &part, &upload->copy);
    if (error)
        host_free(upload);
    else
        resource->uploads = upload;
    return error;
}

oph_error *upload_acquire(oph_resource *resource, struct device *device, const void *data,
                          uint64_t bytes, const void **out_copy) {
    if ((*out_copy = find_upload(resource, device, data, bytes))) return NULL;
    lock_acquire(&resource->upload_lock);
    oph_error *error = find_upload(resource, device, data, bytes)
                           ? NULL
                           : add_upload(resource, device, data, bytes);
    lock_release(&resource->upload_lock);
    *out_copy = find_upload(resource, device, data, bytes);
    return error;
}
