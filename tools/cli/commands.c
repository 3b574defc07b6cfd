/* What the commands share. */
#include "commands.h"

#include <string.h>

static void log_line(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level == OPH_LOG_DEBUG) return;
    const char *label = level == OPH_LOG_INFO      ? ""
                        : level == OPH_LOG_WARNING ? "warning: "
                                                   : "error: ";
    (void)fprintf(stderr, "ophost: %s%s\n", label, message);
}

bool open_host(const arguments *given, int64_t threads, oph_host **out_host, problem *why) {
    oph_host_options options = {.size = sizeof options, .threads = threads, .log = log_line};
    if (!succeeded(oph_host_create(&options, out_host), why)) return false;
    for (int i = 0; i < option_count(given, "plugin"); i++) {
        const char *plugin = option_text(given, "plugin", i);
        if (!succeeded(oph_host_load_plugin(*out_host, plugin, NULL), why)) return false;
    }
    return true;
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}
