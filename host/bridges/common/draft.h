/* A node as the host takes it, made from a bridge's description of one. */
#ifndef OPHOST_BRIDGE_DRAFT_H
#define OPHOST_BRIDGE_DRAFT_H

#include <stddef.h>

#include "bridge.h"

/* Values are named after the signature, so that the host's messages read well, and paths are
 * absolute. The draft borrows from its spec. */
struct draft {
    const bridge_op *op;
    oph_node node;
    bool has_copies;
    struct draft_block *blocks; /* all that it allocated */
};

/* Call draft_free afterwards, also on failure. */
bridge_error *draft_fill(struct draft *draft, const bridge_node_spec *spec);
void draft_free(struct draft *draft);

/* Zeroed memory that goes with the draft, or NULL. */
void *draft_allocate(struct draft *draft, int64_t count, size_t size);

/* A graph of the node alone, in its op's version. `types` has one per position, or is NULL. */
bridge_error *draft_graph(const struct draft *draft, const oph_type *const *types,
                          oph_graph **out_graph);

/* The attribute `name` of the signature, as given or by default; NULL if it is neither. */
const oph_attribute *draft_attribute(const struct draft *draft, const char *name);

/* The string attribute `name`, as given or by default; NULL if there is no memory. */
const char *draft_string(struct draft *draft, const char *name);

#endif
