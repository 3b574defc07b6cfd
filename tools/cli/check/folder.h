/* The folder in which the checks run. Samples' files, and whatever an op writes, go there. */
#ifndef OPHOST_CHECK_FOLDER_H
#define OPHOST_CHECK_FOLDER_H

#include <limits.h>

#include "common/problem.h"

/* It also makes the folders of OPHOST_PLUGIN_PATH absolute. */
bool make_temporary_folder(const char *user_folder, char folder[PATH_MAX], problem *why);

/* With all that it holds. */
void remove_folder(const char *path);

#endif
