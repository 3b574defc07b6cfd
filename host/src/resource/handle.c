/* Handles as values. */
#include <inttypes.h>
#include <string.h>

#include "resource/resource.h"

/* Queued work that has finished since anyone looked may be all else that keeps the resource. */
static void release_handle(void *object) {
    oph_resource *resource = object;
    if (resource->references[HOLDER_RUN]) host_settle(resource->host, SETTLE_POLLING);
    resource_release(resource, HOLDER_HANDLE);
}

oph_error *handle_create(oph_resource *resource, oph_value **out_value) {
    TRY(value_allocate(resource->host, OPH_HANDLE, 0, NULL, out_value));
    *(oph_resource **)(*out_value)->tensor.data = resource;
    resource_retain(resource, HOLDER_HANDLE);
    if (arena_defer(&(*out_value)->arena, release_handle, resource)) return NULL;
    oph_value_release(*out_value);
    *out_value = NULL;
    return error_no_memory();
}

oph_error *handle_check(oph_host *host, const oph_tensor *view, oph_resource **out_resource) {
    size_t bytes = 0;
    TRY(tensor_check(view, &bytes));
    memcpy(out_resource, tensor_start(view), sizeof(oph_resource *));
    if (!*out_resource) return error_new(OPH_INVALID_ARGUMENT, "the handle is NULL");
    if ((*out_resource)->host == host) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "the %s handle belongs to another host; load the resource in this one",
                     (*out_resource)->type->descriptor.name);
}

uint64_t oph_tensor_format(const oph_tensor *tensor, char *text, uint64_t capacity) {
    struct text result = text_in(text, capacity);
    if (!tensor) return 0;
    if (tensor->dtype == OPH_HANDLE && tensor->data && handle_of(tensor)) {
        oph_resource *resource = handle_of(tensor);
        struct text *description = TEXT(512);
        resource_describe(resource, description, NULL);
        text_add(&result, "<%s #%" PRId64 "%s%s>", resource->type->descriptor.name, resource->id,
                 description->length ? ": " : "", description->data);
    } else {
        oph_type type = type_of(tensor);
        type_format(&result, &type, NULL);
    }
    return result.length;
}
