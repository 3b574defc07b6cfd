/* The ways in which a file, or an input that holds one, goes wrong. */
#ifndef OPHOST_CHECK_DAMAGE_H
#define OPHOST_CHECK_DAMAGE_H

#include <ophost/host.h>
#include <stdbool.h>

struct damage {
    const char *name; /* such as "cut to 3 bytes" */
    oph_string bytes;
};

/* Makes damage number `index` in kept memory, or returns false past the last. It is the same for
 * the same bytes. `changes_numbers` chooses those that may make a count in the data huge. */
bool damage_bytes(oph_string whole, bool changes_numbers, int index, struct damage *out_damage);

#endif
