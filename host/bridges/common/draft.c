/* Drafts of nodes. */
#include "draft.h"

#include <inttypes.h>
#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct draft_block {
    struct draft_block *next;
    alignas(max_align_t) char data[];
};

void *draft_allocate(struct draft *draft, int64_t count, size_t size) {
    struct draft_block *block = calloc(1, sizeof *block + (size_t)count * size);
    if (!block) return NULL;
    block->next = draft->blocks;
    draft->blocks = block;
    return block->data;
}

OPH_PRINTF(2, 3) static const char *take_text(struct draft *draft, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = draft_allocate(draft, length + 1, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void draft_free(struct draft *draft) {
    for (struct draft_block *block; (block = draft->blocks); free(block))
        draft->blocks = block->next;
}

/* ---- Names ---- */

static bool names_an_input(const oph_op_info *op, const char *name) {
    for (int64_t i = 0; i < op->input_count; i++)
        if (strcmp(op->inputs[i]->name, name) == 0) return true;
    return false;
}

static const char *name_value(struct draft *draft, bool is_output, int64_t position) {
    const oph_op_info *op = draft->op->info;
    int64_t count = is_output ? op->output_count : op->input_count;
    const oph_argument_info *argument =
        bridge_argument_at(is_output ? op->outputs : op->inputs, count, position);
    /* The host refuses a position that the signature lacks, and says why. */
    if (!argument) return take_text(draft, "%s %" PRId64, is_output ? "output" : "input", position);
    const char *mark = is_output && names_an_input(op, argument->name) ? "'" : "";
    if (!(argument->flags & OPH_ARGUMENT_VARIADIC))
        return take_text(draft, "%s%s", argument->name, mark);
    return take_text(draft, "%s%s[%" PRId64 "]", argument->name, mark, position - count + 1);
}

static const char *const *name_values(struct draft *draft, bool is_output, int64_t count,
                                      const bool *present) {
    const char **names = draft_allocate(draft, count, sizeof *names);
    for (int64_t i = 0; names && i < count; i++)
        if (!(names[i] = !present || present[i] ? name_value(draft, is_output, i) : ""))
            return NULL;
    return names;
}

/* ---- Attributes ---- */

static const oph_attribute_info *find_formal(const oph_op_info *op, const char *name) {
    for (int64_t i = 0; i < op->attribute_count; i++)
        if (strcmp(op->attributes[i]->name, name) == 0) return op->attributes[i];
    return NULL;
}

static bool is_relative_path(const oph_op_info *op, const oph_attribute *attribute) {
    const oph_attribute_info *formal = find_formal(op, attribute->name);
    if (!formal || formal->kind != OPH_ATTRIBUTE_PATH ||
        (attribute->kind != OPH_ATTRIBUTE_PATH && attribute->kind != OPH_ATTRIBUTE_STRING))
        return false;
    oph_string path = attribute->strings[0];
    return path.length && path.data[0] != '/' && !memchr(path.data, 0, (size_t)path.length);
}

/* Done here and not by the host, so that a resource that is loaded again after a change of folder
 * comes from the same file. */
static bridge_error *make_absolute(struct draft *draft, const char *folder,
                                   const oph_attribute **attribute) {
    char current[PATH_MAX] = "";
    if ((!folder || *folder != '/') && !getcwd(current, sizeof current))
        return oph_bridge_error(OPH_IO_ERROR, "cannot find the current folder for \"%s\"",
                                (*attribute)->name);
    oph_string path = (*attribute)->strings[0];
    const char *text = take_text(draft, "%s%s%s/%.*s", current, *current && folder ? "/" : "",
                                 folder ? folder : "", (int)path.length, path.data);
    oph_string *string = draft_allocate(draft, 1, sizeof *string);
    oph_attribute *copy = draft_allocate(draft, 1, sizeof *copy);
    if (!text || !string || !copy) return oph_bridge_no_memory();
    *string = (oph_string){text, (int64_t)strlen(text)};
    *copy = **attribute;
    copy->strings = string;
    *attribute = copy;
    return NULL;
}

const oph_attribute *draft_attribute(const struct draft *draft, const char *name) {
    const oph_attribute *found = find_formal(draft->op->info, name)->default_value;
    for (int64_t i = 0; i < draft->node.attribute_count; i++)
        if (strcmp(draft->node.attributes[i]->name, name) == 0) found = draft->node.attributes[i];
    return found;
}

const char *draft_string(struct draft *draft, const char *name) {
    const oph_attribute *found = draft_attribute(draft, name);
    if (!found || !found->strings || !found->count) return "";
    return take_text(draft, "%.*s", (int)found->strings[0].length,
                     found->strings[0].length ? found->strings[0].data : "");
}

/* ---- Nodes ---- */

bridge_error *draft_fill(struct draft *draft, const bridge_node_spec *spec) {
    *draft = (struct draft){.op = spec->op, .has_copies = spec->flags & BRIDGE_HAS_COPIES};
    const oph_attribute **attributes =
        draft_allocate(draft, spec->attribute_count, sizeof *attributes);
    draft->node = (oph_node){
        .size = sizeof(oph_node),
        .domain = spec->op->info->domain,
        .op = spec->op->info->name,
        .inputs = name_values(draft, false, spec->input_count, spec->has_input),
        .input_count = spec->input_count,
        .outputs = name_values(draft, true, spec->output_count, spec->has_output),
        .output_count = spec->output_count,
        .attributes = attributes,
        .attribute_count = spec->attribute_count,
    };
    if (!attributes || !draft->node.inputs || !draft->node.outputs) return oph_bridge_no_memory();
    for (int64_t i = 0; i < spec->attribute_count; i++) {
        attributes[i] = spec->attributes[i];
        if (is_relative_path(spec->op->info, attributes[i]))
            BRIDGE_TRY(make_absolute(draft, spec->folder, &attributes[i]));
    }
    return NULL;
}

bridge_error *draft_graph(const struct draft *draft, const oph_type *const *types,
                          oph_graph **out_graph) {
    const oph_node *node = &draft->node;
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_create_op(draft->op->host, node, types, &graph);
    if (!error) error = oph_graph_import(graph, node->domain, draft->op->info->since);
    if (error) oph_graph_release(graph);
    *out_graph = error ? NULL : graph;
    return oph_bridge_host_error(error);
}
