/* What the build makes from the commands' tables. Each is written to standard output. */
#ifndef OPHOST_CLI_MANUAL_H
#define OPHOST_CLI_MANUAL_H

#include "../commands.h"

/* The list of commands ends in NULL. */
void write_man_page(const command *const *all);
void write_bash_completion(const command *const *all);
void write_zsh_completion(const command *const *all);
void write_fish_completion(const command *const *all);

#endif
