/* Kernels whose paths come as inputs, so that a SavedModel can give them its own copies. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow.h"

struct variant {
    struct variant *next;
    bridge_node *node;
    oph_string paths[]; /* their bytes follow them */
};

struct files {
    struct attributes *attributes;
    int64_t count;
    int64_t indices[BRIDGE_MAX_FORMALS];
    pthread_mutex_t lock;
    struct variant *variants; /* a run may be using any, so they go with the kernel */
};

bridge_error *files_create(const oph_op_info *op, struct attributes *attributes,
                           const int64_t *indices, int64_t count, struct files **out_files) {
    for (int64_t i = 0; i < count; i++)
        if (i >= op->attribute_count || indices[i] < 0 || indices[i] >= op->attribute_count ||
            attributes->items[indices[i]].kind != OPH_ATTRIBUTE_PATH)
            return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                    "%s.%s: the node has a file that is for none of its paths",
                                    op->domain, op->name);
    struct files *files = *out_files = malloc(sizeof *files);
    if (!files) return oph_bridge_no_memory();
    *files = (struct files){.attributes = attributes, .count = count};
    memcpy(files->indices, indices, (size_t)count * sizeof *indices);
    pthread_mutex_init(&files->lock, NULL);
    return NULL;
}

void files_release(struct files *files) {
    if (!files) return;
    for (struct variant *variant; (variant = files->variants); free(variant)) {
        files->variants = variant->next;
        oph_bridge_node_release(variant->node);
    }
    attributes_free(files->attributes);
    pthread_mutex_destroy(&files->lock);
    free(files);
}

static bool has_same_paths(const oph_string *known, const oph_string *paths, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (known[i].length != paths[i].length ||
            memcmp(known[i].data, paths[i].data, (size_t)paths[i].length) != 0)
            return false;
    return true;
}

static bridge_error *create_node_with(const struct kernel *kernel, const oph_string *paths,
                                      int64_t count, bridge_node **out_node) {
    const struct files *files = kernel->files;
    oph_attribute items[BRIDGE_MAX_FORMALS];
    memcpy(items, files->attributes->items, sizeof items);
    bool has_copies = false;
    for (int64_t i = 0; i < count; i++) {
        oph_attribute *item = &items[files->indices[i]];
        has_copies |= !item->strings || !has_same_paths(item->strings, &paths[i], 1);
        item->strings = &paths[i];
    }
    return create_node(kernel, items, has_copies, out_node);
}

/* Called with the lock held. */
static bridge_error *find_or_add(const struct kernel *kernel, const oph_string *paths,
                                 int64_t count, bridge_node **out_node) {
    struct files *files = kernel->files;
    for (const struct variant *variant = files->variants; variant; variant = variant->next) {
        *out_node = variant->node;
        if (has_same_paths(variant->paths, paths, count)) return NULL;
    }
    size_t bytes = sizeof(struct variant) + (size_t)count * sizeof *paths;
    for (int64_t i = 0; i < count; i++) bytes += (size_t)paths[i].length;
    struct variant *added = malloc(bytes);
    if (!added) return oph_bridge_no_memory();
    char *text = (char *)(added->paths + count);
    for (int64_t i = 0; i < count; text += paths[i++].length)
        added->paths[i] =
            (oph_string){memcpy(text, paths[i].data, (size_t)paths[i].length), paths[i].length};
    bridge_error *error = create_node_with(kernel, added->paths, count, out_node);
    if (error) {
        free(added);
        return error;
    }
    added->node = *out_node;
    added->next = files->variants;
    files->variants = added;
    return NULL;
}

bridge_error *files_find_node(const struct kernel *kernel, TF_OpKernelContext *context, int first,
                              TF_Status *status, bridge_node **out_node) {
    struct files *files = kernel->files;
    const int64_t count = files->count;
    oph_string paths[BRIDGE_MAX_FORMALS];
    for (int i = 0; i < count; i++) {
        TF_Tensor *tensor = NULL;
        tf.GetInput(context, first + i, &tensor, status);
        /* The context keeps the string until the run is over. */
        const TF_TString *path =
            tensor && tf.TensorElementCount(tensor) == 1 ? tf.TensorData(tensor) : NULL;
        if (tensor) tf.DeleteTensor(tensor);
        if (!path)
            return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s.%s: \"%s\" must be one path",
                                    kernel->op->domain, kernel->op->name,
                                    kernel->op->attributes[files->indices[i]]->name);
        paths[i] = (oph_string){tf.StringGetDataPointer(path), (int64_t)tf.StringGetSize(path)};
    }
    pthread_mutex_lock(&files->lock);
    bridge_error *error = find_or_add(kernel, paths, count, out_node);
    pthread_mutex_unlock(&files->lock);
    return error;
}
