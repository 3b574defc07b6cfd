/* A stream to a staged file, which appears under its name only when it is whole. */
#ifndef OPHOST_COMMON_WHOLE_FILE_H
#define OPHOST_COMMON_WHOLE_FILE_H

#include <stdio.h>

#include "base/staged_file.h"
#include "common/problem.h"

/* Zero is a closed one. */
typedef struct whole_file {
    FILE *stream;
    char *path; /* as it was given */
    struct staged_file staged;
} whole_file;

bool whole_file_open(whole_file *file, const char *path, problem *why);

/* Both close the file. Committing reports any write that failed; discarding a closed one is fine.
 */
bool whole_file_commit(whole_file *file, problem *why);
void whole_file_discard(whole_file *file);

/* Makes a folder and those above it, unless they exist. */
bool make_folders(const char *path, problem *why);

#endif
