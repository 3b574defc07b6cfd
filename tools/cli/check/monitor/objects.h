/* The shared objects in this process, and whose code each is. */
#ifndef OPHOST_CHECK_OBJECTS_H
#define OPHOST_CHECK_OBJECTS_H

#include <stdint.h>

enum owner {
    OWNER_CHECKER, /* this program */
    OWNER_HOST,    /* libophost, and the dynamic linker */
    OWNER_RUNTIME, /* the C and C++ libraries, which work for whoever calls them */
    OWNER_SYSTEM,  /* any other library of the system's */
    OWNER_PLUGIN   /* a plugin, or a library that it brings */
};

struct object {
    enum owner owner;
    uintptr_t base, start, end;
    uint8_t *data_start, *data_end; /* the whole pages that stay writable */
    char path[1024];
};

/* NULL for an address in none. [any thread] */
const struct object *object_at(const void *address);
enum owner owner_of(const void *address);

typedef void (*object_visitor)(const struct object *object);
void objects_visit_loaded(object_visitor visit);

/* In the order of loading; NULL past the last. These include objects that have been unloaded, whose
 * pages may be anything else by now. */
const struct object *object_by_index(int index);
int object_count(void);

/* Makes the object a plugin, wherever it is installed. */
void object_claim(const struct object *object);

#endif
