/* What the commands share. */
#include "commands.h"

#include <string.h>

#define COMMAND_ADDRESS(name) &name##_command,
const command *const commands[COMMAND_COUNT] = {COMMANDS(COMMAND_ADDRESS)};
#undef COMMAND_ADDRESS

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}
