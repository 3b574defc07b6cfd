/* The values in a folder: as its watch.json lists them, or else its files from oldest to newest. */
#ifndef OPHOST_CLI_COMPARE_FOLDER_H
#define OPHOST_CLI_COMPARE_FOLDER_H

#include <time.h>

#include "common/json.h"

typedef struct folder_entry {
    char *name; /* NULL for a file that the index leaves out */
    char *file;
    struct timespec written;
    const json_value *listed; /* its object in the index, or NULL */
    bool is_paired;
} folder_entry;

typedef struct value_folder {
    const char *path;
    json_value *index;   /* or NULL */
    bool is_unfinished;  /* the run that wrote it failed, or was killed */
    folder_entry *files; /* sorted by `file` */
    size_t file_count;
    folder_entry **values; /* those that have a name, in order */
    size_t value_count;
    void *by_name; /* the same, as a tree for tsearch */
} value_folder;

/* The caller closes the folder, whatever the outcome. */
bool folder_open(value_folder *folder, const char *path, problem *why);
void folder_close(value_folder *folder);

/* The value of that name, or NULL. */
folder_entry *folder_find(const value_folder *folder, const char *name);

/* A string that the index has for an entry, or NULL. */
static inline const char *entry_text(const folder_entry *entry, const char *member) {
    return json_text(json_member(entry->listed, member));
}

#endif
