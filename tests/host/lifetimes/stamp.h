/* The part of the cell plugin that tests rewrite in its file, to get a new build with no compiler.
 */
#ifndef LIFETIMES_STAMP_H
#define LIFETIMES_STAMP_H

#include <ophost/plugin.h>

#define STAMP_MARK "<the stamp is here>"

struct stamp {
    char mark[24];
    char domain[8];
    int64_t generation; /* negative gives its second op a bad signature */
    oph_resource_type cell_type;
};

/* What the op Read gives. */
struct reading {
    int64_t code;   /* the generation of Read itself */
    int64_t maker;  /* the generation that made the cell */
    int64_t serial; /* counts that generation's cells, from 1 */
};

#endif
