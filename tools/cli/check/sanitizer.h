/* Lets a plugin that was built with AddressSanitizer or ThreadSanitizer be checked. */
#ifndef OPHOST_CHECK_SANITIZER_H
#define OPHOST_CHECK_SANITIZER_H

#include "common/options.h"
#include "settings.h"

/* A sanitizer's library must be there as a program starts. So if a plugin needs one, this starts
 * the program again with it, and returns only if that fails. */
bool restart_with_sanitizer(const struct settings *settings, const arguments *given, problem *why);

#endif
