/* Reading a tensor whose data lies in another file. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "formats/draft.h"

/* Tensors may overlap in a file, but a small model must not make many copies of a large one. */
enum { REREAD_LIMIT = 8, REREAD_ALLOWANCE = 16 << 20 };

void external_draft_set(struct external_draft *external, const char *key, const char *value) {
    if (strcmp(key, "location") == 0) external->location = value;
    if (strcmp(key, "offset") == 0) external->offset = value;
    if (strcmp(key, "length") == 0) external->length = value;
}

/* Leaves `*size` as it is if there is no text. */
static oph_error *parse_size(const char *key, const char *text, uint64_t *size) {
    enum { LONGEST = 18 }; /* so that the sum of two cannot overflow */
    if (!text) return NULL;
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits - strspn(text, "0") > LONGEST || text[digits])
        return error_new(OPH_BAD_FILE, "the %s \"%s\" is not a number of bytes", key, text);
    for (*size = 0; *text; text++) *size = 10 * *size + (uint64_t)(*text - '0');
    return NULL;
}

static oph_error *count_read(struct model_draft *model, const struct input *input,
                             uint64_t length) {
    const char *key = text_add(TEXT(48), "%" PRIx64 " %" PRIx64, input->device, input->inode);
    if (!map_get(&model->external_files, key)) {
        NEED(map_put_copy(model->arena, &model->external_files, key, model));
        model->external_size += input->size;
    }
    model->external_read += length;
    if (model->external_read <= REREAD_ALLOWANCE + REREAD_LIMIT * model->external_size) return NULL;
    return error_new(OPH_LIMIT_EXCEEDED,
                     "tensors overlap so much that they are past the limit of %d times the size "
                     "of their files",
                     REREAD_LIMIT);
}

/* Tensors with the same type, shape and range of a file, such as tied weights, share a value. */
static oph_error *read_range(struct model_draft *model, const struct type_draft *type,
                             struct input *input, uint64_t offset, uint64_t length,
                             oph_value **out_value) {
    struct text *key = TEXT(24 * (5 + OPH_MAX_RANK));
    text_add(key, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %x", input->device, input->inode,
             offset, length, (unsigned)type->dtype);
    for (int32_t i = 0; i < type->rank; i++) text_add(key, " %" PRId64, type->dims[i]);
    assert(key->length < key->capacity);
    if ((*out_value = map_get(&model->external_tensors, key->data))) return NULL;
    TRY(count_read(model, input, length));
    TRY(tensor_draft_read(model->arena, type, input, offset, length, out_value));
    NEED(map_put_copy(model->arena, &model->external_tensors, key->data, *out_value));
    return NULL;
}

static oph_error *read_from(struct model_draft *model, const struct type_draft *type,
                            const struct external_draft *external, uint64_t length,
                            struct input *input, oph_value **out_value) {
    uint64_t offset = 0;
    TRY(parse_size("offset", external->offset, &offset));
    TRY(parse_size("length", external->length, &length));
    if (offset + length <= input->size)
        return read_range(model, type, input, offset, length, out_value);
    TRY(input_refuse_compressed(input));
    return error_new(OPH_BAD_FILE,
                     "the file is truncated: it has %" PRIu64
                     " bytes, but the tensor ends at byte %" PRIu64,
                     input->size, offset + length);
}

oph_error *external_draft_read(struct model_draft *model, const struct type_draft *type,
                               const struct external_draft *external, oph_value **out_value) {
    uint64_t count = 0;
    TRY(type_draft_count(type, &count));
    if (!external->location) return error_new(OPH_BAD_FILE, "the external data has no location");
    if (!model->graph->folder)
        return error_new(OPH_INVALID_ARGUMENT,
                         "external data \"%s\" cannot be found for a model that has no folder",
                         external->location);
    struct input input;
    oph_error *error = input_open_inside(model->arena->host, model->graph->folder,
                                         model->real_folder, external->location, &input);
    input.is_unbuffered = true;
    uint64_t bytes = count * (uint64_t)oph_dtype_size(type->dtype);
    if (!error) error = read_from(model, type, external, bytes, &input, out_value);
    input_close(&input);
    return error ? error_prefix(error, "external data \"%s\": ", external->location) : NULL;
}
