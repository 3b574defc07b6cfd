/* Checking a shared object before dlopen, which a truncated file would kill with SIGBUS. */
#ifndef OPHOST_LOADER_ELF_H
#define OPHOST_LOADER_ELF_H

#include "base/text.h"

/* Checks that the open file is a whole shared object for this machine. Appends to `warning` what
 * would keep a reload from giving fresh code or data. */
MUST_USE oph_error *elf_check(int file, struct text *warning);

#endif
