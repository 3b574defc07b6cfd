/* The node of a loading op. It has no lasting session, which would keep the resource after its id's
 * end. */
#ifndef OPHOST_BRIDGE_LOADER_H
#define OPHOST_BRIDGE_LOADER_H

#include "draft.h"

struct loader;

/* With an `issuer`, it loads at once and gives that id for as long as it is live. With NULL, each
 * run loads and gives a new id. Release `*out_loader` also on failure. */
bridge_error *loader_create(struct draft *draft, int64_t threads, const void *issuer,
                            struct loader **out_loader);
void loader_release(struct loader *loader);

/* [any thread] */
bridge_error *loader_run(struct loader *loader, const bridge_outputs *outputs);

#endif
