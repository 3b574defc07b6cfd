/* The values in a folder: as its watch.json lists them, or else its files from oldest to newest. */
#ifndef OPHOST_CLI_COMPARE_FOLDER_H
#define OPHOST_CLI_COMPARE_FOLDER_H

#include <jansson.h>

#include "common/problem.h"

typedef struct value_folder {
    const char *path;
    bool has_index;
    bool is_unfinished; /* the run that wrote it failed, or was killed */
    json_t *values;     /* entries as in the index, by name and in order */
    json_t *unlisted;   /* the names of files that the index leaves out, as keys */
} value_folder;

/* The caller closes the folder, whatever the outcome. */
bool folder_open(value_folder *folder, const char *path, problem *why);
void folder_close(value_folder *folder);

/* A member of an entry, or NULL; also for a NULL entry. */
static inline const char *entry_text(const json_t *entry, const char *member) {
    return json_string_value(json_object_get(entry, member));
}

#endif
