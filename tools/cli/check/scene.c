/* Writes calls as text for people, and in ONNX's text syntax. This runs after a fault, so it calls
 * no plugin's code and builds no graph. */
#include "scene.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "common/elements.h"
#include "common/json_write.h"
#include "common/whole_file.h"
#include "examples/example.h"
#include "monitor/monitor.h"

enum { MOST_ENTRIES = 2 * MOST_STEPS, MOST_SHOWN_ELEMENTS = 6, MOST_SHOWN_STEPS = 40 };

static struct {
    struct entry {
        const struct example *example, *released;
        const char *words;
        bool was_refused;
    } entries[MOST_ENTRIES];
    int count;
    bool has_steps;
    const char *folder;
} scene;

void scene_clear(void) {
    scene.count = 0;
    scene.has_steps = false;
    child_example("");
    failure_forget();
}

static void append(struct entry entry) {
    if (scene.count < MOST_ENTRIES) scene.entries[scene.count++] = entry;
}

static int find_entry(const struct example *example) {
    int index = scene.count - 1;
    while (index >= 0 && scene.entries[index].example != example) index--;
    return index;
}

static void append_with_makers(const struct example *example) {
    for (int i = 0; i < example->input_count; i++) {
        const struct operand *input = &example->inputs[i];
        if (input->maker && find_entry(input->maker) < 0) append_with_makers(input->maker);
        if (input->primer && find_entry(input->primer) < 0) append_with_makers(input->primer);
    }
    append((struct entry){.example = example});
}

void scene_show(const struct example *example) {
    if (scene.has_steps) return;
    scene.count = 0;
    append_with_makers(example);
    child_example(example_label(example));
}

void scene_add_step(const struct example *example, const char *words) {
    scene.has_steps = true;
    append((struct entry){example, .words = words});
}

void scene_add_release(const struct example *maker) {
    append((struct entry){.released = maker});
}

void scene_note_refusal(const struct example *example) {
    const int index = find_entry(example);
    if (index >= 0) scene.entries[index].was_refused = true;
}

/* ---- Names ---- */

/* An operand is named after its argument and its step, as "cache_1". The last call of a scene that
 * is not a history has the arguments' own names, but for an output that shares one. */
static const char *name_operand(char name[NAME_MAX], int entry, const struct operand *operand,
                                bool is_output) {
    const struct example *example = scene.entries[entry].example;
    bool is_plain = !scene.has_steps && entry == scene.count - 1, is_shared = false;
    for (int i = 0; is_output && i < example->input_count; i++)
        is_shared |= strcmp(example->inputs[i].name, operand->name) == 0;
    int length = snprintf(name, NAME_MAX - 32, "%.200s%s", operand->name, is_shared ? "_out" : "");
    for (char *bracket; (bracket = strpbrk(name, "[]"));) *bracket = '_';
    if (!is_plain) (void)snprintf(name + length, 16, "_%d", entry + 1);
    return name;
}

/* `type` is NULL for any. */
static const char *name_handle(char name[NAME_MAX], const struct example *maker, const char *type) {
    const int entry = find_entry(maker);
    for (int i = 0; entry >= 0 && i < maker->output_count; i++) {
        const char *made = maker->outputs[i].argument->resource_type;
        if (made && (!type || strcmp(made, type) == 0))
            return name_operand(name, entry, &maker->outputs[i], true);
    }
    return "handle";
}

/* ---- Attributes ---- */

static void write_string(FILE *stream, oph_string string) {
    (void)fputc('"', stream);
    for (int64_t i = 0; i < string.length; i++) {
        if (string.data[i] == '"' || string.data[i] == '\\') (void)fputc('\\', stream);
        (void)fputc(string.data[i], stream);
    }
    (void)fputc('"', stream);
}

static void write_elements(FILE *stream, const oph_tensor *tensor) {
    for (int64_t i = 0; i < oph_count(tensor); i++) {
        if (i) (void)fputs(", ", stream);
        if (tensor->dtype == OPH_STRING)
            write_string(stream, oph_strings(tensor)[i]);
        else if (tensor->dtype == OPH_FLOAT32 || tensor->dtype == OPH_FLOAT64)
            (void)fprintf(stream, "%.*g", tensor->dtype == OPH_FLOAT32 ? 9 : 17,
                          element_float(tensor, i));
        else if (dtype_is_float(tensor->dtype))
            (void)fprintf(stream, "%d", ((const uint16_t *)tensor->data)[i]); /* as its bits */
        else
            (void)fprintf(stream, dtype_is_signed(tensor->dtype) ? "%" PRId64 : "%" PRIu64,
                          element_integer(tensor, i));
    }
}

static void write_type(FILE *stream, const oph_tensor *tensor) {
    const char *name = oph_dtype_name(tensor->dtype);
    (void)fputs(tensor->dtype == OPH_FLOAT32   ? "float"
                : tensor->dtype == OPH_FLOAT64 ? "double"
                                               : name,
                stream);
    for (int32_t i = 0; i < tensor->rank; i++)
        (void)fprintf(stream, "%s%" PRId64 "%s", i ? ", " : "[", tensor->shape[i],
                      i == tensor->rank - 1 ? "]" : "");
}

/* The checker's own files are in the current folder, which will go. */
static void copy_file(const char *name) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", scene.folder, name);
    FILE *from = name[0] == '/' ? NULL : fopen(name, "re"), *to = from ? fopen(path, "we") : NULL;
    for (int byte; to && (byte = fgetc(from)) != EOF;) (void)fputc(byte, to);
    if (from) (void)fclose(from);
    if (to) (void)fclose(to);
}

static void write_attribute(FILE *stream, const oph_attribute *attribute, bool is_model) {
    const bool is_list = attribute->kind >= OPH_ATTRIBUTE_INTS;
    const char *type = attribute->ints ? "ints" : attribute->floats ? "floats" : "strings";
    (void)fprintf(stream, "%s%s%s = ", attribute->name, is_model && is_list ? ": " : "",
                  is_model && is_list ? type : "");
    if (attribute->tensor) {
        write_type(stream, attribute->tensor);
        (void)fputs(" {", stream);
        write_elements(stream, attribute->tensor);
        (void)fputs("}", stream);
        return;
    }
    oph_tensor items = {(void *)attribute->strings, .rank = 1, .dtype = OPH_STRING,
                        .shape = &attribute->count};
    if (attribute->ints) items.data = (void *)attribute->ints, items.dtype = OPH_INT64;
    if (attribute->floats) items.data = (void *)attribute->floats, items.dtype = OPH_FLOAT32;
    (void)fputs(is_list ? "[" : "", stream);
    write_elements(stream, &items);
    (void)fputs(is_list ? "]" : "", stream);
    if (is_model && attribute->kind == OPH_ATTRIBUTE_PATH) copy_file(attribute->strings[0].data);
}

/* ---- Calls ---- */

static void write_argument(FILE *stream, const struct operand *input) {
    const oph_tensor *tensor = input->tensor;
    bool is_short = oph_count(tensor) <= MOST_SHOWN_ELEMENTS && oph_count(tensor) > 0 &&
                    (tensor->rank == 0 || !dtype_is_float(tensor->dtype));
    for (int64_t i = 0; is_short && tensor->dtype == OPH_STRING && i < oph_count(tensor); i++)
        is_short = oph_strings(tensor)[i].length <= 24;
    char type[128];
    oph_tensor_format(tensor, type, sizeof type);
    (void)fprintf(stream, "%s = %s", input->name, is_short ? "" : type);
    if (is_short) write_json_tensor(stream, tensor);
}

static void write_outputs(FILE *stream, int entry, bool is_model) {
    const struct example *example = scene.entries[entry].example;
    char name[NAME_MAX];
    int count = 0;
    for (const struct operand *output = example->outputs;
         output < example->outputs + example->output_count; output++)
        if (is_model || (output->present && output->argument->resource_type))
            (void)fprintf(stream, "%s%s", count++ ? ", " : "",
                          output->present ? name_operand(name, entry, output, true) : "\"\"");
    if (count || is_model) (void)fputs(" = ", stream);
}

static void write_call(FILE *stream, int entry, bool is_model) {
    const struct example *example = scene.entries[entry].example;
    const char *domain = is_model ? example->op->domain : "";
    char name[NAME_MAX];
    write_outputs(stream, entry, is_model);
    if (*domain) write_string(stream, (oph_string){domain, (int64_t)strlen(domain)});
    (void)fprintf(stream, "%s%s", *domain ? "." : "", example->op->name);
    int count = 0;
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        if (!example->attributes[i]) continue;
        (void)fputs(count++ ? ", " : "<", stream);
        write_attribute(stream, example->attributes[i], is_model);
    }
    (void)fputs(count ? ">(" : "(", stream);
    count = 0;
    for (const struct operand *input = example->inputs;
         input < example->inputs + example->input_count; input++) {
        if (!input->present && !is_model) continue;
        (void)fputs(count++ ? ", " : "", stream);
        if (input->maker)
            (void)fputs(name_handle(name, input->maker, input->argument->resource_type), stream);
        else if (is_model)
            (void)fputs(input->present ? name_operand(name, entry, input, false) : "\"\"", stream);
        else
            write_argument(stream, input);
    }
    (void)fputc(')', stream);
}

void scene_write_steps(struct verdict *verdict) {
    if (!scene.has_steps) return;
    const int first = scene.count > MOST_SHOWN_STEPS ? scene.count - MOST_SHOWN_STEPS : 0;
    APPEND(verdict->notes, first ? "the last steps:\n" : "steps:\n");
    for (int i = first; i < scene.count; i++) {
        const struct entry *entry = &scene.entries[i];
        char line[240] = "", name[NAME_MAX];
        FILE *stream = fmemopen(line, sizeof line - 1, "w");
        if (!stream) return;
        if (entry->example) write_call(stream, i, false);
        if (entry->released)
            (void)fprintf(stream, "release %s", name_handle(name, entry->released, NULL));
        if (entry->words) (void)fprintf(stream, "%s%s", entry->example ? ", " : "", entry->words);
        (void)fclose(stream);
        for (char *end; (end = strchr(line, '\n'));) *end = ' ';
        APPEND(verdict->notes, "  %d. %s\n", i + 1, line);
    }
}

/* ---- The model ---- */

/* NULL if the entry is no node of the model. */
static const struct example *saved_call(int entry) {
    for (int i = entry + 1; scene.entries[entry].was_refused && i < scene.count; i++)
        if (scene.entries[i].example) return NULL;
    return scene.entries[entry].example;
}

static void write_imports(FILE *stream) {
    int count = 0;
    for (int i = 0; i < scene.count; i++) {
        const struct example *example = scene.entries[i].example;
        int64_t version = example ? example->op->since : 0;
        for (int j = 0; version && j < scene.count; j++) {
            const struct example *other = scene.entries[j].example;
            if (!other || strcmp(other->op->domain, example->op->domain) != 0) continue;
            version = j < i ? 0 : other->op->since > version ? other->op->since : version;
        }
        if (!version) continue;
        (void)fputs(count++ ? ", " : "", stream);
        write_string(stream,
                     (oph_string){example->op->domain, (int64_t)strlen(example->op->domain)});
        (void)fprintf(stream, " : %" PRId64, version);
    }
}

static void write_graph_operands(FILE *stream, oph_host *host, bool are_outputs) {
    char name[NAME_MAX], path[PATH_MAX];
    int count = 0;
    for (int i = 0; i < scene.count; i++) {
        const struct example *example = saved_call(i);
        const int total = !example ? 0 : are_outputs ? example->output_count : example->input_count;
        for (int j = 0; j < total; j++) {
            const struct operand *operand =
                are_outputs ? &example->outputs[j] : &example->inputs[j];
            if (!operand->present || operand->argument->resource_type) continue;
            (void)fputs(count++ ? ", " : "", stream);
            if (!are_outputs) write_type(stream, operand->tensor);
            (void)fprintf(stream, "%s%s", are_outputs ? "" : " ",
                          name_operand(name, i, operand, are_outputs));
            (void)snprintf(path, sizeof path, "%s/%s.npy", scene.folder, name);
            if (!are_outputs) oph_error_release(oph_tensor_save(host, operand->tensor, path));
        }
    }
}

void scene_set_folder(const char *folder) {
    scene.folder = folder;
}

void scene_save(void) {
    if (!scene.folder || !scene.count) return;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/model.onnxtxt", scene.folder);
    oph_host *host = NULL;
    whole_file file;
    problem why;
    if (!succeeded(oph_host_create(NULL, &host), &why) || !whole_file_open(&file, path, &why))
        return;
    (void)fputs("<ir_version: 10, opset_import: [", file.stream);
    write_imports(file.stream);
    (void)fputs("]>\nfailure (", file.stream);
    write_graph_operands(file.stream, host, false);
    (void)fputs(") => (", file.stream);
    write_graph_operands(file.stream, host, true);
    (void)fputs(") {\n", file.stream);
    for (int i = 0; i < scene.count; i++) {
        if (!saved_call(i)) continue;
        (void)fputs("    ", file.stream);
        write_call(file.stream, i, true);
        (void)fputc('\n', file.stream);
    }
    (void)fputs("}\n", file.stream);
    (void)whole_file_commit(&file, &why);
    oph_host_release(host);
}
