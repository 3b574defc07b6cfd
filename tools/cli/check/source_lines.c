/* Asks addr2line about each frame. */
#include "source_lines.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its output is a line with a function and a line with a location, for the address and for each
 * function that this was inlined into. NULL if it cannot be run. */
static FILE *start_addr2line(char *object, char *address, pid_t *out_process) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *words[] = {"addr2line", "-Cfie", object, address, NULL};
    const bool started = posix_spawnp(out_process, words[0], &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = started ? fdopen(ends[0], "r") : NULL;
    if (!output) close(ends[0]);
    return output;
}

/* The helpers of the standard library and of ophost's own headers only lengthen a backtrace. */
static bool is_in_library_header(const char *location) {
    return strstr(location, "/include/c++/") || strstr(location, "/include/ophost/");
}

static void append_frame(struct verdict *verdict, char *object, char *address) {
    const char *slash = strrchr(object, '/'), *name = slash ? slash + 1 : object;
    pid_t process = 0;
    FILE *output = start_addr2line(object, address, &process);
    char *function = NULL, *location = NULL;
    size_t capacities[2] = {0};
    bool is_known = false;
    while (output && getline(&function, &capacities[0], output) > 0 &&
           getline(&location, &capacities[1], output) > 0 && function[0] != '?') {
        is_known = true;
        function[strcspn(function, "\n")] = location[strcspn(location, "\n")] = '\0';
        char *remark = strstr(location, " (discriminator");
        if (remark) *remark = '\0';
        if (strchr(location, '?'))
            APPEND(verdict->notes, "  at %.160s (%s+%s)\n", function, name, address);
        else if (!is_in_library_header(location))
            APPEND(verdict->notes, "  at %.160s %s\n", function, location);
    }
    if (!is_known) APPEND(verdict->notes, "  at %s+%s\n", name, address);
    free(function);
    free(location);
    if (output) (void)fclose(output);
    if (process) waitpid(process, NULL, 0);
}

void find_source_lines(struct verdict *verdict) {
    static char notes[sizeof verdict->notes];
    memcpy(notes, verdict->notes, sizeof notes);
    verdict->notes[0] = '\0';
    for (char *rest = notes, *line; (line = strtok_r(rest, "\n", &rest));) {
        char *space = strchr(line, ' ');
        if (line[0] == FRAME_MARK && strncmp(line + 1, "0x", 2) == 0 && space) {
            *space = '\0';
            append_frame(verdict, space + 1, line + 1);
        } else {
            APPEND(verdict->notes, "%s\n", line);
        }
    }
}
