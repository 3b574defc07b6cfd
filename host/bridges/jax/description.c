/* Reads the description of a node, which may come from a damaged file. */
#include "description.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1 };

/* After a mistake it gives zeros and empty texts. */
struct reader {
    const int64_t *next, *end;
    bool is_damaged;
};

static int64_t read_number(struct reader *reader, int64_t most) {
    reader->is_damaged |= reader->next == reader->end || *reader->next < 0 || *reader->next > most;
    return reader->is_damaged ? 0 : *reader->next++;
}

static oph_string read_text(struct reader *reader) {
    int64_t length = read_number(reader, (reader->end - reader->next - 1) * 8 - 1);
    const char *text = (const char *)reader->next;
    if (reader->is_damaged || (reader->is_damaged = text[length])) return (oph_string){"", 0};
    reader->next += length / 8 + 1;
    return (oph_string){text, length};
}

static const void *read_elements(struct reader *reader, int64_t count, int64_t size) {
    oph_string text = read_text(reader);
    reader->is_damaged |= text.length % size || text.length / size != count;
    return text.data;
}

static const bool *read_presence(struct reader *reader, int64_t *out_count) {
    *out_count = read_number(reader, INT64_MAX);
    const unsigned char *flags = read_elements(reader, *out_count, 1);
    for (int64_t i = 0; i < *out_count && !reader->is_damaged; i++)
        reader->is_damaged = flags[i] > 1;
    return (const bool *)flags;
}

static oph_dtype read_number_type(struct reader *reader) {
    const char *name = read_text(reader).data;
    oph_dtype dtype = OPH_DTYPE_UNKNOWN;
#define MATCH(constant, number, text) dtype = strcmp(name, text) == 0 ? (constant) : dtype;
    OPH_DTYPES(MATCH)
#undef MATCH
    reader->is_damaged |= !dtype || dtype == OPH_STRING || dtype == OPH_HANDLE;
    return reader->is_damaged ? OPH_UINT8 : dtype;
}

static void read_tensor(struct reader *reader, int64_t rank, oph_tensor *tensor) {
    *tensor = (oph_tensor){.rank = (int32_t)rank, .dtype = read_number_type(reader)};
    tensor->shape = reader->next;
    int64_t count = 1;
    for (int64_t i = 0; i < rank; i++)
        if (__builtin_mul_overflow(count, read_number(reader, INT64_MAX), &count))
            reader->is_damaged = true;
    tensor->data = (void *)read_elements(reader, count, oph_dtype_size(tensor->dtype));
}

static bridge_error *read_attribute(struct reader *reader, oph_attribute *attribute,
                                    oph_tensor *tensor) {
    *attribute = (oph_attribute){.size = sizeof *attribute, .name = read_text(reader).data};
    const int64_t kind = attribute->kind = read_number(reader, OPH_ATTRIBUTE_STRINGS);
    const int64_t count = attribute->count = read_number(
        reader, kind == OPH_ATTRIBUTE_TENSOR ? OPH_MAX_RANK : 2 * (reader->end - reader->next));
    reader->is_damaged |= !kind || (kind < OPH_ATTRIBUTE_TENSOR && count != 1);
    if (kind == OPH_ATTRIBUTE_TENSOR) {
        read_tensor(reader, count, tensor);
        attribute->tensor = tensor;
    } else if (kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS) {
        attribute->ints = read_elements(reader, count, sizeof(int64_t));
    } else if (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS) {
        attribute->floats = read_elements(reader, count, sizeof(float));
    } else {
        oph_string *strings = calloc((size_t)count + 1, sizeof *strings);
        if (!(attribute->strings = strings)) return oph_bridge_no_memory();
        for (int64_t i = 0; i < count; i++) strings[i] = read_text(reader);
    }
    return NULL;
}

bridge_error *description_read(const int64_t *words, size_t count,
                               struct description *description) {
    struct reader reader = {words, words + count, false};
    bridge_node_spec *spec = &description->spec;
    *spec = (bridge_node_spec){.attributes = description->attribute_list};
    const int64_t format = read_number(&reader, INT64_MAX);
    if (format > FORMAT)
        return oph_bridge_error(OPH_UNSUPPORTED,
                                "the program has a node in format %" PRId64 ", but this ophost "
                                "reads only format %d; upgrade it",
                                format, FORMAT);
    description->domain = read_text(&reader).data;
    description->name = read_text(&reader).data;
    description->version = read_number(&reader, INT64_MAX);
    spec->has_input = read_presence(&reader, &spec->input_count);
    spec->has_output = read_presence(&reader, &spec->output_count);
    for (int64_t i = 0, total = read_number(&reader, BRIDGE_MAX_FORMALS); i < total; i++) {
        description->attribute_list[spec->attribute_count++] = &description->attributes[i];
        BRIDGE_TRY(read_attribute(&reader, &description->attributes[i], &description->tensors[i]));
    }
    read_text(&reader);
    if (format && !reader.is_damaged && reader.next == reader.end) return NULL;
    return oph_bridge_error(OPH_BAD_FILE, "the program's description of an ophost node is damaged");
}

void description_free(struct description *description) {
    for (int64_t i = 0; i < description->spec.attribute_count; i++)
        free((void *)description->attributes[i].strings);
}
