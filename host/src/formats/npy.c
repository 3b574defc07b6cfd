/* NumPy's .npy files: a magic string, a version, the length of the header, a header that is a
 * Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the
 * elements. Strings have one width, in bytes (S) or UTF-32 characters (U), and are padded with
 * zeros. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "formats/utf8.h"
#include "tensor/value.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_LENGTH = sizeof magic - 1, HEADER_ALIGNMENT = 64, HEADER_LIMIT = 1 << 20 };

/* NumPy's letter for each of DLPack's kinds, which is the low byte of a dtype. */
static char kind_letter(oph_dtype dtype) {
    static const char letters[] = {
        [OPH_INT8 & 0xff] = 'i',
        [OPH_UINT8 & 0xff] = 'u',
        [OPH_FLOAT32 & 0xff] = 'f',
        [OPH_BOOL & 0xff] = 'b',
    };
    return letters[dtype & 0xff];
}

/* ---- The header ---- */

struct header {
    oph_dtype dtype;
    bool is_unicode;
    bool is_big_endian;
    bool is_fortran;
    int64_t item_size;
    int32_t rank;
    int64_t shape[OPH_MAX_RANK];
};

static bool accept(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " \t\r\n");
    if (strncmp(*cursor, word, strlen(word)) != 0) return false;
    *cursor += strlen(word);
    return true;
}

static bool accept_number(const char **cursor, int64_t *out_number) {
    *out_number = 0;
    const char *start = *cursor;
    for (; **cursor >= '0' && **cursor <= '9'; ++*cursor)
        if (__builtin_mul_overflow(*out_number, 10, out_number) ||
            __builtin_add_overflow(*out_number, **cursor - '0', out_number))
            return false;
    return *cursor != start;
}

static bool accept_quoted(const char **cursor, struct text *text) {
    if (!accept(cursor, "'") && !accept(cursor, "\"")) return false;
    const char *end = strchr(*cursor, (*cursor)[-1]);
    if (!end) return false;
    text_add(text, "%.*s", (int)(end - *cursor), *cursor);
    *cursor = end + 1;
    return text->length < text->capacity;
}

static oph_error *bad_header(const char *expected) {
    return error_new(OPH_BAD_FILE, "the .npy header is damaged: expected %s", expected);
}

static oph_error *refuse_type(const char *description, char letter) {
    if (letter == 'O')
        return error_new(OPH_UNSUPPORTED, "object arrays hold pickles, and are not supported; "
                                          "convert it first, as with array.astype(str)");
    const char *name = letter == 'c'   ? "complex"
                       : letter == 'M' ? "datetime"
                       : letter == 'm' ? "timedelta"
                       : letter == 'V' ? "void"
                       : letter == 'f' ? "long double"
                                       : "unknown";
    return error_new(OPH_UNSUPPORTED, "the %s element type '%s' is not supported", name,
                     description);
}

static oph_error *parse_type(const char **cursor, struct header *header) {
    if (accept(cursor, "[") || accept(cursor, "("))
        return error_new(OPH_UNSUPPORTED,
                         "structured arrays are not supported; save each field on its own");
    struct text *description = TEXT(32);
    if (!accept_quoted(cursor, description) || !description->length)
        return bad_header("an element type");
    const char *rest = description->data;
    header->is_big_endian = *rest == '>';
    if (strchr("<>|=", *rest)) rest++;
    char letter = *rest;
    if (letter) rest++;
    int64_t width = 0;
    if (!accept_number(&rest, &width) || *rest || width > INT32_MAX)
        return refuse_type(description->data, letter);
    header->is_unicode = letter == 'U';
    header->item_size = header->is_unicode ? 4 * width : width;
    header->dtype = letter == 'S' || letter == 'U' ? OPH_STRING : OPH_DTYPE_UNKNOWN;
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_is_plain(all_dtypes[i]) && kind_letter(all_dtypes[i]) == letter &&
            oph_dtype_size(all_dtypes[i]) == width)
            header->dtype = all_dtypes[i];
    return header->dtype ? NULL : refuse_type(description->data, letter);
}

static oph_error *parse_order(const char **cursor, struct header *header) {
    header->is_fortran = accept(cursor, "True");
    return header->is_fortran || accept(cursor, "False") ? NULL : bad_header("True or False");
}

static oph_error *parse_shape(const char **cursor, struct header *header) {
    if (!accept(cursor, "(")) return bad_header("a shape");
    for (header->rank = 0; !accept(cursor, ")"); header->rank++) {
        if (header->rank == OPH_MAX_RANK)
            return error_new(OPH_LIMIT_EXCEEDED, "the rank is above the limit of %d", OPH_MAX_RANK);
        if (!accept_number(cursor, &header->shape[header->rank])) return bad_header("a dimension");
        (void)accept(cursor, "L"); /* Python 2's long integers */
        if (!accept(cursor, ",") && **cursor != ')') return bad_header("',' or ')'");
    }
    return NULL;
}

static oph_error *parse_header(const char *cursor, struct header *header) {
    static const struct {
        const char *key;
        oph_error *(*parse)(const char **cursor, struct header *header);
    } entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    enum { ENTRY_COUNT = sizeof entries / sizeof *entries };
    static const char keys[] = "the keys 'descr', 'fortran_order' and 'shape'";

    if (!accept(&cursor, "{")) return bad_header("'{'");
    unsigned seen = 0;
    while (!accept(&cursor, "}")) {
        struct text *key = TEXT(32);
        if (!accept_quoted(&cursor, key) || !accept(&cursor, ":")) return bad_header("a key");
        int entry = 0;
        while (entry < ENTRY_COUNT && strcmp(entries[entry].key, key->data) != 0) entry++;
        if (entry == ENTRY_COUNT) return bad_header(keys);
        TRY(entries[entry].parse(&cursor, header));
        seen |= 1U << entry;
        if (!accept(&cursor, ",") && *cursor != '}') return bad_header("',' or '}'");
    }
    return seen == (1U << ENTRY_COUNT) - 1 ? NULL : bad_header(keys);
}

/* ---- Reading ---- */

static oph_error *check_magic(struct input *input) {
    char start[MAGIC_LENGTH] = {0};
    size_t length = input->size < MAGIC_LENGTH ? input->size : MAGIC_LENGTH;
    if (!length) return error_new(OPH_BAD_FILE, "the file is empty");
    TRY(input_read(input, 0, start, length));
    if (memcmp(start, "PK", 2) == 0)
        return error_new(OPH_BAD_FILE, "this is a .npz archive; unzip it to get its .npy files");
    if (memcmp(start, magic, length) == 0) return NULL;
    return error_new(OPH_BAD_FILE, "this is not a .npy file, as numpy.save writes them");
}

static oph_error *read_header(struct input *input, struct header *header, uint64_t *out_end) {
    TRY(check_magic(input));
    uint8_t version[2] = {0};
    TRY(input_read(input, MAGIC_LENGTH, version, sizeof version));
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return error_new(OPH_UNSUPPORTED, ".npy version %d.%d is not supported, only 1.0 to 3.0",
                         version[0], version[1]);
    uint32_t length = 0;
    uint64_t length_size = version[0] == 1 ? 2 : 4;
    TRY(input_read(input, MAGIC_LENGTH + sizeof version, &length, length_size));
    uint64_t start = MAGIC_LENGTH + sizeof version + length_size;
    if (length > input->size - start)
        return error_new(OPH_BAD_FILE, "the file is truncated in its header");
    if (length > HEADER_LIMIT) return bad_header("at most 1 MiB");
    char *text = arena_allocate(&input->arena, (size_t)length + 1, 1);
    NEED(text);
    TRY(input_read(input, start, text, length));
    *out_end = start + length;
    return parse_header(text, header);
}

static oph_error *check_size(const struct header *header, uint64_t file_size, uint64_t start) {
    size_t bytes = 0;
    TRY(shape_bytes(header->dtype, header->rank, header->shape, &bytes));
    uint64_t count =
        (uint64_t)oph_count(&(oph_tensor){.rank = header->rank, .shape = header->shape});
    /* Strings of width zero take no room, so nothing else would bound their number. */
    uint64_t room =
        header->item_size ? (file_size - start) / (uint64_t)header->item_size : file_size;
    if (count <= room) return NULL;
    return error_new(OPH_BAD_FILE,
                     "the file is truncated: shape %s has %" PRIu64
                     " elements, but there is data for %" PRIu64,
                     SHAPE_TEXT(header->rank, header->shape, NULL), count, room);
}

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
    }
    memset(item + written, 0, (size_t)(length - written));
    return NULL;
}

/* Gives elements as oph_npy_read does. */
static oph_error *read_items(struct input *input, uint64_t at, const struct header *header,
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

static oph_error *read_elements(struct input *input, uint64_t at, const struct header *header,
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

static void find_strides(const struct header *header, int64_t strides[OPH_MAX_RANK]) {
    uint64_t stride = 1; /* only in an empty array can it overflow */
    for (int32_t i = 0; i < header->rank; i++) {
        int32_t axis = header->is_fortran ? i : header->rank - 1 - i;
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)header->shape[axis];
    }
}

static oph_error *read_value(struct input *input, oph_value **out_value) {
    struct header header = {0};
    uint64_t start = 0;
    TRY(read_header(input, &header, &start));
    TRY(check_size(&header, input->size, start));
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
    struct header header;
    uint64_t start;
    int64_t strides[OPH_MAX_RANK];
    oph_tensor layout;
    oph_npy_info info;
};

static oph_error *open_parts(oph_host *host, const char *path, oph_npy *file) {
    struct header *header = &file->header;
    TRY(input_open(host, path, &file->input));
    file->input.is_unbuffered = true;
    NEED(file->path = arena_string(&file->input.arena, path));
    TRY(read_header(&file->input, header, &file->start));
    TRY(check_size(header, file->input.size, file->start));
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

/* ---- Writing ---- */

/* Chooses U if every string is UTF-8 and S if not, and the width of the longest. */
static oph_error *measure_strings(const oph_tensor *tensor, char *out_letter, int64_t *out_width) {
    int64_t most_bytes = 1;
    int64_t most_characters = 1;
    bool is_unicode = true;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        oph_string string = oph_strings(tensor)[i];
        if (string.length && !string.data[string.length - 1])
            return error_new(OPH_UNSUPPORTED,
                             "string %" PRId64 " ends in a zero byte, which .npy takes as padding",
                             i);
        int64_t characters = utf8_count(string);
        is_unicode &= characters >= 0;
        if (string.length > most_bytes) most_bytes = string.length;
        if (characters > most_characters) most_characters = characters;
    }
    *out_letter = is_unicode ? 'U' : 'S';
    *out_width = is_unicode ? most_characters : most_bytes;
    return NULL;
}

static void write_header(struct output *output, const oph_tensor *tensor, char letter,
                         int64_t width) {
    bool has_order = letter == 'U' || (letter != 'S' && width > 1);
    struct text *text = TEXT(1024); /* enough for the greatest rank */
    text_add(text, "{'descr': '%c%c%" PRId64 "', 'fortran_order': False, 'shape': (",
             has_order ? '<' : '|', letter, width);
    for (int32_t i = 0; i < tensor->rank; i++)
        text_add(text, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    text_add(text, "%s), }", tensor->rank == 1 ? "," : "");
    uint8_t version_and_length[4] = {1, 0};
    size_t unpadded = MAGIC_LENGTH + sizeof version_and_length + text->length + 1;
    text_add(text, "%*s\n", (int)(-unpadded % HEADER_ALIGNMENT), "");
    version_and_length[2] = (uint8_t)text->length;
    version_and_length[3] = (uint8_t)(text->length >> 8);
    output_write(output, magic, MAGIC_LENGTH);
    output_write(output, version_and_length, sizeof version_and_length);
    output_write(output, text->data, text->length);
}

static void write_string(struct output *output, oph_string string, char letter, int64_t width) {
    if (letter == 'S') {
        output_write(output, string.data, (uint64_t)string.length);
        output_write(output, NULL, (uint64_t)(width - string.length));
        return;
    }
    for (int64_t at = 0; at < string.length; width--) {
        uint32_t character = 0;
        at += utf8_decode(string.data + at, string.length - at, &character);
        output_write(output, &character, sizeof character);
    }
    output_write(output, NULL, 4 * (uint64_t)width);
}

static oph_error *write_dense(struct output *output, const oph_tensor *tensor) {
    char letter = kind_letter(tensor->dtype);
    int64_t width = oph_dtype_size(tensor->dtype);
    if (tensor->dtype == OPH_STRING) TRY(measure_strings(tensor, &letter, &width));
    write_header(output, tensor, letter, width);
    if (tensor->dtype == OPH_STRING)
        for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
            write_string(output, oph_strings(tensor)[i], letter, width);
    else
        output_write(output, tensor_start(tensor), (uint64_t)oph_bytes(tensor));
    TRY(output_finish(output));
    return output_publish(output);
}

static oph_error *save(oph_host *host, const oph_tensor *tensor, const char *path,
                       struct output *output) {
    size_t bytes = 0;
    TRY(tensor_check(tensor, &bytes));
    if (tensor->dtype == OPH_HANDLE)
        return error_new(OPH_INVALID_ARGUMENT, "a handle cannot be saved, only a tensor");
    TRY(output_open(host, path, output));
    if (tensor->dtype != OPH_STRING && tensor_is_dense(tensor)) return write_dense(output, tensor);
    oph_value *copy = NULL; /* which also checks each string */
    TRY(value_copy(host, tensor, &copy));
    NEED(arena_adopt(&output->arena, &copy->owner));
    return write_dense(output, &copy->tensor);
}

oph_error *oph_tensor_save(oph_host *host, const oph_tensor *tensor, const char *path) {
    REQUIRE(host);
    REQUIRE(tensor);
    REQUIRE(path);
    struct output output = {0};
    oph_error *error = save(host, tensor, path, &output);
    output_close(&output);
    return error ? error_prefix(error, "%s: ", path) : NULL;
}
