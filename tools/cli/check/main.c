/* The program behind `ophost check`: reads its options, and gives the checks' verdict as a status.
 */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "common/pip_plugins.h"
#include "common/whole_file.h"
#include "folder.h"
#include "sanitizer.h"
#include "schedule.h"

enum { DEFAULT_SECONDS = 10 };

/* The settings, and the texts that they point to. */
struct request {
    struct settings settings;
    enum report_format format;
    char user_folder[PATH_MAX];
    struct text {
        struct text *next;
        char *data;
    } * texts;
};

/* NULL if memory runs out. */
OPH_PRINTF(2, 3) static char *hold_text(struct request *request, const char *format, ...) {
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
    const char *suffix = strrchr(plugin, '.');
    if (plugin[0] != '/' && (strchr(plugin, '/') || (suffix && strcmp(suffix, ".so") == 0)))
        plugin = hold_text(request, "%s/%s", settings->user_folder,
                           strncmp(plugin, "./", 2) == 0 ? plugin + 2 : plugin);
    if (!plugin) return problem_set(why, "out of memory");
    /* This fills the list, so that no child has to start Python. */
    if (plugin[0] != '/')
        pip_plugins_find(settings->installed, plugin, (char[PATH_MAX]){0}, PATH_MAX);
    settings->plugins[settings->plugin_count++] = plugin;
    return true;
}

static bool add_override(struct request *request, const char *written, problem *why) {
    struct settings *settings = &request->settings;
    if (settings->override_count == MOST_OVERRIDES)
        return problem_set(why, "--attr can be given at most %d times", MOST_OVERRIDES);
    char *op = hold_text(request, "%s", written);
    if (!op) return problem_set(why, "out of memory");
    char *equals = strchr(op, '=');
    char *dot = equals ? memrchr(op, '.', (size_t)(equals - op)) : NULL;
    if (!dot) return problem_set(why, "--attr needs OP.NAME=VALUE, but got \"%s\"", written);
    *dot = *equals = '\0';
    settings->overrides[settings->override_count++] = (struct override){op, dot + 1, equals + 1};
    return true;
}

/* CHECK, or CHECK:HISTORY:STEP,... as a saved failure's command has it. */
static bool read_selection(struct request *request, const char *written, problem *why) {
    struct selection *only = &request->settings.only;
    const int length = (int)strcspn(written, ":");
    only->check = hold_text(request, "%.*s", length, written);
    if (!only->check) return problem_set(why, "out of memory");
    if (!require_known_check(only->check, why)) return problem_prefix(why, "--only: ");
    char *rest = (char *)written + length;
    if (!*rest) return true;
    const long history = strtol(rest + 1, &rest, 10);
    bool is_valid = history > 0 && history < INT_MAX && *rest == ':';
    only->history = (int)history;
    while (is_valid && rest[0] && rest[1]) {
        const long step = strtol(rest + 1, &rest, 10);
        is_valid = step > 0 && step <= MOST_STEPS && (*rest == ',' || !*rest);
        if (is_valid) only->steps[step - 1] = true;
    }
    return is_valid ||
           problem_set(why, "--only needs CHECK or CHECK:HISTORY:STEP,..., but got \"%s\"",
                       written);
}

static bool read_save_folder(struct request *request, const char *written, problem *why) {
    if (!make_folders(written, why)) return problem_prefix(why, "--save: ");
    if (access(written, W_OK | X_OK) != 0) return problem_from_errno(why, "--save: %s", written);
    request->settings.save_folder =
        written[0] == '/' ? written : hold_text(request, "%s/%s", request->user_folder, written);
    return request->settings.save_folder || problem_set(why, "out of memory");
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
        !option_integer(given, "timeout", 1, INT_MAX / 1000, &settings->seconds, why) ||
        !option_integer(given, "max-elements", 1, INT32_MAX, &settings->most_elements, why))
        return false;
    settings->has_most_elements = option_count(given, "max-elements");
    const char *only = option_text(given, "only", 0), *save = option_text(given, "save", 0);
    if ((only && !read_selection(request, only, why)) ||
        (save && !read_save_folder(request, save, why)))
        return false;
    settings->seed = (uint64_t)seed;
    for (int i = 0; i < option_count(given, "attr"); i++)
        if (!add_override(request, option_text(given, "attr", i), why)) return false;
    for (int i = 0; i < option_count(given, "plugin"); i++)
        if (!add_plugin(request, option_text(given, "plugin", i), why)) return false;
    return add_plugin(request, given->operands[0], why);
}

/* ---- The command ---- */

static int check_in_folder(const arguments *given, const struct request *request, problem *why) {
    char folder[PATH_MAX];
    if (!restart_with_sanitizer(&request->settings, given, why) ||
        !make_temporary_folder(request->user_folder, folder, why))
        return STATUS_FAILURE;
    struct report report = {.format = request->format};
    report_begin(&report, given->operands[0], request->settings.seed);
    const bool is_done = run_checks(&request->settings, folder, &report, why);
    report_end(&report);
    remove_folder(folder);
    const bool passed = is_done && !report.counts[RESULT_FAILED] &&
                        !(report.counts[RESULT_NOT_CHECKED] && option_count(given, "strict"));
    return passed ? STATUS_SUCCESS : STATUS_FAILURE;
}

static void log_warning(void *user_data, int32_t level, const char *message) {
    (void)user_data, (void)level;
    (void)fprintf(stderr, "ophost: warning: %s\n", message);
}

static int check_plugin(const arguments *given, problem *why) {
    static pip_plugins installed = PIP_PLUGINS(log_warning);
    struct request request = {.settings = {.installed = &installed,
                                           .seconds = DEFAULT_SECONDS,
                                           .most_elements = MOST_ELEMENTS}};
    const int status =
        read_request(given, &request, why) ? check_in_folder(given, &request, why) : STATUS_USAGE;
    for (struct text *text; (text = request.texts); free(text)) {
        request.texts = text->next;
        free(text->data);
    }
    return status;
}

int main(int count, char **words) {
    /* A closed pipe or a limit on file size is then a failed write, which is reported. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    command own = check_command;
    own.run = check_plugin;
    return status_after_output(command_run(&own, count, words));
}
