/* Attribute values. */
#include "tensor/attribute.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/sized.h"
#include "base/suggestion.h"

enum storage { INTS, FLOATS, STRINGS, TENSOR, GRAPH };

static const struct {
    const char *name;
    enum storage storage;
    bool is_list;
} kinds[] = {
    [OPH_ATTRIBUTE_INT] = {"int", INTS, false},
    [OPH_ATTRIBUTE_FLOAT] = {"float", FLOATS, false},
    [OPH_ATTRIBUTE_STRING] = {"string", STRINGS, false},
    [OPH_ATTRIBUTE_PATH] = {"path", STRINGS, false},
    [OPH_ATTRIBUTE_TENSOR] = {"tensor", TENSOR, false},
    [OPH_ATTRIBUTE_INTS] = {"ints", INTS, true},
    [OPH_ATTRIBUTE_FLOATS] = {"floats", FLOATS, true},
    [OPH_ATTRIBUTE_STRINGS] = {"strings", STRINGS, true},
    [OPH_ATTRIBUTE_GRAPH] = {"graph", GRAPH, false},
};

const char *attribute_kind_name(int64_t kind) {
    return kind > 0 && kind <= OPH_ATTRIBUTE_GRAPH ? kinds[kind].name : NULL;
}

static oph_error *copy_strings(struct arena *arena, const oph_attribute *from, oph_attribute *to) {
    oph_string *strings = ARENA_NEW(arena, oph_string, to->count);
    NEED(to->strings = strings);
    for (int64_t i = 0; i < to->count; i++) {
        strings[i] = from->strings[i];
        if (strings[i].length < 0 || (strings[i].length && !strings[i].data))
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" has a bad string", to->name);
        NEED(strings[i].data = arena_copy(arena, strings[i].data, (size_t)strings[i].length));
    }
    return NULL;
}

static oph_error *copy_tensor(struct arena *arena, const oph_attribute *from, oph_attribute *to) {
    oph_value *value = NULL;
    oph_error *error = value_copy(arena->host, from->tensor, &value);
    if (error) return error_prefix(error, "attribute \"%s\": ", to->name);
    NEED(arena_adopt(arena, &value->owner));
    to->tensor = &value->tensor;
    return NULL;
}

static oph_error *share_tensor(struct arena *arena, const oph_attribute *from, oph_attribute *to) {
    NEED(arena_retain(arena, &CONTAINER_OF(from->tensor, oph_value, tensor)->owner));
    to->tensor = from->tensor;
    return NULL;
}

static oph_error *duplicate(struct arena *arena, const oph_attribute *attribute, bool shares_tensor,
                            oph_attribute **out_copy) {
    oph_attribute from;
    TRY(SIZED_READ(oph_attribute, &from, attribute));
    if (!from.name || !*from.name)
        return error_new(OPH_INVALID_ARGUMENT, "an attribute has no name");
    if (!attribute_kind_name(from.kind))
        return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" has the unknown kind %" PRId64,
                         from.name, from.kind);
    enum storage storage = kinds[from.kind].storage;
    int64_t count = kinds[from.kind].is_list ? from.count : 1;
    const void *sources[] = {from.ints, from.floats, from.strings, from.tensor, from.graph};
    if (count < 0 || count > INT32_MAX || (count && !sources[storage]))
        return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" of kind %s has no value",
                         from.name, kinds[from.kind].name);

    oph_attribute *to = ARENA_NEW(arena, oph_attribute, 1);
    NEED(*out_copy = to);
    *to = (oph_attribute){.size = sizeof *to, .kind = from.kind, .count = count};
    NEED(to->name = arena_string(arena, from.name));
    switch (storage) {
    case INTS:
        NEED(to->ints = arena_copy(arena, from.ints, (size_t)count * sizeof *from.ints));
        break;
    case FLOATS:
        NEED(to->floats = arena_copy(arena, from.floats, (size_t)count * sizeof *from.floats));
        break;
    case STRINGS: return copy_strings(arena, &from, to);
    case TENSOR: return (shares_tensor ? share_tensor : copy_tensor)(arena, &from, to);
    case GRAPH: to->graph = from.graph; break;
    }
    return NULL;
}

oph_error *attribute_copy(struct arena *arena, const oph_attribute *attribute,
                          oph_attribute **out_copy) {
    return duplicate(arena, attribute, false, out_copy);
}

oph_error *attribute_share(struct arena *arena, const oph_attribute *attribute,
                           oph_attribute **out_copy) {
    return duplicate(arena, attribute, true, out_copy);
}

const oph_attribute *attribute_find(const oph_attribute *const *attributes, int64_t count,
                                    const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (attributes[i] && strcmp(attributes[i]->name, name) == 0) return attributes[i];
    return NULL;
}

bool attribute_is_note(const char *name) {
    return strncmp(name, "__", 2) == 0;
}

static oph_error *unknown_attribute(const oph_attribute_info *taken, int64_t count,
                                    const char *name) {
    struct suggestion suggestion = {.wanted = name};
    struct text *names = TEXT(512);
    for (int64_t i = 0; i < count; i++) {
        suggestion_offer(&suggestion, taken[i].name);
        text_separate(names, ", ");
        text_append(names, taken[i].name);
    }
    return error_new(OPH_INVALID_ARGUMENT, "no attribute \"%s\"%s; the op takes %s", name,
                     suggestion_text(&suggestion, TEXT(128)), count ? names->data : "none");
}

oph_error *attributes_match(const oph_attribute_info *taken, int64_t taken_count,
                            const oph_attribute *const *given, int64_t given_count,
                            int64_t *out_indexes) {
    for (int64_t i = 0; i < taken_count; i++) out_indexes[i] = -1;
    for (int64_t index = 0; index < given_count; index++) {
        const char *name = given[index]->name;
        int64_t i = 0;
        while (i < taken_count && strcmp(taken[i].name, name) != 0) i++;
        if (i == taken_count && attribute_is_note(name)) continue;
        if (i == taken_count) return unknown_attribute(taken, taken_count, name);
        if (out_indexes[i] >= 0)
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" is given twice", name);
        out_indexes[i] = index;
    }
    for (int64_t i = 0; i < taken_count; i++)
        if (out_indexes[i] < 0 && !(taken[i].flags & OPH_ARGUMENT_OPTIONAL))
            return error_new(OPH_INVALID_ARGUMENT, "the attribute \"%s\" (%s) is missing",
                             taken[i].name, attribute_kind_name(taken[i].kind));
    return NULL;
}

oph_error *attribute_wrong_kind(const oph_attribute *given, int64_t kind) {
    return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" must be of kind %s, but is the %s %s",
                     given->name, attribute_kind_name(kind), attribute_kind_name(given->kind),
                     attribute_format(TEXT(64), given));
}

/* The value as a tensor, whatever its kind. */
static oph_tensor as_tensor(const oph_attribute *attribute) {
    oph_tensor tensor = {.rank = 1, .shape = &attribute->count};
    switch (kinds[attribute->kind].storage) {
    case INTS: tensor.dtype = OPH_INT64, tensor.data = (void *)attribute->ints; break;
    case FLOATS: tensor.dtype = OPH_FLOAT32, tensor.data = (void *)attribute->floats; break;
    case STRINGS: tensor.dtype = OPH_STRING, tensor.data = (void *)attribute->strings; break;
    case TENSOR: return *attribute->tensor;
    case GRAPH: tensor.dtype = OPH_UINT64, tensor.data = (void *)&attribute->graph; break;
    }
    return tensor;
}

bool attribute_equal(const oph_attribute *a, const oph_attribute *b) {
    if (a == b || !a || !b) return a == b;
    if (a->kind != b->kind || a->count != b->count) return false;
    oph_tensor first = as_tensor(a);
    oph_tensor second = as_tensor(b);
    return a->count == 0 || tensor_equal(&first, &second);
}

uint64_t attribute_hash(uint64_t hash, const oph_attribute *attribute) {
    if (!attribute) return hash;
    oph_tensor tensor = as_tensor(attribute);
    if (tensor.dtype != OPH_STRING)
        return hash_add_bytes(hash, tensor.data, (size_t)oph_bytes(&tensor));
    for (int64_t i = 0, count = oph_count(&tensor); i < count; i++)
        hash = hash_add_bytes(hash, oph_strings(&tensor)[i].data,
                              (size_t)oph_strings(&tensor)[i].length);
    return hash;
}

const char *attribute_format(struct text *text, const oph_attribute *attribute) {
    if (!attribute) return text_add(text, "nothing");
    bool is_list = kinds[attribute->kind].is_list;
    if (is_list) text_add(text, "[");
    for (int64_t i = 0; i < attribute->count && text->length < text->capacity; i++) {
        if (i) text_add(text, ", ");
        switch (kinds[attribute->kind].storage) {
        case INTS: text_add(text, "%" PRId64, attribute->ints[i]); break;
        case FLOATS: text_add(text, "%g", (double)attribute->floats[i]); break;
        case STRINGS: text_add(text, "\"%s\"", attribute->strings[i].data); break;
        case TENSOR:
            text_add(text, "%s", oph_dtype_name(attribute->tensor->dtype));
            shape_format(text, attribute->tensor->rank, attribute->tensor->shape, NULL);
            break;
        case GRAPH: text_add(text, "{...}"); break;
        }
    }
    return text_add(text, "%s", is_list ? "]" : "");
}
