/* Lets a copy of a file, as in a SavedModel, have the shared resource of the original or of another
 * copy. The host goes by paths, so it would refuse that. */
#ifndef OPHOST_BRIDGE_COPIES_H
#define OPHOST_BRIDGE_COPIES_H

#include "draft.h"

/* What one loading node loads its shared resource from. */
struct sources;

/* Gives NULL for a node with no path. Release `*out_sources` also on failure. */
bridge_error *sources_create(struct draft *draft, const char *container, const char *name,
                             struct sources **out_sources);
void sources_release(struct sources *sources);

/* Runs the graph of a loading node, and gives its handle. */
typedef oph_error *load_function(const void *context, oph_graph *graph, oph_value **out_handle);

/* Loads `graph`. If its name was taken from other paths, it gives that resource, provided that one
 * of the two nodes has copies, and that the files' contents and all else are equal. [any thread] */
oph_error *sources_load(const struct sources *sources, oph_graph *graph, load_function *load,
                        const void *context, oph_value **out_handle);

#endif
