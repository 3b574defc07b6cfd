/* `ophost inspect`: shows what a plugin offers, or what a model holds and needs. */
#include "inspect.h"

#include <elf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../commands.h"

static bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool starts_as_elf(const char *path) {
    char magic[SELFMAG] = {0};
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    size_t length = fread(magic, 1, SELFMAG, file);
    (void)fclose(file);
    return length == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* The suffix decides, and failing that the contents. A bare word that is no file is a domain. */
static bool names_plugin(const char *operand) {
    if (has_suffix(operand, ".so") || has_suffix(operand, ".c")) return true;
    if (has_suffix(operand, ".onnx") || has_suffix(operand, ".onnxtxt")) return false;
    return is_file(operand) ? starts_as_elf(operand) : !strchr(operand, '/');
}

static bool inspect_plugin(oph_host *host, const arguments *given, problem *why) {
    const char *name = given->operands[0];
    char path[PATH_MAX];
    if (!strchr(name, '/') && is_file(name)) {
        (void)snprintf(path, sizeof path, "./%s", name);
        name = path;
    }
    oph_library *library = NULL;
    if (!succeeded(oph_host_load_plugin(host, name, &library), why)) return false;
    if (option_count(given, "json"))
        print_plugin_json(host, oph_library_describe(library));
    else
        print_plugin(host, oph_library_describe(library));
    oph_library_release(library);
    return true;
}

/* A model that is placed on devices which this machine lacks is still shown, without its steps. */
static bool show_model(oph_graph *graph, const oph_graph_info *info, const arguments *given,
                       problem *why) {
    if (option_count(given, "dot")) {
        print_model_dot(info);
        return true;
    }
    const char *device = option_text(given, "device", 0);
    bool as_json = option_count(given, "json");
    step_listing steps;
    if (!list_steps(graph, device, as_json, &steps, why)) {
        if (device) return false;
        (void)fprintf(stderr, "ophost: warning: it cannot run here: %s\n", why->text);
    }
    if (as_json) {
        print_model_json(info, &steps);
    } else {
        print_model(info);
        if (device || steps.leaves_cpu) printf("\nsteps\n%s", steps.text);
    }
    free(steps.text);
    return true;
}

static bool inspect_model(oph_host *host, const arguments *given, problem *why) {
    oph_graph *graph = NULL;
    oph_inference *inference = NULL;
    bool shown = succeeded(oph_graph_load(host, given->operands[0], &graph), why) &&
                 succeeded(oph_graph_infer(graph, &inference), why) &&
                 show_model(graph, oph_inference_describe(inference), given, why);
    oph_inference_release(inference);
    oph_graph_release(graph);
    return shown;
}

static int inspect(const arguments *given, problem *why) {
    bool is_plugin = names_plugin(given->operands[0]);
    if (option_count(given, "dot") && (is_plugin || option_count(given, "json"))) {
        problem_set(why, is_plugin ? "--dot needs a model" : "choose one of --dot and --json");
        return STATUS_USAGE;
    }
    if (option_count(given, "device") && (is_plugin || option_count(given, "dot"))) {
        problem_set(why, is_plugin ? "--device needs a model" : "--dot does not show devices");
        return STATUS_USAGE;
    }
    oph_host *host = NULL;
    bool done = open_host(given, 1, &host, why) &&
                (is_plugin ? inspect_plugin(host, given, why) : inspect_model(host, given, why));
    oph_host_release(host);
    return done ? STATUS_SUCCESS : STATUS_FAILURE;
}

const command inspect_command = {
    .name = "inspect",
    .summary = "Show a plugin's ops, or a model's types, rewrites and plugins.",
    .details = "PLUGIN is a .so file, or a domain such as fst; ONNX's own is std.",
    .operands = {"PLUGIN|MODEL"},
    .options =
        {
            PLUGIN_OPTION,
            JSON_OPTION,
            DEVICE_OPTION,
            REWRITES_OPTION,
            {"dot", 0, false, NULL, "print a model's graph for Graphviz"},
        },
    .run = inspect,
};
