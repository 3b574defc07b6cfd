/* Reading an op's definition, or one of its spellings. */
#ifndef OPHOST_FORMATS_DEFINITION_H
#define OPHOST_FORMATS_DEFINITION_H

#include "graph/graph.h"

/* A graph of nodes and imports alone, which `arena` holds. The attributes that the header sets are
 * its formals. An error starts with the line and the column. */
MUST_USE oph_error *definition_parse(struct arena *arena, const char *text, oph_graph **out_graph);

/* Whether `accepts` takes the full name of each node's op. It looks no closer than it must, and
 * stops at the first that is refused, or with true at what it cannot read. */
bool definition_uses_only(const char *text, bool (*accepts)(const void *context, const char *op),
                          const void *context);

#endif
