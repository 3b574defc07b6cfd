/* Reading a node's attributes. */
#include "attributes.h"

#include <stdlib.h>
#include <string.h>

static struct attribute *add(struct attributes *attributes, const char *name) {
    struct attribute *item = &attributes->items[attributes->count];
    item->base = (oph_attribute){.size = sizeof(oph_attribute), .name = name};
    attributes->list[attributes->count++] = &item->base;
    return item;
}

/* Makes room for `bytes` and a final zero, and points a numeric attribute at it. */
static bridge_error *reserve(struct attribute *item, int64_t kind, size_t bytes) {
    if (!(item->elements = calloc(bytes + 1, 1))) return oph_bridge_no_memory();
    item->base.kind = kind;
    if (kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS) {
        item->base.ints = item->elements;
        item->base.count = (int64_t)(bytes / sizeof(int64_t));
    } else if (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS) {
        item->base.floats = item->elements;
        item->base.count = (int64_t)(bytes / sizeof(float));
    }
    return NULL;
}

/* Finds the strings in `bytes` of text. In a list, each ends in a zero. */
static bridge_error *split(struct attribute *item, size_t bytes) {
    const char *text = item->elements;
    bool is_list = item->base.kind == OPH_ATTRIBUTE_STRINGS;
    size_t count = !is_list;
    for (size_t i = 0; is_list && i < bytes; i++) count += !text[i];
    if (!(item->base.strings = item->strings = calloc(count + 1, sizeof(oph_string))))
        return oph_bridge_no_memory();
    item->base.count = (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        item->strings[i] = (oph_string){text, (int64_t)(is_list ? strlen(text) : bytes)};
        text += item->strings[i].length + 1;
    }
    return NULL;
}

static bridge_error *view_tensor(const struct ort *ort, struct attribute *item) {
    item->base.kind = OPH_ATTRIBUTE_TENSOR;
    item->base.count = 1;
    item->base.tensor = &item->tensor;
    return ort_view(ort, item->value, &item->tensor);
}

void attributes_free(const struct ort *ort, struct attributes *attributes) {
    for (int64_t i = 0; i < attributes->count; i++) {
        struct attribute *item = &attributes->items[i];
        free(item->elements);
        free(item->strings);
        ort_view_free(&item->tensor);
        if (item->value) ort->ReleaseValue(item->value);
    }
}

/* ---- In a kernel ---- */

/* Only the message tells an attribute that is missing from one of another kind. */
static bool is_missing(const struct ort *ort, const OrtKernelInfo *info, const char *name) {
    int64_t number = 0;
    OrtStatus *status = ort->KernelInfoGetAttribute_int64(info, name, &number);
    bool missing = status && strstr(ort->GetErrorMessage(status), "No attribute with name");
    return !ort_succeeded(ort, status) && missing;
}

static bridge_error *take_strings(const struct ort *ort, OrtAllocator *allocator, char **strings,
                                  size_t count, struct attribute *item) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += strlen(strings[i]) + 1;
    bridge_error *error = reserve(item, OPH_ATTRIBUTE_STRINGS, bytes);
    char *next = item->elements;
    for (size_t i = 0; i < count; i++) {
        if (next) next = stpcpy(next, strings[i]) + 1;
        ort_succeeded(ort, ort->AllocatorFree(allocator, strings[i]));
    }
    if (strings) ort_succeeded(ort, ort->AllocatorFree(allocator, strings));
    return error ? error : split(item, bytes);
}

/* Asked for a list of another kind than it has, ONNX Runtime may answer with an empty one. */
static bridge_error *read_list(const struct ort *ort, const OrtKernelInfo *info,
                               OrtAllocator *allocator, struct attribute *item) {
    const char *name = item->base.name;
    size_t count = 0;
    if (ort_succeeded(ort, ort->KernelInfoGetAttributeArray_int64(info, name, NULL, &count)) &&
        count) {
        BRIDGE_TRY(reserve(item, OPH_ATTRIBUTE_INTS, count * sizeof(int64_t)));
        ORT_TRY(KernelInfoGetAttributeArray_int64(info, name, item->elements, &count));
        return NULL;
    }
    if (ort_succeeded(ort, ort->KernelInfoGetAttributeArray_float(info, name, NULL, &count)) &&
        count) {
        BRIDGE_TRY(reserve(item, OPH_ATTRIBUTE_FLOATS, count * sizeof(float)));
        ORT_TRY(KernelInfoGetAttributeArray_float(info, name, item->elements, &count));
        return NULL;
    }
    char **strings = NULL;
    if (ort->KernelInfoGetAttributeArray_string &&
        ort_succeeded(
            ort, ort->KernelInfoGetAttributeArray_string(info, name, allocator, &strings, &count)))
        return take_strings(ort, allocator, strings, count, item);
    return reserve(item, OPH_ATTRIBUTE_INTS, 0);
}

/* The kind cannot be asked for, so each is tried in turn. */
static bridge_error *read_from_kernel(const struct ort *ort, const OrtKernelInfo *info,
                                      struct attribute *item) {
    const char *name = item->base.name;
    int64_t integer = 0;
    if (ort_succeeded(ort, ort->KernelInfoGetAttribute_int64(info, name, &integer))) {
        BRIDGE_TRY(reserve(item, OPH_ATTRIBUTE_INT, sizeof integer));
        memcpy(item->elements, &integer, sizeof integer);
        return NULL;
    }
    float real = 0;
    if (ort_succeeded(ort, ort->KernelInfoGetAttribute_float(info, name, &real))) {
        BRIDGE_TRY(reserve(item, OPH_ATTRIBUTE_FLOAT, sizeof real));
        memcpy(item->elements, &real, sizeof real);
        return NULL;
    }
    size_t bytes = 0;
    if (ort_succeeded(ort, ort->KernelInfoGetAttribute_string(info, name, NULL, &bytes))) {
        BRIDGE_TRY(reserve(item, OPH_ATTRIBUTE_STRING, bytes));
        ORT_TRY(KernelInfoGetAttribute_string(info, name, item->elements, &bytes));
        return split(item, bytes - 1);
    }
    OrtAllocator *allocator = NULL;
    ORT_TRY(GetAllocatorWithDefaultOptions(&allocator));
    if (ort_succeeded(ort, ort->KernelInfoGetAttribute_tensor(info, name, allocator, &item->value)))
        return view_tensor(ort, item);
    return read_list(ort, info, allocator, item);
}

bridge_error *attributes_of_kernel(const struct ort *ort, const oph_op_info *op,
                                   const OrtKernelInfo *info, struct attributes *attributes) {
    for (int64_t i = 0; i < op->attribute_count; i++) {
        const oph_attribute_info *formal = op->attributes[i];
        if (is_missing(ort, info, formal->name)) continue;
        struct attribute *item = add(attributes, formal->name);
        BRIDGE_TRY(read_from_kernel(ort, info, item));
        if (formal->kind == OPH_ATTRIBUTE_STRINGS && !item->base.count &&
            !ort->KernelInfoGetAttributeArray_string)
            return oph_bridge_error(OPH_UNSUPPORTED,
                                    "%s.%s: attribute \"%s\" is a list of strings, which ONNX "
                                    "Runtime passes to custom ops only from release 1.25 on",
                                    op->domain, op->name, formal->name);
    }
    return NULL;
}

/* ---- In a shape function ---- */

static bridge_error *read_from_inference(const struct ort *ort, const OrtOpAttr *source,
                                         struct attribute *item) {
    static const int64_t kinds[] = {
        [ORT_OP_ATTR_INT] = OPH_ATTRIBUTE_INT,       [ORT_OP_ATTR_INTS] = OPH_ATTRIBUTE_INTS,
        [ORT_OP_ATTR_FLOAT] = OPH_ATTRIBUTE_FLOAT,   [ORT_OP_ATTR_FLOATS] = OPH_ATTRIBUTE_FLOATS,
        [ORT_OP_ATTR_STRING] = OPH_ATTRIBUTE_STRING, [ORT_OP_ATTR_STRINGS] = OPH_ATTRIBUTE_STRINGS,
    };
    OrtOpAttrType type = ORT_OP_ATTR_INT;
    ORT_TRY(OpAttr_GetType(source, &type));
    if (type == ORT_OP_ATTR_TENSOR) {
        ORT_TRY(OpAttr_GetTensorAttributeAsOrtValue(source, &item->value));
        return view_tensor(ort, item);
    }
    if (type < ORT_OP_ATTR_INT || type > ORT_OP_ATTR_STRINGS)
        return oph_bridge_error(OPH_UNSUPPORTED, "attribute \"%s\" is of no kind that ops take",
                                item->base.name);
    size_t bytes = 0;
    ort_succeeded(ort, ort->ReadOpAttr(source, type, NULL, 0, &bytes));
    BRIDGE_TRY(reserve(item, kinds[type], bytes));
    ORT_TRY(ReadOpAttr(source, type, item->elements, bytes, &bytes));
    return type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS ? split(item, bytes) : NULL;
}

bridge_error *attributes_of_inference(const struct ort *ort, const oph_op_info *op,
                                      const OrtShapeInferContext *context,
                                      struct attributes *attributes) {
    for (int64_t i = 0; i < op->attribute_count; i++) {
        const char *name = op->attributes[i]->name;
        const OrtOpAttr *source = NULL;
        if (ort_succeeded(ort, ort->ShapeInferContext_GetAttribute(context, name, &source)) &&
            source)
            BRIDGE_TRY(read_from_inference(ort, source, add(attributes, name)));
    }
    return NULL;
}
