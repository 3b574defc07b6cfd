/* A saved call is a folder like those of `ophost check --save`: a model of the node and of the ops
 * that loaded its resources, a .npy file for each input, report.txt and repeat.sh.
 *
 * The model states every version and type, since oph_graph_save would infer any other, and that
 * runs the plugin. */
#include "worker/save.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "graph/graph.h"
#include "loader/loader.h"
#include "worker/resource_proxy.h"

/* A plugin that crashes in every request must not fill the disk. */
enum { SAVED_LIMIT = 100 };

struct saving {
    struct arena arena;
    const oph_worker_options *worker;
    const struct call *call;
    const char *folder;
    oph_graph *graph;
    struct map plugins;  /* by path */
    const char *options; /* of `ophost run` */
    const char *remarks; /* on what the folder lacks */
};

static oph_error *append(struct saving *saving, const char **text, const char *more) {
    NEED(more && (*text = arena_format(&saving->arena, "%s%s", *text, more)));
    return NULL;
}

/* As one word of a shell's. */
static const char *quote(struct arena *arena, const char *word) {
    char *quoted = arena_allocate(arena, strlen(word) + 1, 4);
    if (!quoted) return NULL;
    char *at = stpcpy(quoted, "'");
    for (; *word; word++) at = *word == '\'' ? stpcpy(at, "'\\''") : (*at = *word, at + 1);
    *at = '\'';
    return quoted;
}

static oph_error *use_plugin(struct saving *saving, const oph_library *library) {
    const char *path = library->info.path;
    if (!library->module || map_get(&saving->plugins, path)) return NULL;
    NEED(map_put(&saving->arena, &saving->plugins, path, library));
    TRY(append(saving, &saving->options, " -p "));
    return append(saving, &saving->options, quote(&saving->arena, path));
}

static oph_error *add_node(struct saving *saving, const struct op *op, oph_node node,
                           const oph_attribute *const *attributes) {
    const oph_attribute **given =
        ARENA_NEW(&saving->arena, const oph_attribute *, op->info.attribute_count);
    NEED(node.attributes = given);
    for (int64_t i = 0; i < op->info.attribute_count; i++)
        if (attributes[i]) given[node.attribute_count++] = attributes[i];
    node.size = sizeof node;
    node.domain = op->info.domain;
    node.op = op->info.name;
    TRY(use_plugin(saving, op->library));
    /* Ops that were in one model are all still current in the version of the newest. */
    if (import_version(&saving->graph->imports, node.domain) < op->info.since)
        TRY(graph_import_last(saving->graph, node.domain, op->info.since));
    return oph_graph_add_node(saving->graph, &node);
}

static oph_error *add_handle(struct saving *saving, const char *name,
                             const oph_resource *resource) {
    const struct resource_proxy *proxy = resource->type->worker ? resource->instance : NULL;
    if (!proxy || !proxy->loader || proxy->remote.change_count)
        TRY(append(saving, &saving->remarks,
                   arena_format(&saving->arena,
                                "The contents of the resource \"%s\" are not saved.\n", name)));
    const oph_type type = {
        .size = sizeof type, .dtype = OPH_HANDLE, .resource_type = resource->type->descriptor.name};
    if (!proxy || !proxy->loader) return oph_graph_add_input(saving->graph, name, &type);
    return add_node(saving, proxy->loader, (oph_node){.outputs = &name, .output_count = 1},
                    proxy->node.attributes);
}

static oph_error *add_constant(struct saving *saving, const char *name, const oph_tensor *tensor) {
    oph_value *value = NULL;
    TRY(oph_value_copy(saving->arena.host, tensor, NULL, &value));
    NEED(arena_adopt(&saving->arena, &value->owner));
    return oph_graph_add_constant(saving->graph, name, value);
}

/* The model itself has an input that was prepared, so that it is again, or that .npy cannot hold.
 */
static oph_error *add_input(struct saving *saving, const char *name, int64_t input) {
    const oph_call *base = &saving->call->base;
    const oph_tensor *tensor = base->inputs[input];
    if (tensor->dtype == OPH_HANDLE) return add_handle(saving, name, handle_of(tensor));
    if (base->prepared && base->prepared[input]) return add_constant(saving, name, tensor);
    oph_type type = type_of(tensor);
    const char *path = arena_format(&saving->arena, "%s/%s.npy", saving->folder, name);
    NEED(path);
    oph_error *error = oph_tensor_save(saving->arena.host, tensor, path);
    if (oph_error_code(error) == OPH_UNSUPPORTED) {
        oph_error_release(error);
        return add_constant(saving, name, tensor);
    }
    TRY(error);
    TRY(oph_graph_add_input(saving->graph, name, &type));
    return append(saving, &saving->options,
                  arena_format(&saving->arena, " -i %s=%s.npy", name, name));
}

static oph_error *add_output(struct saving *saving, const char *name, int64_t output) {
    const oph_tensor *tensor = saving->call->base.outputs[output];
    const struct resource_type *resource =
        argument_at(&saving->call->site->op->signature.outputs, output)->resource;
    oph_dim dims[OPH_MAX_RANK];
    for (int i = 0; i < OPH_MAX_RANK; i++) dims[i] = OPH_DIM_UNKNOWN;
    const oph_type type = {.size = sizeof type,
                           .dtype = tensor->dtype,
                           .rank = tensor->rank < 0 ? 0 : tensor->rank,
                           .dims = dims,
                           .resource_type = resource ? resource->descriptor.name : NULL};
    return oph_graph_add_output(saving->graph, name, &type);
}

/* They are identifiers, so they are safe as names of files and in a command. */
static const char **name_arguments(struct arena *arena, const struct argument_list *arguments,
                                   const oph_tensor *const *tensors, int64_t count,
                                   const char *prefix) {
    const char **names = ARENA_NEW(arena, const char *, count);
    for (int64_t i = 0; names && i < count; i++) {
        const struct argument *argument = argument_at(arguments, i);
        names[i] = !tensors[i] ? ""
                   : argument_has(argument, OPH_ARGUMENT_VARIADIC)
                       ? arena_format(arena, "%s%s.%" PRId64, prefix, argument->info.name, i)
                       : arena_format(arena, "%s%s", prefix, argument->info.name);
        if (!names[i]) return NULL;
    }
    return names;
}

static oph_error *save_model(struct saving *saving) {
    struct arena *arena = &saving->arena;
    const oph_call *base = &saving->call->base;
    const struct op *op = saving->call->site->op;
    oph_node node = {
        .inputs = name_arguments(arena, &op->signature.inputs, base->inputs, base->input_count, ""),
        .input_count = base->input_count,
        .outputs = name_arguments(arena, &op->signature.outputs, base->outputs, base->output_count,
                                  "out."),
        .output_count = base->output_count};
    const char *path = arena_format(arena, "%s/model.onnx", saving->folder);
    NEED(node.inputs && node.outputs && path);
    TRY(oph_graph_create(arena->host, "failing_call", &saving->graph));
    for (int64_t i = 0; i < base->input_count; i++)
        if (base->inputs[i]) TRY(add_input(saving, node.inputs[i], i));
    for (int64_t i = 0; i < base->output_count; i++)
        if (base->outputs[i]) TRY(add_output(saving, node.outputs[i], i));
    TRY(add_node(saving, op, node, base->attributes));
    TRY(use_plugin(saving, saving->call->library));
    return oph_graph_save(saving->graph, path, 0);
}

static oph_error *save_text(struct saving *saving, const char *name, const char *text,
                            mode_t mode) {
    const char *path = arena_format(&saving->arena, "%s/%s", saving->folder, name);
    NEED(path && text);
    struct output output = {0};
    oph_error *error = output_open(saving->arena.host, path, &output);
    if (!error) output_write(&output, text, strlen(text));
    if (!error) error = output_finish(&output);
    if (!error) error = output_publish(&output);
    output_close(&output);
    if (!error && chmod(path, mode) != 0) error = error_from_errno(errno, "cannot write it");
    return error ? error_prefix(error, "%s: ", name) : NULL;
}

static oph_error *save_script(struct saving *saving) {
    struct arena *arena = &saving->arena;
    const char *commands = arena_format(arena, "%s/../bin", loader_own_folder(arena->host));
    NEED(commands && (commands = quote(arena, commands)));
    const char *limit =
        saving->worker->memory_limit
            ? text_add(TEXT(64), " --worker-memory-limit %" PRIu64, saving->worker->memory_limit)
            : "";
    const char *script = arena_format(
        arena,
        "#!/bin/sh\n"
        "# Repeats the call in a worker. To stop at it in a debugger: ./repeat.sh gdb --args\n"
        "cd -- \"$(dirname -- \"$0\")\" || exit 2\n"
        "PATH=$PATH:%s\n"
        "[ $# -gt 0 ] && isolate= || isolate='--isolate%s'\n"
        "exec \"$@\" ophost run model.onnx $isolate --threads %" PRId64 "%s\n",
        commands, limit, saving->call->base.thread_count, saving->options);
    return save_text(saving, "repeat.sh", script, 0700);
}

static oph_error *fill_folder(struct saving *saving, const oph_error *failure) {
    struct arena *arena = &saving->arena;
    TRY(save_model(saving));
    if (saving->call->base.state)
        TRY(append(saving, &saving->remarks, "The node's state is not saved.\n"));
    const char *where = location_format(TEXT(1024), &saving->call->site->location);
    TRY(save_text(
        saving, "report.txt",
        arena_format(arena, "%s: %s\n%s", where, oph_error_message(failure), saving->remarks),
        0600));
    return save_script(saving);
}

static void remove_folder(const char *path) {
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder) closedir(folder);
    rmdir(path);
}

/* It is filled under a hidden name. Only its owner can read it, since inputs may be private. */
static oph_error *save(struct saving *saving, const char *parent, const oph_error *failure) {
    const char *op = saving->call->site->op->info.name;
    char *hidden = arena_format(&saving->arena, "%s/.%.200s-crash-XXXXXX", parent, op);
    NEED(hidden);
    if (!mkdtemp(hidden)) return error_from_errno(errno, "cannot make a folder in %s", parent);
    saving->folder = hidden;
    const char *shown = arena_format(&saving->arena, "%s/%s", parent, hidden + strlen(parent) + 2);
    oph_error *error = shown ? fill_folder(saving, failure) : error_no_memory();
    if (!error && rename(hidden, shown) != 0)
        error = error_from_errno(errno, "cannot make %s", shown);
    if (error) remove_folder(hidden);
    saving->folder = shown;
    return error;
}

void save_failing_call(struct worker *worker, const struct call *call, const oph_error *failure) {
    if (worker->saved_count >= SAVED_LIMIT) return;
    oph_host *host = worker->arena.host;
    struct saving saving = {
        .arena.host = host, .worker = &worker->options, .call = call, .options = "", .remarks = ""};
    oph_error *error = save(&saving, worker->options.save_crashes, failure);
    if (error)
        host_log(host, OPH_LOG_WARNING, "the failing call was not saved: %s",
                 oph_error_message(error));
    else
        host_log(host, OPH_LOG_WARNING, "the failing call is saved in %s%s", saving.folder,
                 ++worker->saved_count == SAVED_LIMIT ? "; no more will be" : "");
    oph_error_release(error);
    oph_graph_release(saving.graph);
    arena_free(&saving.arena);
}
