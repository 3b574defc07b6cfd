/* Reads an op's samples and the user's --attr values, and puts examples together from them. */
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "common/json_read.h"
#include "example.h"
#include "keep.h"
#include "scene.h"

enum { MADE_UP_VARIADIC_COUNT = 2, MOST_FILE_BYTES = 1 << 28 };

/* An example in the making. */
struct draft {
    const struct subject *subject;
    struct example *example;
    const json_value *sample;
    int depth; /* of makers */
};

static const char made_up[] = "made up";

static struct example *assemble(const struct subject *subject, const oph_op_info *op,
                                const json_value *sample, const char *origin,
                                const struct recipe *recipe, int depth);

static _Noreturn void reject(const struct draft *draft, const char *name, const char *reason) {
    scene_clear();
    child_fail("bad sample or --attr for %s (%s): \"%s\": %s", draft->example->op->name,
               draft->example->origin, name, reason);
}

struct member {
    const char *name;
    int kind; /* a json_kind, or ANY_KIND */
};
enum { ANY_KIND = -1 };

/* `members` ends in one with no name. */
static void require_members(const struct draft *draft, const char *name, const json_value *object,
                            const struct member *members) {
    static const char *const kinds[] = {
        [JSON_STRING] = "a string", [JSON_LIST] = "a list", [JSON_OBJECT] = "an object"};
    if (object && object->kind != JSON_OBJECT) reject(draft, name, "it must be an object");
    JSON_FOR_EACH (given, object) {
        const struct member *member = members;
        const char *known = "";
        for (; member->name && strcmp(member->name, given->name) != 0; member++)
            known = keep_text("%s%s\"%s\"", known, *known ? ", " : "", member->name);
        if (!member->name)
            reject(draft, name, keep_text("\"%s\" is not one of %s", given->name, known));
        if (member->kind != ANY_KIND && member->kind != (int)given->kind)
            reject(draft, name, keep_text("\"%s\" must be %s", given->name, kinds[member->kind]));
    }
}

/* A made-up example takes only the attributes and files of its sample. */
static const json_value *operands_of(const struct draft *draft, const char *member) {
    return draft->example->is_made_up ? NULL : json_member(draft->sample, member);
}

const json_value *samples_parse(const oph_op_info *op) {
    problem why;
    const char *text = op->samples ? op->samples : "[]";
    json_value **samples = keep(sizeof *samples);
    *samples = json_parse(text, strlen(text), &why);
    if (!*samples) child_fail("bad sample for %s: %s", op->name, why.text);
    const char *repeated = json_repeated_name(*samples);
    if (repeated) child_fail("bad sample for %s: \"%s\" is given twice", op->name, repeated);
    if (!json_is(*samples, JSON_LIST))
        child_fail("bad sample for %s: it must be in an array", op->name);
    return *samples;
}

/* ---- Tensors ---- */

static const oph_tensor *parse_literal(const struct draft *draft, const json_value *literal,
                                       oph_dtype dtype, problem *why) {
    oph_type type = {.size = sizeof type, .dtype = dtype, .rank = OPH_RANK_UNKNOWN};
    oph_value *value = NULL;
    if (!tensor_from_json(draft->subject->catalog, literal, &type, &value, why)) return NULL;
    const oph_tensor *tensor = tensor_copy(oph_value_tensor(value));
    oph_value_release(value);
    return tensor;
}

/* Without a dtype, it takes the first of the argument's that can hold it. */
static const oph_tensor *read_literal(const struct draft *draft, const char *name,
                                      const json_value *literal, const oph_argument_info *argument,
                                      oph_dtype dtype) {
    problem why;
    int choices = argument && !dtype ? variant_count(draft->example->op) : 0;
    for (int variant = 0; variant < choices; variant++) {
        oph_dtype choice = invent_dtype(draft->example, argument, variant);
        const oph_tensor *tensor = parse_literal(draft, literal, choice, &why);
        if (tensor) return tensor;
    }
    if (choices) dtype = invent_dtype(draft->example, argument, 0); /* for the likeliest message */
    const oph_tensor *tensor = parse_literal(draft, literal, dtype, &why);
    if (!tensor) reject(draft, name, why.text);
    return tensor;
}

/* A relative path is found beside the plugin, or else from the user's folder. */
static const char *find_file(const struct draft *draft, const char *path) {
    if (path[0] == '/') return path;
    const char *plugin = subject_library_of(draft->subject, draft->example->op)->path;
    const char *beside = keep_text("%.*s/%s", (int)(strrchr(plugin, '/') - plugin), plugin, path);
    if (access(beside, F_OK) == 0) return beside;
    return keep_text("%s/%s", draft->subject->settings->user_folder, path);
}

static oph_string read_file(const struct draft *draft, const char *name, const char *path) {
    oph_string bytes;
    problem why;
    if (!file_read(find_file(draft, path), MOST_FILE_BYTES, &bytes, &why))
        reject(draft, name, why.text);
    return bytes;
}

/* A .npy file says what it holds. Any other file is the bytes of a vector of `dtype`. */
static const oph_tensor *read_tensor_file(const struct draft *draft, const char *name,
                                          const char *path, oph_dtype dtype) {
    const oph_string bytes = read_file(draft, name, path);
    const char *suffix = strrchr(path, '.');
    if (suffix && strcmp(suffix, ".npy") == 0) {
        oph_value *value = NULL;
        oph_error *error =
            oph_value_parse(draft->subject->catalog, bytes.data, (uint64_t)bytes.length, &value);
        if (error) reject(draft, name, keep_text("%s: %s", path, oph_error_message(error)));
        const oph_tensor *tensor = tensor_copy(oph_value_tensor(value));
        oph_value_release(value);
        return tensor;
    }
    if (dtype == OPH_STRING) return tensor_copy(&(oph_tensor){(void *)&bytes, .dtype = OPH_STRING});
    const int64_t size = oph_dtype_size(dtype), count = bytes.length / size;
    if (bytes.length % size)
        reject(draft, name,
               keep_text("%s is not a whole number of %s elements", path, oph_dtype_name(dtype)));
    return tensor_copy(
        &(oph_tensor){(void *)bytes.data, .rank = 1, .dtype = dtype, .shape = &count});
}

/* Bytes, unless the argument takes none. */
static oph_dtype raw_dtype(const oph_argument_info *argument) {
    return argument && argument->dtype_count == 1 ? argument->dtypes[0] : OPH_UINT8;
}

/* `elements` is NULL for random ones. */
static const oph_tensor *give_shape(const struct draft *draft, const char *name,
                                    const json_value *shape, oph_dtype dtype,
                                    const oph_tensor *elements) {
    const oph_tensor *dims = read_literal(draft, name, shape, NULL, OPH_INT64);
    bool valid = dims->rank == 1 && dims->shape[0] <= OPH_MAX_RANK;
    for (int64_t i = 0; valid && i < dims->shape[0]; i++) valid = oph_i64(dims)[i] >= 0;
    if (!valid) reject(draft, name, "\"shape\" must be a list of sizes");
    oph_tensor *tensor = tensor_new(dtype, (int32_t)dims->shape[0], oph_i64(dims), MOST_ELEMENTS);
    if (!tensor) reject(draft, name, "it is too large");
    if (elements && oph_count(elements) != oph_count(tensor))
        reject(draft, name, "the data does not fill \"shape\"");
    if (elements)
        tensor->data = elements->data;
    else
        tensor_randomize(tensor, VALUES_PLAIN);
    return tensor;
}

/* Returns NULL for {}, which leaves it all to be made up. `argument` is an input's, or NULL, and
 * `dtype` is for what does not name its own, or zero. */
static const oph_tensor *read_tensor(const struct draft *draft, const char *name,
                                     const json_value *written, const oph_argument_info *argument,
                                     oph_dtype dtype) {
    if (!json_is(written, JSON_OBJECT)) return read_literal(draft, name, written, argument, dtype);
    if (argument && !json_count(written)) return NULL;
    require_members(draft, name, written,
                    (struct member[]){{"dtype", JSON_STRING},
                                      {"shape", ANY_KIND},
                                      {"data", ANY_KIND},
                                      {"file", JSON_STRING},
                                      {0}});
    const char *dtype_name = json_text(json_member(written, "dtype"));
    const char *path = json_text(json_member(written, "file"));
    const json_value *shape = json_member(written, "shape"), *data = json_member(written, "data");
    if (dtype_name) dtype = oph_dtype_from_name(dtype_name);
    if (dtype_name && (!dtype || dtype == OPH_HANDLE)) reject(draft, name, "unknown dtype");
    if (!shape && !data && !path) reject(draft, name, "it needs \"shape\", \"data\" or \"file\"");
    if (data && path) reject(draft, name, "it has both \"data\" and \"file\"");
    const oph_tensor *elements = NULL;
    if (data) elements = read_literal(draft, name, data, argument, dtype);
    if (path) elements = read_tensor_file(draft, name, path, dtype ? dtype : raw_dtype(argument));
    if (elements && dtype_name && elements->dtype != dtype)
        reject(draft, name, keep_text("%s holds %s", path, oph_dtype_name(elements->dtype)));
    if (!shape) return elements;
    if (elements) dtype = elements->dtype;
    if (!dtype) dtype = argument ? invent_dtype(draft->example, argument, 0) : OPH_FLOAT32;
    return give_shape(draft, name, shape, dtype, elements);
}

/* ---- Attributes ---- */

static void set_attribute(const struct draft *draft, const char *name, const json_value *written) {
    const oph_op_info *op = draft->example->op;
    int64_t index = op_find_attribute(op, name);
    if (index < 0) reject(draft, name, "there is no such attribute");
    int64_t kind = op->attributes[index]->kind;
    oph_attribute *value = keep(sizeof *value);
    *value = (oph_attribute){sizeof *value, op->attributes[index]->name, kind, .count = 1};
    draft->example->attributes[index] = value;
    if (kind == OPH_ATTRIBUTE_TENSOR) {
        value->tensor = read_tensor(draft, name, written, NULL, 0);
        return;
    }
    oph_dtype dtype = kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS       ? OPH_INT64
                      : kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS ? OPH_FLOAT32
                                                                                    : OPH_STRING;
    bool is_list =
        kind == OPH_ATTRIBUTE_INTS || kind == OPH_ATTRIBUTE_FLOATS || kind == OPH_ATTRIBUTE_STRINGS;
    const oph_tensor *elements = read_literal(draft, name, written, NULL, dtype);
    if (elements->rank != is_list)
        reject(draft, name, is_list ? "it must be a list" : "it must be a single value");
    value->count = oph_count(elements);
    if (dtype == OPH_INT64) value->ints = elements->data;
    if (dtype == OPH_FLOAT32) value->floats = elements->data;
    if (dtype == OPH_STRING) value->strings = elements->data;
}

static void set_text_attribute(const struct draft *draft, const char *name, const char *text) {
    set_attribute(draft, name,
                  &(json_value){JSON_STRING, .text = (char *)text, .length = strlen(text)});
}

static void set_file(const struct draft *draft, const char *name, const json_value *contents) {
    const char *path = json_text(json_member(contents, "file"));
    if (!json_is(contents, JSON_STRING) && !(path && json_count(contents) == 1))
        reject(draft, name, "a file must be a string, or {\"file\": PATH}");
    const oph_string bytes = path ? read_file(draft, name, path)
                                  : (oph_string){json_text(contents), (int64_t)contents->length};
    set_text_attribute(draft, name, file_write(bytes));
}

static void set_override(const struct draft *draft, const struct override *override) {
    int64_t index = op_find_attribute(draft->example->op, override->name);
    if (index < 0) return; /* another version of the op has it */
    const oph_attribute_info *info = draft->example->op->attributes[index];
    const char *value = override->value;
    if (info->kind == OPH_ATTRIBUTE_PATH && value[0] && value[0] != '/')
        value = keep_text("%s/%s", draft->subject->settings->user_folder, value);
    if (info->kind == OPH_ATTRIBUTE_PATH || info->kind == OPH_ATTRIBUTE_STRING) {
        set_text_attribute(draft, override->name, value);
        return;
    }
    json_value *written = json_parse(value, strlen(value), &(problem){0});
    if (!written) reject(draft, override->name, "it must be JSON, such as 3 or [1, 2]");
    set_attribute(draft, override->name, written);
    json_release(written);
}

static void read_attributes(const struct draft *draft) {
    JSON_FOR_EACH (written, json_member(draft->sample, "attributes"))
        set_attribute(draft, written->name, written);
    JSON_FOR_EACH (written, json_member(draft->sample, "files"))
        set_file(draft, written->name, written);
    const struct settings *settings = draft->subject->settings;
    for (int i = 0; i < settings->override_count; i++)
        if (op_is_called(draft->example->op, settings->overrides[i].op))
            set_override(draft, &settings->overrides[i]);
    invent_attributes(draft->example);
}

/* ---- Operands ---- */

/* Without a sample of its own, a resource comes from the first example that its maker accepts. */
static void read_maker(const struct draft *draft, struct operand *input,
                       const json_value *written) {
    const char *type = input->argument->resource_type;
    const char *named = json_text(json_member(written, "op"));
    const bool has_own =
        written && (!json_is(written, JSON_OBJECT) || json_count(written) > !!named);
    const char *obstacle = NULL;
    const oph_op_info *op = NULL;
    for (int64_t i = 0; !input->maker && (op = subject_op_at(draft->subject, i)); i++) {
        if (!op_gives(op, type) || (named ? !op_is_called(op, named) : op_needs(op, type)))
            continue;
        if (has_own && draft->depth < MOST_DEPTH) {
            input->maker =
                assemble(draft->subject, op, written, keep_text("for \"%s\"", input->name),
                         &plain_recipe, draft->depth + 1);
            obstacle = input->maker->obstacle;
        } else {
            const struct examples *found = find_examples(draft->subject, op);
            input->maker = found->accepted;
            if (input->maker || !obstacle) obstacle = input->maker ? NULL : found->obstacle;
        }
    }
    if (!input->maker && !obstacle && named)
        reject(draft, named, "no op of that name outputs the resource");
    if (!input->maker && !obstacle)
        obstacle =
            keep_text("no op makes a resource<%s>; add one, or name its plugin with -p", type);
    if (obstacle) draft->example->obstacle = obstacle;
}

/* Appends `count` operands for one argument, or an absent one for none. Returns the first. */
static struct operand *add_operands(const struct draft *draft, struct operand *operands, int *total,
                                    const oph_argument_info *argument, size_t count) {
    bool variadic = argument->flags & OPH_ARGUMENT_VARIADIC;
    if (*total + count >= MOST_OPERANDS || (count > 1 && !variadic))
        reject(draft, argument->name, "there are too many of it");
    struct operand *first = &operands[*total];
    for (size_t i = 0; i < count || (i == 0 && !variadic); i++) {
        const char *name = variadic ? keep_text("%s[%zu]", argument->name, i) : argument->name;
        operands[(*total)++] = (struct operand){argument, name, .present = i < count};
    }
    return first;
}

static const oph_argument_info *require_argument(const struct draft *draft,
                                                 const oph_argument_info *const *arguments,
                                                 int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (name && strcmp(arguments[i]->name, name) == 0) return arguments[i];
    reject(draft, name ? name : "outputs", "there is no such argument");
}

static void read_input(const struct draft *draft, const oph_argument_info *argument,
                       const json_value *written) {
    struct example *example = draft->example;
    bool variadic = argument->flags & OPH_ARGUMENT_VARIADIC;
    size_t count = variadic ? MADE_UP_VARIADIC_COUNT : 1;
    if (written && variadic && !json_is(written, JSON_LIST))
        reject(draft, argument->name, "a variadic input is a list of tensors");
    if (written && variadic) count = json_count(written);
    if (!written && argument->flags & OPH_ARGUMENT_OPTIONAL && !example->recipe.optional_inputs)
        count = 0;
    struct operand *input =
        add_operands(draft, example->inputs, &example->input_count, argument, count);
    for (size_t i = 0; i < count; i++, input++) {
        const json_value *item = variadic ? json_item(written, i) : written;
        if (argument->resource_type)
            read_maker(draft, input, item);
        else if (item)
            input->tensor = read_tensor(draft, input->name, item, argument, 0);
    }
}

static void read_inputs(const struct draft *draft) {
    const oph_op_info *op = draft->example->op;
    const json_value *inputs = operands_of(draft, "inputs");
    JSON_FOR_EACH (written, inputs)
        require_argument(draft, op->inputs, op->input_count, written->name);
    for (int64_t i = 0; i < op->input_count; i++)
        read_input(draft, op->inputs[i], json_member(inputs, op->inputs[i]->name));
}

static size_t count_outputs(const struct draft *draft, const oph_argument_info *argument) {
    const struct example *example = draft->example;
    const json_value *names = operands_of(draft, "outputs");
    size_t least = argument->flags & OPH_ARGUMENT_OPTIONAL ? 0 : 1, count = 0;
    const json_value *expected = json_member(example->expected, argument->name);
    if (expected) least = argument->flags & OPH_ARGUMENT_VARIADIC ? json_count(expected) : 1;
    if (expected && !names) return least;
    if (names) {
        for (size_t i = 0; i < json_count(names); i++)
            count += strcmp(json_text(json_item(names, i)), argument->name) == 0;
        return count > least ? count : least;
    }
    if (!example->recipe.optional_outputs) return argument == example->op->outputs[0] ? 1 : least;
    if (!(argument->flags & OPH_ARGUMENT_VARIADIC)) return 1;
    for (int i = 0; i < example->input_count; i++)
        count += (example->inputs[i].argument->flags & OPH_ARGUMENT_VARIADIC) != 0;
    return count ? count : MADE_UP_VARIADIC_COUNT;
}

static void require_expectable(const struct draft *draft, const json_value *expected) {
    const oph_op_info *op = draft->example->op;
    const oph_argument_info *output =
        require_argument(draft, op->outputs, op->output_count, expected->name);
    if (output->resource_type) reject(draft, expected->name, "a handle cannot be expected");
    if (output->flags & OPH_ARGUMENT_VARIADIC && !json_is(expected, JSON_LIST))
        reject(draft, expected->name, "a variadic output is a list of tensors");
}

static void read_outputs(const struct draft *draft) {
    struct example *example = draft->example;
    const oph_op_info *op = example->op;
    const json_value *names = operands_of(draft, "outputs");
    for (size_t i = 0; i < json_count(names); i++)
        require_argument(draft, op->outputs, op->output_count, json_text(json_item(names, i)));
    JSON_FOR_EACH (expected, example->expected) require_expectable(draft, expected);
    for (int64_t i = 0; i < op->output_count; i++)
        add_operands(draft, example->outputs, &example->output_count, op->outputs[i],
                     count_outputs(draft, op->outputs[i]));
}

/* ---- Examples ---- */

/* `sample` may be NULL. */
static struct example *assemble(const struct subject *subject, const oph_op_info *op,
                                const json_value *sample, const char *origin,
                                const struct recipe *recipe, int depth) {
    struct example *example = keep(sizeof *example);
    example->op = op;
    example->origin = origin;
    example->recipe = *recipe;
    example->is_made_up = origin == made_up;
    struct draft draft = {subject, example, sample, depth};
    require_members(&draft, "the sample", sample,
                    (struct member[]){{"op", JSON_STRING},
                                      {"attributes", JSON_OBJECT},
                                      {"files", JSON_OBJECT},
                                      {"inputs", JSON_OBJECT},
                                      {"outputs", JSON_LIST},
                                      {"expected", JSON_OBJECT},
                                      {0}});
    example->expected = operands_of(&draft, "expected");
    read_attributes(&draft);
    read_inputs(&draft);
    read_outputs(&draft);
    invent_inputs(example, subject->settings->most_elements);
    return example;
}

struct example *example_from_sample(const struct subject *subject, const struct examples *examples,
                                    size_t index, const struct recipe *recipe) {
    struct example *example = assemble(subject, examples->op, json_item(examples->samples, index),
                                       keep_text("sample %zu", index + 1), recipe, 0);
    example->is_sample = true;
    return example;
}

struct example *example_from_recipe(const struct subject *subject, const struct examples *examples,
                                    const struct recipe *recipe) {
    return assemble(subject, examples->op, json_first(examples->samples), made_up, recipe, 0);
}

const oph_tensor *example_expected(const struct subject *subject, const struct example *example,
                                   const struct operand *output, oph_dtype dtype) {
    const struct draft draft = {subject, (struct example *)example, NULL, 0};
    const json_value *written = json_member(example->expected, output->argument->name);
    if (written && output->argument->flags & OPH_ARGUMENT_VARIADIC) {
        const struct operand *first = example->outputs;
        while (first->argument != output->argument) first++;
        written = json_item(written, (size_t)(output - first));
    }
    if (json_is(written, JSON_OBJECT) && !json_member(written, "data") &&
        !json_member(written, "file"))
        reject(&draft, output->name, "what is expected needs \"data\" or \"file\"");
    return written ? read_tensor(&draft, output->name, written, NULL, dtype) : NULL;
}
