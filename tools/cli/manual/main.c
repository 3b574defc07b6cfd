/* A program for the build, which writes the man page or one shell's completion. */
#include <string.h>

#include "manual.h"
#include "serve/base/settings.h"

static const struct {
    const char *name;
    void (*write)(const command *const *all);
} documents[] = {
    {"man", write_man_page},
    {"bash", write_bash_completion},
    {"zsh", write_zsh_completion},
    {"fish", write_fish_completion},
};

int main(int count, char **words) {
    const command *all[COMMAND_COUNT + 1] = {0};
    /* Of the server, `ophost` knows only the name. */
    for (int i = 0; i < COMMAND_COUNT; i++)
        all[i] = commands[i] == &serve_command ? &serve_description : commands[i];
    for (size_t i = 0; count == 2 && i < sizeof documents / sizeof *documents; i++) {
        if (strcmp(words[1], documents[i].name) != 0) continue;
        documents[i].write(all);
        return status_after_output(STATUS_SUCCESS);
    }
    (void)fputs("usage: write-manual man|bash|zsh|fish\n", stderr);
    return STATUS_USAGE;
}
