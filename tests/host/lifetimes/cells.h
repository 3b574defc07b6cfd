/* Builds of the cell plugin in a temporary folder, and models that use it. */
#ifndef LIFETIMES_CELLS_H
#define LIFETIMES_CELLS_H

#include <limits.h>
#include <ophost/testing.h>

#include "stamp.h"

/* The kit's fixtures, with a host that reloads and a new, empty folder. */
int cells_setup(void **state);
int cells_teardown(void **state);
#define cells_test(function) cmocka_unit_test_setup_teardown(function, cells_setup, cells_teardown)

extern char cells_folder[PATH_MAX];

/* Ends the process, from any thread, unless `condition` holds. */
OPH_PRINTF(2, 3) void require(bool condition, const char *format, ...);
void require_ok(oph_error *error);

struct path {
    char text[PATH_MAX];
};
struct path cells_path(const char *domain); /* FOLDER/DOMAIN.so */

/* Overwrites the domain's file in place, as `cp` does, with the first `bytes` of such a build, or
 * with all of it for zero. [any thread] */
void cells_write(const char *domain, int64_t generation, int64_t layout, size_t bytes);

/* Writes a whole build and loads it. [any thread] */
oph_error *cells_load(oph_host *host, const char *domain, int64_t generation, int64_t layout,
                      oph_library **out_library);

/* Where a model gets the cell that it reads. Its outputs are `reading` and the handle `cell`. */
enum source { SOURCE_PRIVATE, SOURCE_SHARED, SOURCE_FRESH, SOURCE_INPUT, SOURCE_COUNT };

oph_error *cells_parse(oph_host *host, const char *domain, enum source source,
                       const char *container, const char *name, oph_graph **out_graph);

/* In the domain "cells", the container "" and under the name "shared". */
oph_error *cells_create_session(oph_host *host, enum source source, oph_session **out_session);

/* `input` and `out_cell` may be NULL. */
oph_error *cells_run(oph_session *session, const oph_value *input, struct reading *out_reading,
                     oph_value **out_cell);

int count_entries(const char *folder);

/* The lines of /proc/self/maps that contain `text`. */
int count_mappings(const char *text);

#endif
