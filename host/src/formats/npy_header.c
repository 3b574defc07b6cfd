/* The header of a .npy file. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "formats/npy.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_LENGTH = sizeof magic - 1, HEADER_ALIGNMENT = 64, HEADER_LIMIT = 1 << 20 };

/* ---- Parsing ---- */

static bool accept(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " \t\r\n");
    if (strncmp(*cursor, word, strlen(word)) != 0) return false;
    *cursor += strlen(word);
    return true;
}

static bool accept_number(const char **cursor, int64_t *out_number) {
    *out_number = 0;
    const char *start = *cursor;
    for (; is_digit(**cursor); ++*cursor)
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

static oph_error *parse_type(const char **cursor, struct npy_header *header) {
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
    header->dtype = letter == 'S' || letter == 'U' ? OPH_STRING : dtype_from_npy(letter, width);
    return header->dtype ? NULL : refuse_type(description->data, letter);
}

static oph_error *parse_order(const char **cursor, struct npy_header *header) {
    header->is_fortran = accept(cursor, "True");
    return header->is_fortran || accept(cursor, "False") ? NULL : bad_header("True or False");
}

static oph_error *parse_shape(const char **cursor, struct npy_header *header) {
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

static oph_error *parse_header(const char *cursor, struct npy_header *header) {
    static const struct {
        const char *key;
        oph_error *(*parse)(const char **cursor, struct npy_header *header);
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
    TRY(input_refuse_compressed(input));
    TRY(input_read(input, 0, start, length));
    if (memcmp(start, "PK", 2) == 0)
        return error_new(OPH_BAD_FILE, "this is a .npz archive; unzip it to get its .npy files");
    if (memcmp(start, magic, length) == 0) return NULL;
    return error_new(OPH_BAD_FILE, "this is not a .npy file, as numpy.save writes them");
}

static oph_error *read_and_parse(struct input *input, struct npy_header *header,
                                 uint64_t *out_end) {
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

static oph_error *check_size(const struct npy_header *header, uint64_t file_size, uint64_t start) {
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

oph_error *npy_read_header(struct input *input, struct npy_header *out_header,
                           uint64_t *out_start) {
    *out_header = (struct npy_header){0};
    TRY(read_and_parse(input, out_header, out_start));
    return check_size(out_header, input->size, *out_start);
}

/* ---- Writing ---- */

void npy_write_header(struct output *output, const oph_tensor *tensor, char letter, int64_t width) {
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
    assert(text->length < text->capacity);
    version_and_length[2] = (uint8_t)text->length;
    version_and_length[3] = (uint8_t)(text->length >> 8);
    output_write(output, magic, MAGIC_LENGTH);
    output_write(output, version_and_length, sizeof version_and_length);
    output_write(output, text->data, text->length);
}
