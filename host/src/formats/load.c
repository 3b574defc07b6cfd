/* Loading a model from a file or from memory, in either syntax. */
#include <string.h>

#include "base/path.h"
#include "formats/draft.h"

/* Whether the text starts like "name (", as a model with no header does. */
static bool starts_as_graph(const char *text) {
    text += strspn(text, " \t\r\n");
    if (!is_letter(*text)) return false;
    while (is_letter(*text) || is_digit(*text)) text++;
    return text[strspn(text, " ")] == '(';
}

/* Explains why a file is not binary ONNX, if its first bytes tell. Otherwise returns `error`. */
static oph_error *explain(struct input *input, oph_error *error) {
    static const char text_hint[] = "this looks like ONNX's text syntax, which is read only from a "
                                    "file whose name ends in .onnxtxt";
    static const struct {
        const char *start;
        const char *hint;
    } signs[] = {
        {"<", text_hint},
        {"#", text_hint},
        {"\xef\xbb\xbf", text_hint},
        {"version https://git-lfs", "this is a Git LFS pointer; fetch the model with git lfs pull"},
        {"PK\x03\x04", "this is a zip archive, such as torch.save writes, and not an ONNX model"},
        {"\x93NUMPY", "this is a .npy file, and not an ONNX model"},
        {"\177ELF", "this is a program or a plugin, and not an ONNX model"},
    };
    char start[64 + 1] = {0};
    oph_error_release(input_read(input, 0, start, input->size < 64 ? input->size : 64));
    const char *hint = !input->size             ? "the file is empty"
                       : starts_as_graph(start) ? text_hint
                                                : NULL;
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strncmp(start, signs[i].start, strlen(signs[i].start)) == 0) hint = signs[i].hint;
    if (!hint || oph_error_code(error) != OPH_BAD_FILE) return error;
    oph_error_release(error);
    return error_new(OPH_BAD_FILE, "%s", hint);
}

/* `real_folder` may be NULL. */
static oph_error *read_model(struct input *input, bool is_text, const char *real_folder,
                             oph_graph *graph) {
    struct model_draft model = {.graph = graph, .arena = &input->arena, .real_folder = real_folder};
    oph_error *error = input_refuse_compressed(input);
    if (!error && is_text) {
        error = read_text_model(input, &model);
        return error ? error_prefix(error, "%s:", graph->source ? graph->source : "<text>") : NULL;
    }
    if (!error) error = read_binary_model(input, &model);
    if (error) error = explain(input, error);
    return error && graph->source ? error_prefix(error, "%s: ", graph->source) : error;
}

/* Closes the input, and keeps the graph only if there is no error. */
static oph_error *finish(struct input *input, oph_error *error, oph_graph **graph) {
    input_close(input);
    if (!error) return NULL;
    oph_graph_release(*graph);
    *graph = NULL;
    return error;
}

static oph_error *create_for_file(oph_host *host, const char *path, oph_graph **out_graph) {
    TRY(oph_graph_create(host, NULL, out_graph));
    oph_graph *graph = *out_graph;
    NEED(graph->source = arena_string(&graph->arena, path));
    return folder_of(&graph->arena, path, &graph->folder);
}

oph_error *oph_graph_load(oph_host *host, const char *path, oph_graph **out_graph) {
    REQUIRE(out_graph);
    *out_graph = NULL;
    REQUIRE(host);
    REQUIRE(path);
    struct input input;
    oph_error *error = input_open(host, path, &input);
    const char *real_folder = NULL;
    if (!error) error = create_for_file(host, path, out_graph);
    if (!error) error = real_folder_of(&input.arena, path, &real_folder);
    if (error) return finish(&input, error_prefix(error, "%s: ", path), out_graph);
    return finish(&input, read_model(&input, names_text_model(path), real_folder, *out_graph),
                  out_graph);
}

oph_error *oph_graph_parse(oph_host *host, const void *data, uint64_t bytes, int32_t format,
                           const char *folder, oph_graph **out_graph) {
    REQUIRE(out_graph);
    *out_graph = NULL;
    REQUIRE(host);
    if (bytes) REQUIRE(data);
    if (format != OPH_FORMAT_ONNX && format != OPH_FORMAT_ONNX_TEXT)
        return error_new(OPH_INVALID_ARGUMENT, "oph_graph_parse: format %d is unknown", format);
    TRY(oph_graph_create(host, NULL, out_graph));
    oph_graph *graph = *out_graph;
    struct input input = input_in_memory(host, data, bytes);
    oph_error *error = folder ? folder_resolve(&graph->arena, folder, &graph->folder) : NULL;
    if (!error) error = read_model(&input, format == OPH_FORMAT_ONNX_TEXT, NULL, graph);
    return finish(&input, error, out_graph);
}
