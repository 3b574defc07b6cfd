/* Reading an op's definition, or one of its spellings. */
#ifndef OPHOST_FORMATS_DEFINITION_H
#define OPHOST_FORMATS_DEFINITION_H

#include "graph/graph.h"

/* A graph of nodes and imports alone, which `arena` holds. The attributes that the header sets are
 * its formals. An error starts with the line and the column. */
MUST_USE oph_error *definition_parse(struct arena *arena, const char *text, oph_graph **out_graph);

/* Finds the full name of the next node's op far faster than parsing would, though it may pass over
 * one that is written oddly. Returns where to go on from, or NULL at the end. */
const char *definition_next_op(const char *text, oph_string *out_name);

#endif
