/* Compares a mistyped word with a name. */
#include "common/spelling.h"

#include <ctype.h>
#include <strings.h>

static bool same_letter(char first, char second) {
    return tolower((unsigned char)first) == tolower((unsigned char)second);
}

bool resembles(const char *typed, const char *name) {
    if (!*typed) return false;
    for (; *typed && same_letter(*typed, *name); typed++) name++;
    if (!*typed || strcasecmp(typed + 1, name) == 0) return true;
    if (!*name) return false;
    if (strcasecmp(typed, name + 1) == 0 || strcasecmp(typed + 1, name + 1) == 0) return true;
    return same_letter(typed[0], name[1]) && same_letter(typed[1], name[0]) &&
           strcasecmp(typed + 2, name + 2) == 0;
}
