/* For the files that replace functions of the C library. Nothing calls them by name: the dynamic
 * linker binds every object to this program's definitions first. */
#ifndef OPHOST_CHECK_INTERPOSE_H
#define OPHOST_CHECK_INTERPOSE_H

#include <dlfcn.h>

#include "monitor.h"

/* The definition that ours hides: the C library's, or a sanitizer's. */
#define NEXT(function)                                                                             \
    __extension__({                                                                                \
        static __typeof__(&(function)) _Atomic hidden;                                             \
        if (!hidden) hidden = (__typeof__(&(function)))dlsym(RTLD_NEXT, #function);                \
        (__typeof__(&(function)))hidden;                                                           \
    })

#define CALLER __builtin_return_address(0)

/* Whether the call comes from a plugin, or from a library on its behalf. The host also runs within
 * callbacks, through the table. */
static inline bool is_for_plugin(const void *caller) {
    return this_thread.in_plugin && owner_of(caller) > OWNER_HOST;
}

static inline bool is_from_plugin(const void *caller) {
    return this_thread.in_plugin && owner_of(caller) == OWNER_PLUGIN;
}

#endif
