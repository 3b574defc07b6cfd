/* Writing a plugin's description, and reading it as proxies. */
#include "worker/description.h"

#include <string.h>

#include "worker/op_proxy.h"
#include "worker/resource_proxy.h"

/* The callbacks that an op has. */
enum { HAS_COMPUTE = 1, HAS_INFER = 2, HAS_CREATE = 4, HAS_PREPARE = 8, HAS_DEFINE = 16 };

static void write_type(struct message *message, const oph_resource_type *type) {
    put_string(message, type->name);
    put_number(message, type->version);
    put_number(message, (int64_t)type->flags);
    put_number(message, type->state_version);
    put_number(message, type->save != NULL);
}

static const void *read_type(struct message *message, struct part_proxy *part) {
    oph_resource_type *type = message_allocate(message, 1, sizeof *type);
    if (!type) return NULL;
    *type = resource_proxy_callbacks;
    type->user_data = part;
    type->name = get_string(message);
    type->version = get_number(message);
    type->flags = (uint64_t)get_number(message);
    type->state_version = get_number(message);
    if (get_number(message)) return type;
    type->save = NULL;
    type->restore = NULL;
    return type;
}

static void write_op(struct message *message, const oph_op *op) {
    put_number(message, (op->compute ? HAS_COMPUTE : 0) | (op->infer ? HAS_INFER : 0) |
                            (op->create ? HAS_CREATE : 0) | (op->prepare ? HAS_PREPARE : 0) |
                            (op->define ? HAS_DEFINE : 0));
    put_string(message, op->signature);
    put_string(message, op->doc);
    put_string(message, op->domain);
    put_string(message, op->gradient);
    put_string(message, op->samples);
    put_number(message, (int64_t)op->flags);
    put_number(message, op->since);
    put_number(message, (int64_t)op->shape_only_inputs);
    put_number(message, (int64_t)op->in_place_inputs);
    put_string(message, op->definition);
    int64_t count = 0;
    while (op->spellings && op->spellings[count]) count++;
    put_number(message, count);
    for (int64_t i = 0; i < count; i++) put_string(message, op->spellings[i]);
}

static const char *const *read_spellings(struct message *message) {
    int64_t count = get_count(message);
    const char **spellings = count ? message_allocate(message, count + 1, sizeof *spellings) : NULL;
    for (int64_t i = 0; spellings && i < count; i++) spellings[i] = get_string(message);
    return spellings;
}

static const void *read_op(struct message *message, struct part_proxy *part) {
    oph_op *op = message_allocate(message, 1, sizeof *op);
    if (!op) return NULL;
    int64_t has = get_number(message);
    *op = (oph_op){.size = sizeof *op,
                   .compute = has & HAS_COMPUTE ? op_proxy_compute : NULL,
                   .infer = has & HAS_INFER ? op_proxy_infer : NULL,
                   .create = has & HAS_CREATE ? op_proxy_create : NULL,
                   .destroy = has & HAS_CREATE ? op_proxy_destroy : NULL,
                   .prepare = has & HAS_PREPARE ? op_proxy_prepare : NULL,
                   .define = has & HAS_DEFINE ? op_proxy_define : NULL,
                   .user_data = part};
    op->signature = get_string(message);
    op->doc = get_string(message);
    op->domain = get_string(message);
    op->gradient = get_string(message);
    op->samples = get_string(message);
    op->flags = (uint64_t)get_number(message);
    op->since = get_number(message);
    op->shape_only_inputs = (uint64_t)get_number(message);
    op->in_place_inputs = (uint64_t)get_number(message);
    op->definition = get_string(message);
    op->spellings = read_spellings(message);
    return op;
}

static void write_kernel(struct message *message, const oph_kernel *kernel) {
    /* The full name of one of ONNX's ops has no dot. */
    put_string(message,
               strchr(kernel->op, '.') ? kernel->op : text_add(TEXT(256), ".%s", kernel->op));
    put_number(message, kernel->since);
    put_number(message, kernel->dtype);
}

static const void *read_kernel(struct message *message, struct part_proxy *part) {
    oph_kernel *kernel = message_allocate(message, 1, sizeof *kernel);
    if (!kernel) return NULL;
    part->is_kernel = true;
    *kernel = (oph_kernel){.size = sizeof *kernel, .compute = op_proxy_compute, .user_data = part};
    kernel->op = get_string(message);
    kernel->since = get_number(message);
    kernel->dtype = (oph_dtype)get_number(message);
    return kernel;
}

void description_write(struct message *message, const oph_library *library) {
    const oph_library_info *info = &library->info;
    put_string(message, info->domain);
    put_number(message, (int64_t)info->flags);
    put_number(message, map_get(&library->domains, info->domain) ? info->domain_version : 0);
    put_number(message, info->resource_type_count);
    for (int64_t i = 0; i < info->resource_type_count; i++)
        write_type(message, info->resource_types[i]);
    put_number(message, info->op_count);
    for (int64_t i = 0; i < info->op_count; i++)
        write_op(message, &CONTAINER_OF(info->ops[i], struct op, info)->descriptor);
    put_number(message, info->kernel_count);
    for (int64_t i = 0; i < info->kernel_count; i++) write_kernel(message, info->kernels[i]);
}

static void *read_list(struct message *message, struct plugin_proxy *plugin,
                       const void *(*read)(struct message *message, struct part_proxy *part)) {
    int64_t count = get_count(message);
    const void **list = message_allocate(message, count + 1, sizeof *list);
    struct part_proxy *parts = message_allocate(message, count, sizeof *parts);
    for (int64_t i = 0; !message->status && i < count; i++) {
        parts[i] = (struct part_proxy){.plugin = plugin, .index = i};
        list[i] = read(message, &parts[i]);
    }
    return list;
}

const oph_plugin *description_read(struct message *message, struct plugin_proxy *plugin) {
    oph_plugin *description = message_allocate(message, 1, sizeof *description);
    if (!description) return NULL;
    description->size = sizeof *description;
    description->domain = get_string(message);
    description->flags = (uint64_t)get_number(message);
    description->domain_version = get_number(message);
    description->resource_types = read_list(message, plugin, read_type);
    description->ops = read_list(message, plugin, read_op);
    description->kernels = read_list(message, plugin, read_kernel);
    return description;
}
