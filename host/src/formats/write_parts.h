/* Writing the leaves of a binary model: types, tensors and plain attribute values. */
#ifndef OPHOST_FORMATS_WRITE_PARTS_H
#define OPHOST_FORMATS_WRITE_PARTS_H

#include "formats/schema.h"
#include "formats/wire.h"
#include "graph/graph.h"

/* A tensor's range in the external data file. */
struct external_part {
    uint64_t offset;
    const void *data;
    uint64_t length;
};

/* The parameters that are written more than once, by address. That shows only at the second copy,
 * so a model in which any were found is encoded again. */
struct ties {
    struct arena arena;
    struct map parameters;
};

/* A model that is ready to be emitted. It borrows from its graph, and keeps its first failure in
 * `wire`. */
struct encoding {
    struct wire_writer wire;
    const char *external_name; /* of the file for large tensors; NULL keeps them inside */
    LIST(struct external_part) external_parts;
    uint64_t external_size;
    struct map external_offsets; /* by the address and size of the data, which is saved once */
    struct map parameter_values; /* by the parameter's address; each is read once */
    struct ties *ties;
};

/* Each writes one field with that number. */
void write_entry(struct wire_writer *wire, int number, const char *key, const char *value);
void write_import(struct wire_writer *wire, int number, struct import import);
void write_value_info(struct wire_writer *wire, int number, const char *name, const oph_type *type);
MUST_USE oph_error *write_initializer(struct encoding *encoding, int number,
                                      const struct initializer *initializer);

/* The value of any attribute but a graph. */
MUST_USE oph_error *write_attribute_value(struct encoding *encoding,
                                          const oph_attribute *attribute);

/* write_model.c: fills in an encoding that has only its host, `external_name` and `ties`. */
MUST_USE oph_error *write_model(oph_graph *model, struct encoding *encoding);

#endif
