/* Reading ONNX's TensorProto, and the key-value entries that it shares with a model. */
#ifndef OPHOST_FORMATS_READ_TENSOR_H
#define OPHOST_FORMATS_READ_TENSOR_H

#include "formats/draft.h"
#include "formats/wire.h"

struct named_tensor {
    const char *name;
    oph_value *value;
    bool is_parameter;
    const char *tie; /* or NULL */
};

/* The result lasts as long as `arena`. After OPH_UNSUPPORTED it still has its name. */
MUST_USE oph_error *read_tensor(struct wire_reader *reader, struct span message,
                                struct arena *arena, struct model_draft *model,
                                struct named_tensor *out_tensor);

/* The same for a SparseTensorProto, which it makes dense. */
MUST_USE oph_error *read_sparse_tensor(struct wire_reader *reader, struct span message,
                                       struct arena *arena, struct model_draft *model,
                                       struct named_tensor *out_tensor);

struct entry {
    oph_string key;
    oph_string value;
};
struct entry read_entry(struct wire_reader *reader, const struct field *field, struct arena *arena);

/* Takes the element type of a tensor, or of a tensor's type, from its field. */
void read_element_type(struct wire_reader *reader, const struct field *field,
                       struct type_draft *type);

/* Adds the sizes that a field holds. */
MUST_USE oph_error *read_dims(struct wire_reader *reader, const struct field *field,
                              struct type_draft *type);

#endif
