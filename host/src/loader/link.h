/* Having the dynamic linker map a bundle. */
#ifndef OPHOST_LOADER_LINK_H
#define OPHOST_LOADER_LINK_H

#include "loader/bundle.h"

/* Maps the very files of the bundle, binds them to each other, and runs their constructors. Gives
 * the plugin's handle for dlsym; also with an error, if it was mapped. */
MUST_USE oph_error *link_bundle(struct bundle *bundle, bool needs_binding, void **out_handle);

#endif
