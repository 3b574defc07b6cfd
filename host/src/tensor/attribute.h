/* Attribute values: copying, comparing and putting them in words. */
#ifndef OPHOST_TENSOR_ATTRIBUTE_H
#define OPHOST_TENSOR_ATTRIBUTE_H

#include "tensor/value.h"

/* "int", "floats" and so on; NULL if `kind` is not one. */
const char *attribute_kind_name(int64_t kind);

/* Checks an attribute and copies it. A graph is copied as a pointer, for the caller to retain. */
MUST_USE oph_error *attribute_copy(struct arena *arena, const oph_attribute *attribute,
                                   oph_attribute **out_copy);

/* The same for an attribute whose tensor, if it has one, is that of a value which nobody will write
 * to. The value is retained, not copied. */
MUST_USE oph_error *attribute_share(struct arena *arena, const oph_attribute *attribute,
                                    oph_attribute **out_copy);

/* The attribute of that name in a list that may hold NULLs, or NULL. */
const oph_attribute *attribute_find(const oph_attribute *const *attributes, int64_t count,
                                    const char *name);

/* Gives the index among `given` of each attribute that an op takes, or -1. One that is unknown,
 * repeated or missing is an error; kinds are not looked at. */
MUST_USE oph_error *attributes_match(const oph_attribute_info *taken, int64_t taken_count,
                                     const oph_attribute *const *given, int64_t given_count,
                                     int64_t *out_indexes);
COLD MUST_USE NON_NULL oph_error *attribute_wrong_kind(const oph_attribute *given, int64_t kind);

/* Whether the values are the same, bit for bit. Either may be NULL. */
bool attribute_equal(const oph_attribute *a, const oph_attribute *b);

/* Adds the value, unless the attribute is NULL, to a hash. Equal values add the same. */
uint64_t attribute_hash(uint64_t hash, const oph_attribute *attribute);

/* Appends the value, and returns the whole text. */
const char *attribute_format(struct text *text, const oph_attribute *attribute);

/* ONNX leaves names that start with "__" to tools. Whatever does not declare one ignores it. */
bool attribute_is_note(const char *name);

#endif
