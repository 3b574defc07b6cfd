/* Types and tensors in ONNX's text syntax. */
#ifndef OPHOST_FORMATS_PARSE_TENSOR_H
#define OPHOST_FORMATS_PARSE_TENSOR_H

#include "formats/draft.h"
#include "formats/scanner.h"

/* Whether a type comes next, and not a value that is merely called "float" or "seq". */
bool sees_type(struct scanner *scanner);

/* `float` is a scalar, `float[]` has an unknown rank, and `float[2, N, ?]` has rank 3. A type that
 * we do not support is passed over, and noted in the draft. */
MUST_USE oph_error *parse_type(struct scanner *scanner, struct arena *arena,
                               struct type_draft *out_type);

/* `{1, 2}`, or `["location": "file"]` for external data. The result lasts as long as `arena`. After
 * OPH_UNSUPPORTED, the data has been passed over. */
MUST_USE oph_error *parse_tensor(struct scanner *scanner, struct arena *arena,
                                 const struct type_draft *type, struct model_draft *model,
                                 oph_value **out_value);

/* Ends a list: fails with "expected ',' or <closing>" unless the closing comes next. */
MUST_USE oph_error *parse_list_end(struct scanner *scanner, const char *closing);

#endif
