/* The session of `ophost run` and `ophost bench`. */
#include "job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/openblas.h"
#include "interrupt.h"
#include "op_graph.h"

enum { MAX_THREADS = 1024 };

/* ---- Options ---- */

/* The colon of PLUGIN:OP, or NULL for a model, whose name may have colons too. */
static const char *find_colon(const char *operand) {
    const char *colon = strrchr(operand, ':');
    if (!colon || strchr(colon, '/') || access(operand, F_OK) == 0) return NULL;
    return has_suffix(operand, ".onnx") || has_suffix(operand, ".onnxtxt") ? NULL : colon;
}

static bool check_operand(const arguments *given, problem *why) {
    const char *operand = given->operands[0], *colon = find_colon(operand);
    if (colon && (colon == operand || !colon[1]))
        return problem_set(why, "expected PLUGIN:OP, not \"%s\"", operand);
    if (!colon && has_suffix(operand, ".so"))
        return problem_set(why, "%s is a plugin; name one of its ops, as in %s:OP", operand,
                           operand);
    if (!colon && option_count(given, "attr"))
        return problem_set(why, "--attr needs PLUGIN:OP; a model has its own attributes");
    for (int i = 0; i < option_count(given, "attr"); i++)
        if (!strchr(option_text(given, "attr", i), '='))
            return problem_set(why, "--attr needs NAME=VALUE, not \"%s\"",
                               option_text(given, "attr", i));
    return true;
}

bool job_read_options(job *work, const arguments *given, problem *why) {
    work->given = given;
    if (option_count(given, "watch-only") && !option_count(given, "watch"))
        return problem_set(why, "--watch-only needs --watch DIR");
    return option_integer(given, "threads", 0, MAX_THREADS, &work->threads, why) &&
           isolation_read(given, &work->isolation, why) && run_inputs_check_usage(given, why) &&
           check_operand(given, why);
}

/* ---- The session ---- */

static bool share_a_domain(const oph_library *first, const oph_library *second) {
    return strcmp(oph_library_describe(first)->domain, oph_library_describe(second)->domain) == 0;
}

static bool add_plugin(job *work, const job *original, const char *plugin, problem *why) {
    const int index = work->library_count++;
    if (!original || !share_a_domain(original->libraries[index], work->rival))
        return succeeded(oph_host_load_plugin(work->host, plugin, &work->libraries[index]), why);
    oph_library_retain(work->libraries[index] = work->rival);
    return true;
}

static bool load_plugins(job *work, const job *original, problem *why) {
    const int count = option_count(work->given, "plugin");
    work->libraries = calloc((size_t)count + 1, sizeof *work->libraries);
    if (!work->libraries) return problem_set(why, "out of memory");
    for (int i = 0; i < count; i++)
        if (!add_plugin(work, original, option_text(work->given, "plugin", i), why)) return false;
    const char *operand = work->given->operands[0], *colon = find_colon(operand);
    if (!colon) return true;
    char *plugin = strndup(operand, (size_t)(colon - operand));
    bool added =
        plugin ? add_plugin(work, original, plugin, why) : problem_set(why, "out of memory");
    free(plugin);
    return added;
}

static bool open_session(job *work, problem *why) {
    const arguments *given = work->given;
    const char *operand = given->operands[0], *colon = find_colon(operand);
    const op_request request = {given, colon ? colon + 1 : NULL, work->host, work->libraries,
                                work->library_count};
    const oph_session_options options = {
        .size = sizeof options,
        .flags = option_count(given, "strict-shapes") ? OPH_SESSION_STRICT_SHAPES : 0,
        .device = option_text(given, "device", 0)};
    oph_graph *graph = NULL;
    bool opened = (colon ? op_graph_create(&request, &work->inputs, &graph, why)
                         : succeeded(oph_graph_load(work->host, operand, &graph), why)) &&
                  succeeded(oph_session_create(graph, &options, &work->session), why);
    oph_graph_release(graph);
    if (!opened || colon) return opened;
    const oph_graph_info *model = oph_session_describe(work->session);
    return run_inputs_read_files(&work->inputs, work->host, model, "the model", given, why) &&
           run_inputs_read_literals(&work->inputs, work->host, model, why);
}

static bool contains(const char *const *names, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0) return true;
    return false;
}

/* What --fetch names, or else the graph's outputs. */
static bool choose_outputs(job *work, problem *why) {
    const oph_graph_info *graph = oph_session_describe(work->session);
    int fetches = option_count(work->given, "fetch");
    const char **names = calloc((size_t)(fetches + graph->output_count + 1), sizeof *names);
    if (!names) return problem_set(why, "out of memory");
    int64_t count = 0;
    for (int i = 0; i < fetches; i++) {
        const char *name = option_text(work->given, "fetch", i);
        if (!contains(names, count, name)) names[count++] = name;
    }
    for (int64_t i = 0; fetches == 0 && i < graph->output_count; i++)
        names[count++] = graph->outputs[i]->name;
    work->output_names = names;
    work->output_count = count;
    return true;
}

bool job_open(job *work, problem *why) {
    return limit_openblas(work->threads, why) &&
           create_host(work->given, work->threads, &work->host, why) &&
           isolation_apply(&work->isolation, work->host, why) && load_plugins(work, NULL, why) &&
           open_session(work, why) && choose_outputs(work, why);
}

bool job_open_rival(job *work, const job *original, const char *plugin, problem *why) {
    work->given = original->given;
    return create_host(original->given, original->threads, &work->host, why) &&
           isolation_apply(&original->isolation, work->host, why) &&
           succeeded(oph_host_load_plugin(work->host, plugin, &work->rival), why) &&
           load_plugins(work, original, why) && open_session(work, why) &&
           choose_outputs(work, why);
}

void job_release(job *work) {
    run_inputs_release(&work->inputs);
    free(work->output_names);
    oph_session_release(work->session);
    for (int i = 0; i < work->library_count; i++) oph_library_release(work->libraries[i]);
    free(work->libraries);
    oph_library_release(work->rival);
    oph_host_release(work->host);
}

/* ---- Runners ---- */

static void observe(void *user_data, const oph_step_info *step) {
    const job_observers *observers = user_data;
    if (observers->events) trace_add(observers->events, step);
    if (observers->times) op_times_add(observers->times, step);
}

static oph_runner_options runner_options(const job *work, job_observers *observers) {
    bool fetches = option_count(work->given, "fetch") > 0;
    return (oph_runner_options){
        .size = sizeof(oph_runner_options),
        .output_names = fetches ? work->output_names : NULL,
        .output_count = fetches ? work->output_count : 0,
        .observe = observers ? observe : NULL,
        .user_data = observers,
    };
}

bool job_create_runner(const job *work, job_observers *observers, oph_runner **out_runner,
                       problem *why) {
    const oph_runner_options options = runner_options(work, observers);
    return succeeded(oph_runner_create(work->session, &options, out_runner), why) &&
           run_inputs_bind(&work->inputs, *out_runner, why);
}

static bool create_watched_runner(const job *work, job_observers *observers,
                                  oph_runner **out_runner, problem *why) {
    int count = option_count(work->given, "watch-only");
    const char **patterns = calloc((size_t)count + 1, sizeof *patterns);
    if (!patterns) return problem_set(why, "out of memory");
    for (int i = 0; i < count; i++) patterns[i] = option_text(work->given, "watch-only", i);
    const oph_runner_options options = runner_options(work, observers);
    const oph_watch_options watch = {.size = sizeof watch,
                                     .patterns = patterns,
                                     .pattern_count = count,
                                     .folder = option_text(work->given, "watch", 0)};
    bool created =
        make_folders(watch.folder, why) &&
        succeeded(oph_runner_create_watched(work->session, &options, &watch, out_runner), why);
    free(patterns);
    return created && run_inputs_bind(&work->inputs, *out_runner, why);
}

bool job_run_and_save(const job *work, job_observers *observers, oph_runner **out_runner,
                      problem *why) {
    const char *folder = option_text(work->given, "output", 0);
    if (!(option_count(work->given, "watch") ? create_watched_runner : job_create_runner)(
            work, observers, out_runner, why) ||
        (folder && !make_folders(folder, why)) || !run_interruptibly(*out_runner, why))
        return false;
    const run_outputs outputs = job_outputs(work, *out_runner);
    return !folder || run_outputs_save(&outputs, work->host, folder, why);
}

run_outputs job_outputs(const job *work, const oph_runner *runner) {
    return (run_outputs){runner, work->output_names, work->output_count};
}
