/* Reading a TensorProto. Its fields come in any order, so a first pass finds the type and skips the
 * data, which then goes from the file straight to its place. */
#include "formats/read_tensor.h"

#include <inttypes.h>
#include <string.h>

struct tensor_fields {
    struct type_draft type;
    struct span raw_data;
    bool is_external;
    bool is_segment;
    struct external_draft external;
};

struct entry read_entry(struct wire_reader *reader, const struct field *field,
                        struct arena *arena) {
    struct entry entry = {{"", 0}, {"", 0}};
    struct span message = wire_message(reader, field);
    for (struct field part; wire_next(reader, &message, &part);) {
        if (part.number == ENTRY_KEY) entry.key = wire_bytes(reader, &part, arena);
        if (part.number == ENTRY_VALUE) entry.value = wire_bytes(reader, &part, arena);
    }
    return entry;
}

void read_element_type(struct wire_reader *reader, const struct field *field,
                       struct type_draft *type) {
    int64_t number = wire_integer(reader, field);
    const struct element_type *element = element_type_numbered(number);
    type_draft_set_element(type, element);
    if (number && !element) type->unsupported = "of an unknown version of ONNX";
}

oph_error *read_dims(struct wire_reader *reader, const struct field *field,
                     struct type_draft *type) {
    struct span dims = wire_elements(reader, field, WIRE_VARINT);
    for (int64_t dim; wire_next_integer(reader, &dims, &dim);)
        TRY(type_draft_add_dim(type, dim, NULL));
    return NULL;
}

static oph_error *read_field(struct wire_reader *reader, const struct field *field,
                             struct arena *arena, struct tensor_fields *fields,
                             struct named_tensor *tensor) {
    switch (field->number) {
    case TENSOR_DIMS: return read_dims(reader, field, &fields->type);
    case TENSOR_ELEMENT_TYPE: read_element_type(reader, field, &fields->type); break;
    case TENSOR_SEGMENT: fields->is_segment = true; break;
    case TENSOR_NAME: tensor->name = wire_name(reader, field, arena); break;
    case TENSOR_RAW_DATA: fields->raw_data = wire_message(reader, field); break;
    case TENSOR_IS_EXTERNAL: fields->is_external = wire_integer(reader, field) == 1; break;
    case TENSOR_EXTERNAL_DATA: {
        struct entry entry = read_entry(reader, field, arena);
        if (strlen(entry.value.data) != (size_t)entry.value.length)
            return error_new(OPH_BAD_FILE, "an entry of the external data holds a zero byte");
        external_draft_set(&fields->external, entry.key.data, entry.value.data);
        break;
    }
    case TENSOR_METADATA: {
        struct entry entry = read_entry(reader, field, arena);
        tensor->is_parameter |= string_is(entry.key, PARAMETER_KEY) && string_is(entry.value, "1");
        if (string_is(entry.key, TIE_KEY)) tensor->tie = entry.value.data;
        break;
    }
    default: break;
    }
    return NULL;
}

static oph_error *wrong_count(const oph_tensor *tensor, const char *comparison) {
    return error_new(OPH_BAD_FILE, "%s%s has %" PRId64 " element%s, but the data has %s",
                     oph_dtype_name(tensor->dtype), SHAPE_TEXT(tensor->rank, tensor->shape, NULL),
                     oph_count(tensor), plural(oph_count(tensor)), comparison);
}

/* Stores the elements of one field, from `*index` on. */
static oph_error *read_elements(struct wire_reader *reader, const struct field *field,
                                oph_value *value, int64_t *index) {
    const oph_tensor *tensor = &value->tensor;
    int64_t count = oph_count(tensor);
    if (tensor->dtype == OPH_STRING) {
        if (*index == count) return wrong_count(tensor, "more");
        oph_strings(tensor)[(*index)++] = wire_bytes(reader, field, &value->arena);
    } else if (tensor->dtype == OPH_FLOAT32 || tensor->dtype == OPH_FLOAT64) {
        int64_t size = oph_dtype_size(tensor->dtype);
        struct span elements =
            wire_elements(reader, field, size == 4 ? WIRE_FIXED32 : WIRE_FIXED64);
        int64_t bytes = (int64_t)span_size(elements);
        if (bytes % size) return error_new(OPH_BAD_FILE, "the data ends inside an element");
        if (bytes / size > count - *index) return wrong_count(tensor, "more");
        wire_copy(reader, elements, (char *)tensor->data + *index * size);
        *index += bytes / size;
    } else {
        struct span elements = wire_elements(reader, field, WIRE_VARINT);
        for (int64_t integer; wire_next_integer(reader, &elements, &integer);) {
            if (*index == count) return wrong_count(tensor, "more");
            TRY(tensor_draft_set(value, (*index)++, integer));
        }
    }
    return NULL;
}

static oph_error *read_typed_data(struct wire_reader *reader, struct span message,
                                  struct arena *arena, const struct type_draft *type,
                                  oph_value **out_value) {
    uint64_t count = 0;
    TRY(type_draft_count(type, &count));
    /* An element takes at least a byte, so the file's size bounds the allocation. */
    if (count > span_size(message))
        return wrong_count(
            &(oph_tensor){.dtype = type->dtype, .rank = type->rank, .shape = type->dims}, "fewer");
    TRY(tensor_draft_create(arena, type, out_value));
    uint64_t data_field = (uint64_t)tensor_data_field(type->dtype);
    int64_t index = 0;
    for (struct field field; wire_next(reader, &message, &field);)
        if (field.number == data_field) TRY(read_elements(reader, &field, *out_value, &index));
    return (uint64_t)index == count ? NULL : wrong_count(&(*out_value)->tensor, "fewer");
}

static oph_error *read_fields_and_data(struct wire_reader *reader, struct span message,
                                       struct arena *arena, struct model_draft *model,
                                       struct named_tensor *tensor) {
    struct tensor_fields fields = {0};
    struct span rest = message;
    for (struct field field; wire_next(reader, &rest, &field);)
        TRY(read_field(reader, &field, arena, &fields, tensor));
    if (fields.is_segment) return error_new(OPH_UNSUPPORTED, "segments are not supported");
    if (fields.is_external && !reader->error)
        return external_draft_read(model, &fields.type, &fields.external, &tensor->value);
    if (span_size(fields.raw_data))
        return tensor_draft_read(arena, &fields.type, reader->input, fields.raw_data.at,
                                 span_size(fields.raw_data), &tensor->value);
    return read_typed_data(reader, message, arena, &fields.type, &tensor->value);
}

oph_error *read_tensor(struct wire_reader *reader, struct span message, struct arena *arena,
                       struct model_draft *model, struct named_tensor *out_tensor) {
    *out_tensor = (struct named_tensor){.name = ""};
    oph_error *error = read_fields_and_data(reader, message, arena, model, out_tensor);
    if (!error || !*out_tensor->name) return error;
    return error_prefix(error, "tensor \"%s\": ", out_tensor->name);
}
