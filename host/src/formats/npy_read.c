/* Reading a .npy file, whole or in parts. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "formats/npy.h"

static void swap_bytes(void *data, int64_t count, int64_t size) {
    uint16_t *halves = data;
    uint32_t *words = data;
    uint64_t *doubles = data;
    for (int64_t i = 0; size == 2 && i < count; i++) halves[i] = __builtin_bswap16(halves[i]);
    for (int64_t i = 0; size == 4 && i < count; i++) words[i] = __builtin_bswap32(words[i]);
    for (int64_t i = 0; size == 8 && i < count; i++) doubles[i] = __builtin_bswap64(doubles[i]);
}

/* Rewrites UTF-32 as UTF-8 in place, which is never longer. */
static oph_error *narrow(char *item, int64_t length) {
    int64_t written = 0;
    for (int64_t at = 0; at < length; at += 4) {
        uint32_t character = 0;
        memcpy(&character, item + at, sizeof character);
        int size = utf8_encode(character, item + written);
        if (!size)
            return error_new(OPH_BAD_FILE, "a string holds U+%04" PRIX32 ", which is no character",
                             character);
        written += size;
        assert(written <= at + 4);
    }
    memset(item + written, 0, (size_t)(length - written));
    return NULL;
}

/* Gives elements as oph_npy_read does. */
static oph_error *read_items(struct input *input, uint64_t at, const struct npy_header *header,
                             int64_t count, char *items) {
    int64_t bytes = count * header->item_size;
    TRY(input_read(input, at, items, (uint64_t)bytes));
    if (header->is_big_endian && header->is_unicode) swap_bytes(items, bytes / 4, 4);
    if (header->is_big_endian && header->dtype != OPH_STRING)
        swap_bytes(items, count, header->item_size);
    for (int64_t i = 0; header->is_unicode && i < bytes; i += header->item_size)
        TRY(narrow(items + i, header->item_size));
    if (header->dtype == OPH_BOOL)
        for (int64_t i = 0; i < count; i++) items[i] = (char)(items[i] != 0);
    return NULL;
}

static oph_error *read_elements(struct input *input, uint64_t at, const struct npy_header *header,
                                oph_value *value) {
    int64_t count = oph_count(&value->tensor);
    if (header->dtype != OPH_STRING)
        return read_items(input, at, header, count, value->tensor.data);
    char *item = arena_allocate(&input->arena, count ? (size_t)header->item_size : 0, 1);
    NEED(item);
    for (int64_t i = 0; i < count; i++, at += (uint64_t)header->item_size) {
        int64_t length = header->item_size;
        TRY(read_items(input, at, header, 1, item));
        while (length && !item[length - 1]) length--;
        TRY(value_set_string(value, i, item, length));
    }
    return NULL;
}

static void find_strides(const struct npy_header *header, int64_t strides[OPH_MAX_RANK]) {
    uint64_t stride = 1; /* only in an empty array can it overflow */
    for (int32_t i = 0; i < header->rank; i++) {
        int32_t axis = header->is_fortran ? i : header->rank - 1 - i;
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)header->shape[axis];
    }
}

static oph_error *read_value(struct input *input, oph_value **out_value) {
    struct npy_header header;
    uint64_t start = 0;
    TRY(npy_read_header(input, &header, &start));
    oph_value *value = NULL;
    TRY(value_allocate(input->arena.host, header.dtype, header.rank, header.shape, &value));
    NEED(arena_adopt(&input->arena, &value->owner));
    TRY(read_elements(input, start, &header, value));
    if (header.is_fortran && header.rank > 1) {
        int64_t strides[OPH_MAX_RANK];
        find_strides(&header, strides);
        oph_tensor view = value->tensor;
        view.strides = strides;
        return value_copy(input->arena.host, &view, out_value);
    }
    oph_value_retain(value);
    *out_value = value;
    return NULL;
}

oph_error *oph_value_load(oph_host *host, const char *path, oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(host);
    REQUIRE(path);
    struct input input;
    oph_error *error = input_open(host, path, &input);
    if (!error) error = read_value(&input, out_value);
    input_close(&input);
    return error ? error_prefix(error, "%s: ", path) : NULL;
}

oph_error *oph_value_parse(oph_host *host, const void *data, uint64_t bytes,
                           oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(host);
    if (bytes) REQUIRE(data);
    struct input input = input_in_memory(host, data, bytes);
    oph_error *error = read_value(&input, out_value);
    input_close(&input);
    return error;
}

/* ---- Reading in parts ---- */

struct oph_npy {
    struct input input;
    const char *path;
    struct npy_header header;
    uint64_t start;
    int64_t strides[OPH_MAX_RANK];
    oph_tensor layout;
    oph_npy_info info;
};

static oph_error *open_parts(oph_host *host, const char *path, oph_npy *file) {
    struct npy_header *header = &file->header;
    TRY(input_open(host, path, &file->input));
    file->input.is_unbuffered = true;
    NEED(file->path = arena_string(&file->input.arena, path));
    TRY(npy_read_header(&file->input, header, &file->start));
    find_strides(header, file->strides);
    file->layout = (oph_tensor){.device_type = OPH_DEVICE_CPU,
                                .rank = header->rank,
                                .dtype = header->dtype,
                                .shape = header->shape,
                                .strides = file->strides};
    file->info = (oph_npy_info){sizeof file->info, &file->layout, header->item_size};
    return NULL;
}

oph_error *oph_npy_open(oph_host *host, const char *path, oph_npy **out_file) {
    REQUIRE(out_file);
    *out_file = NULL;
    REQUIRE(host);
    REQUIRE(path);
    oph_npy *file = host_allocate(host, sizeof *file);
    NEED(file);
    oph_error *error = open_parts(host, path, file);
    if (error)
        oph_npy_release(file);
    else
        *out_file = file;
    return error ? error_prefix(error, "%s: ", path) : NULL;
}

const oph_npy_info *oph_npy_describe(const oph_npy *file) {
    return file ? &file->info : NULL;
}

void oph_npy_release(oph_npy *file) {
    if (file) input_close(&file->input);
    host_free(file);
}

oph_error *oph_npy_read(oph_npy *file, int64_t first, int64_t count, void *elements) {
    REQUIRE(file);
    REQUIRE(elements);
    int64_t total = oph_count(&file->layout);
    oph_error *error =
        first < 0 || count < 0 || count > total - first
            ? error_new(OPH_OUT_OF_RANGE,
                        "there are not %" PRId64 " elements from %" PRId64 " on, but %" PRId64
                        " in all",
                        count, first, total)
            : read_items(&file->input, file->start + (uint64_t)(first * file->header.item_size),
                         &file->header, count, elements);
    return error ? error_prefix(error, "%s: ", file->path) : NULL;
}
