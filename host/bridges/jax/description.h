/* A node as a compiled program describes it. Exported programs hold this, so it is kept for good.
 *
 * ophost/_bridges/jax/call.py writes it, as int64 words:
 *   - the format, which is 1; the op's domain and name, as two texts; and its version;
 *   - the number of input positions, and a text with a byte for each, 1 if it is there;
 *   - the same for the outputs;
 *   - the number of attributes, and for each its name, its kind, a count and its contents. Those
 *     are one text of packed numbers, or a text for each string. For a tensor the count is its
 *     rank, and they are the name of its element type, its shape, and its elements as a text;
 *   - a text that only keeps apart nodes which would otherwise be shared.
 * A text is a length in bytes, the bytes, and one to eight zeros that fill the last word. */
#ifndef OPHOST_JAX_DESCRIPTION_H
#define OPHOST_JAX_DESCRIPTION_H

#include "../common/bridge.h"

struct description {
    const char *domain, *name;
    int64_t version;
    bridge_node_spec spec; /* but for its op */
    const oph_attribute *attribute_list[BRIDGE_MAX_FORMALS];
    oph_attribute attributes[BRIDGE_MAX_FORMALS];
    oph_tensor tensors[BRIDGE_MAX_FORMALS];
};

/* The description borrows from `words`. Call description_free also after a failure. */
bridge_error *description_read(const int64_t *words, size_t count, struct description *description);
void description_free(struct description *description);

#endif
