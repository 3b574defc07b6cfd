/* Writing types, tensors and attribute values. */
#include "formats/write_parts.h"

#include <assert.h>
#include <inttypes.h>

/* Small tensors stay inside, where shape inference can read them. Larger ones start on a page, so
 * that other runtimes can map them. */
enum { EXTERNAL_FROM = 1024, PAGE_ALIGNED_FROM = 64 * 1024, PAGE = 4096 };

void write_entry(struct wire_writer *wire, int number, const char *key, const char *value) {
    struct wire_mark entry = wire_begin(wire, number);
    wire_put_string(wire, ENTRY_KEY, key);
    wire_put_string(wire, ENTRY_VALUE, value);
    wire_end(wire, entry);
}

void write_import(struct wire_writer *wire, int number, struct import import) {
    struct wire_mark mark = wire_begin(wire, number);
    wire_put_string(wire, IMPORT_DOMAIN, import.domain);
    wire_put_integer(wire, IMPORT_VERSION, import.version);
    wire_end(wire, mark);
}

static void write_shape(struct wire_writer *wire, const oph_type *type) {
    struct wire_mark shape = wire_begin(wire, TENSOR_TYPE_SHAPE);
    for (int32_t i = 0; i < type->rank; i++) {
        struct wire_mark dim = wire_begin(wire, SHAPE_DIM);
        if (type->dims[i] >= 0)
            wire_put_integer(wire, DIM_VALUE, type->dims[i]);
        else if (type->dim_names && type->dim_names[i])
            wire_put_string(wire, DIM_NAME, type->dim_names[i]);
        wire_end(wire, dim);
    }
    wire_end(wire, shape);
}

void write_value_info(struct wire_writer *wire, int number, const char *name,
                      const oph_type *type) {
    struct wire_mark value = wire_begin(wire, number);
    wire_put_string(wire, VALUE_NAME, name);
    if (type) {
        struct wire_mark any_type = wire_begin(wire, VALUE_TYPE);
        struct wire_mark tensor_type = wire_begin(wire, TYPE_TENSOR);
        if (type->dtype)
            wire_put_integer(wire, TENSOR_TYPE_ELEMENT, element_type_of(type->dtype)->number);
        if (type->rank != OPH_RANK_UNKNOWN || type->dtype == OPH_HANDLE) write_shape(wire, type);
        wire_end(wire, tensor_type);
        wire_end(wire, any_type);
    }
    wire_end(wire, value);
}

static void write_strings(struct wire_writer *wire, int number, const oph_string *strings,
                          int64_t count) {
    for (int64_t i = 0; i < count; i++)
        wire_put_bytes(wire, number, strings[i].data, (uint64_t)strings[i].length);
}

/* Adds the data to the external file unless it is there, and gives its offset as text. */
static oph_error *add_external_data(struct encoding *encoding, const void *data, uint64_t length,
                                    const char **out_offset) {
    struct arena *arena = &encoding->wire.arena;
    const char *key = text_add(TEXT(48), "%p %" PRIu64, data, length);
    if ((*out_offset = map_get(&encoding->external_offsets, key))) return NULL;
    uint64_t alignment = length >= PAGE_ALIGNED_FROM ? PAGE : DATA_ALIGNMENT;
    uint64_t offset = (encoding->external_size + alignment - 1) / alignment * alignment;
    NEED((*out_offset = arena_format(arena, "%" PRIu64, offset)) &&
         map_put_copy(arena, &encoding->external_offsets, key, *out_offset) &&
         LIST_APPEND(arena, &encoding->external_parts,
                     (struct external_part){offset, data, length}));
    encoding->external_size = offset + length;
    return NULL;
}

static oph_error *write_external_data(struct encoding *encoding, const oph_tensor *tensor) {
    struct wire_writer *wire = &encoding->wire;
    uint64_t length = (uint64_t)oph_bytes(tensor);
    const char *offset = NULL;
    TRY(add_external_data(encoding, tensor->data, length, &offset));
    write_entry(wire, TENSOR_EXTERNAL_DATA, "location", encoding->external_name);
    write_entry(wire, TENSOR_EXTERNAL_DATA, "offset", offset);
    write_entry(wire, TENSOR_EXTERNAL_DATA, "length", text_add(TEXT(24), "%" PRIu64, length));
    wire_put_integer(wire, TENSOR_IS_EXTERNAL, 1);
    return NULL;
}

/* The fields that give a tensor's type and data. */
static oph_error *write_contents(struct encoding *encoding, const oph_tensor *tensor) {
    struct wire_writer *wire = &encoding->wire;
    for (int32_t i = 0; i < tensor->rank; i++)
        wire_put_integer(wire, TENSOR_DIMS, tensor->shape[i]);
    wire_put_integer(wire, TENSOR_ELEMENT_TYPE, element_type_of(tensor->dtype)->number);
    if (tensor->dtype == OPH_STRING)
        write_strings(wire, TENSOR_STRING_DATA, oph_strings(tensor), oph_count(tensor));
    else if (encoding->external_name && oph_bytes(tensor) >= EXTERNAL_FROM)
        TRY(write_external_data(encoding, tensor));
    else
        wire_put_bytes(wire, TENSOR_RAW_DATA, tensor->data, (uint64_t)oph_bytes(tensor));
    return NULL;
}

static oph_error *write_parameter(struct encoding *encoding, oph_parameter *parameter) {
    struct arena *arena = &encoding->wire.arena;
    struct ties *ties = encoding->ties;
    const char *key = ADDRESS_KEY(parameter);
    oph_value *value = map_get(&encoding->parameter_values, key);
    if (value) {
        NEED(map_put_copy(&ties->arena, &ties->parameters, key, parameter));
    } else {
        /* Another thread may assign the parameter before its data is emitted. */
        TRY(oph_parameter_fetch(parameter, &value));
        NEED(arena_adopt(arena, &value->owner) &&
             map_put_copy(arena, &encoding->parameter_values, key, value));
    }
    TRY(write_contents(encoding, &value->tensor));
    write_entry(&encoding->wire, TENSOR_METADATA, PARAMETER_KEY, "1");
    int64_t tie = 1 + map_position(&ties->parameters, key);
    if (tie)
        write_entry(&encoding->wire, TENSOR_METADATA, TIE_KEY, text_add(TEXT(24), "%" PRId64, tie));
    return NULL;
}

oph_error *write_initializer(struct encoding *encoding, int number,
                             const struct initializer *initializer) {
    assert(!initializer->value != !initializer->parameter);
    struct wire_mark mark = wire_begin(&encoding->wire, number);
    wire_put_string(&encoding->wire, TENSOR_NAME, initializer->name);
    TRY(initializer->parameter ? write_parameter(encoding, initializer->parameter)
                               : write_contents(encoding, &initializer->value->tensor));
    wire_end(&encoding->wire, mark);
    return NULL;
}

oph_error *write_attribute_value(struct encoding *encoding, const oph_attribute *attribute) {
    assert(!attribute->graph);
    struct wire_writer *wire = &encoding->wire;
    int number = attribute_type_of(attribute->kind)->field;
    if (attribute->tensor) {
        struct wire_mark mark = wire_begin(wire, number);
        TRY(write_contents(encoding, attribute->tensor));
        wire_end(wire, mark);
    }
    if (attribute->strings) write_strings(wire, number, attribute->strings, attribute->count);
    for (int64_t i = 0; attribute->ints && i < attribute->count; i++)
        wire_put_integer(wire, number, attribute->ints[i]);
    for (int64_t i = 0; attribute->floats && i < attribute->count; i++)
        wire_put_float(wire, number, attribute->floats[i]);
    return NULL;
}
