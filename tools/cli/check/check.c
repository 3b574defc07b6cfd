/* `ophost check`: reads its options, and gives the checks' verdict as a status. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../commands.h"
#include "isolation.h"

enum { DEFAULT_SECONDS = 10 };

/* The settings, and the texts that they point to. */
struct request {
    struct settings settings;
    int64_t seconds;
    enum report_format format;
    char user_folder[PATH_MAX];
    struct text {
        struct text *next;
        char *data;
    } * texts;
};

/* NULL if memory runs out. */
OPH_PRINTF(2, 3) static char *keep_text(struct request *request, const char *format, ...) {
    struct text *text = calloc(1, sizeof *text);
    if (!text) return NULL;
    text->next = request->texts;
    request->texts = text;
    va_list values;
    va_start(values, format);
    if (vasprintf(&text->data, format, values) < 0) text->data = NULL;
    va_end(values);
    return text->data;
}

/* ---- Options ---- */

/* Children run in another folder, so a path is made absolute. Anything else is a domain. */
static bool add_plugin(struct request *request, const char *plugin, problem *why) {
    struct settings *settings = &request->settings;
    if (settings->plugin_count == MOST_PLUGINS)
        return problem_set(why, "at most %d plugins can be given", MOST_PLUGINS);
    if (plugin[0] != '/' && (strchr(plugin, '/') || has_suffix(plugin, ".so")))
        plugin = keep_text(request, "%s/%s", settings->user_folder,
                           strncmp(plugin, "./", 2) == 0 ? plugin + 2 : plugin);
    if (!plugin) return problem_set(why, "out of memory");
    settings->plugins[settings->plugin_count++] = plugin;
    return true;
}

static bool add_override(struct request *request, const char *written, problem *why) {
    struct settings *settings = &request->settings;
    if (settings->override_count == MOST_OVERRIDES)
        return problem_set(why, "--attr can be given at most %d times", MOST_OVERRIDES);
    char *op = keep_text(request, "%s", written);
    if (!op) return problem_set(why, "out of memory");
    char *equals = strchr(op, '=');
    char *dot = equals ? memrchr(op, '.', (size_t)(equals - op)) : NULL;
    if (!dot) return problem_set(why, "--attr needs OP.NAME=VALUE, but got \"%s\"", written);
    *dot = *equals = '\0';
    settings->overrides[settings->override_count++] = (struct override){op, dot + 1, equals + 1};
    return true;
}

static bool read_request(const arguments *given, struct request *request, problem *why) {
    struct settings *settings = &request->settings;
    settings->user_folder = getcwd(request->user_folder, sizeof request->user_folder);
    if (!settings->user_folder) return problem_from_errno(why, "cannot find the current folder");
    settings->only_op = option_text(given, "op", 0);
    if (option_count(given, "json") && option_count(given, "tap"))
        return problem_set(why, "give --json or --tap, not both");
    if (option_count(given, "json")) request->format = REPORT_JSON;
    if (option_count(given, "tap")) request->format = REPORT_TAP;
    int64_t seed = 1;
    if (!option_integer(given, "seed", 0, INT64_MAX, &seed, why) ||
        !option_integer(given, "timeout", 1, INT_MAX / 1000, &request->seconds, why))
        return false;
    settings->seed = (uint64_t)seed;
    for (int i = 0; i < option_count(given, "attr"); i++)
        if (!add_override(request, option_text(given, "attr", i), why)) return false;
    for (int i = 0; i < option_count(given, "plugin"); i++)
        if (!add_plugin(request, option_text(given, "plugin", i), why)) return false;
    return add_plugin(request, given->operands[0], why);
}

/* ---- The command ---- */

static int check_plugin(const arguments *given, problem *why) {
    struct request request = {.seconds = DEFAULT_SECONDS};
    int status = STATUS_USAGE;
    if (read_request(given, &request, why)) {
        restart_without_malloc_caches(given);
        struct report report = {.format = request.format};
        report_begin(&report, given->operands[0], request.settings.seed);
        bool done = run_in_temporary_folder(&request.settings, request.seconds, &report, why);
        report_end(&report);
        bool passed = done && !report.counts[RESULT_FAILED] &&
                      !(report.counts[RESULT_NOT_CHECKED] && option_count(given, "strict"));
        status = passed ? STATUS_SUCCESS : STATUS_FAILURE;
    }
    for (struct text *text; (text = request.texts); free(text)) {
        request.texts = text->next;
        free(text->data);
    }
    return status;
}

const command check_command = {
    .name = "check",
    .summary = "Find a plugin's leaks, crashes, stray writes and wrong shapes.",
    .details = "Inputs come from each op's samples, or are made up from its signature. The exit\n"
               "status is 1 if a check fails. An op that could not be run is \"not checked\".",
    .operands = {"PLUGIN"},
    .options =
        {
            {"attr", 0, true, "OP.NAME=VALUE", "set an attribute of an op"},
            {"op", 0, false, "OP", "check only this op"},
            {"plugin", 'p', true, "PLUGIN", "load a plugin that it needs"},
            {"seed", 0, false, "N", "for the made-up inputs (default 1)"},
            {"timeout", 0, false, "SECONDS", "the limit for each check (default 10)"},
            {"strict", 0, false, NULL, "also fail if an op is not checked"},
            JSON_OPTION,
            {"tap", 0, false, NULL, "print the results as TAP, for Meson"},
        },
    .run = check_plugin,
};
