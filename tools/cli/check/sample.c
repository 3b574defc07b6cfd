/* Reads an op's samples and the user's --attr values, and puts examples together from them. */
#include <inttypes.h>
#include <string.h>

#include "child.h"
#include "common/json_read.h"
#include "common/whole_file.h"
#include "example.h"

enum { MADE_UP_VARIADIC_COUNT = 2 };

/* An example in the making. */
struct draft {
    const struct subject *subject;
    struct example *example;
    const json_value *sample;
    int depth; /* of makers */
    bool is_made_up;
};

static const char made_up[] = "made up";

static struct example *assemble(const struct subject *subject, const oph_op_info *op,
                                const json_value *sample, const char *origin,
                                const struct recipe *recipe, int depth);

static _Noreturn void reject(const struct draft *draft, const char *name, const char *reason) {
    child_example("");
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
            known = child_text("%s%s\"%s\"", known, *known ? ", " : "", member->name);
        if (!member->name)
            reject(draft, name, child_text("\"%s\" is not one of %s", given->name, known));
        if (member->kind != ANY_KIND && member->kind != (int)given->kind)
            reject(draft, name, child_text("\"%s\" must be %s", given->name, kinds[member->kind]));
    }
}

/* A made-up example takes only the attributes and files of its sample. */
static const json_value *operands_of(const struct draft *draft, const char *member) {
    return draft->is_made_up ? NULL : json_member(draft->sample, member);
}

static json_value *parse_samples(const oph_op_info *op) {
    problem why;
    const char *text = op->samples ? op->samples : "[]";
    json_value *samples = json_parse(text, strlen(text), &why);
    if (!samples) child_fail("bad sample for %s: %s", op->name, why.text);
    const char *repeated = json_repeated_name(samples);
    if (repeated) child_fail("bad sample for %s: \"%s\" is given twice", op->name, repeated);
    if (!json_is(samples, JSON_LIST))
        child_fail("bad sample for %s: it must be in an array", op->name);
    return samples;
}

int64_t sample_count(const oph_op_info *op) {
    json_value *samples = parse_samples(op);
    size_t count = json_count(samples);
    json_release(samples);
    return (int64_t)count;
}

/* ---- Tensors ---- */

static const oph_tensor *parse_literal(const struct draft *draft, const json_value *literal,
                                       oph_dtype dtype, problem *why) {
    oph_type type = {.size = sizeof type, .dtype = dtype, .rank = OPH_RANK_UNKNOWN};
    oph_value **value = child_keep(sizeof *value);
    return tensor_from_json(draft->subject->catalog, literal, &type, value, why)
               ? oph_value_tensor(*value)
               : NULL;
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

/* Returns NULL for {}, which leaves it all to be made up. `argument` is NULL for an attribute. */
static const oph_tensor *read_tensor(const struct draft *draft, const char *name,
                                     const json_value *written, const oph_argument_info *argument) {
    if (!json_is(written, JSON_OBJECT)) return read_literal(draft, name, written, argument, 0);
    if (argument && !json_count(written)) return NULL;
    require_members(
        draft, name, written,
        (struct member[]){{"dtype", JSON_STRING}, {"shape", ANY_KIND}, {"data", ANY_KIND}, {0}});
    const char *dtype_name = json_text(json_member(written, "dtype"));
    const json_value *shape = json_member(written, "shape"), *data = json_member(written, "data");
    oph_dtype dtype = dtype_name ? oph_dtype_from_name(dtype_name) : OPH_DTYPE_UNKNOWN;
    if (dtype_name && (!dtype || dtype == OPH_HANDLE)) reject(draft, name, "unknown dtype");
    if (!shape && !data) reject(draft, name, "it needs \"shape\" or \"data\"");
    const oph_tensor *elements = data ? read_literal(draft, name, data, argument, dtype) : NULL;
    if (!shape) return elements;

    const oph_tensor *dims = read_literal(draft, name, shape, NULL, OPH_INT64);
    bool valid = dims->rank == 1 && dims->shape[0] <= OPH_MAX_RANK;
    for (int64_t i = 0; valid && i < dims->shape[0]; i++) valid = oph_i64(dims)[i] >= 0;
    if (!valid) reject(draft, name, "\"shape\" must be a list of sizes");
    if (elements) dtype = elements->dtype;
    if (!dtype) dtype = argument ? invent_dtype(draft->example, argument, 0) : OPH_FLOAT32;
    oph_tensor *tensor =
        tensor_random(draft->subject, dtype, (int32_t)dims->shape[0], oph_i64(dims), false);
    if (!tensor) reject(draft, name, "it is too large");
    if (elements && oph_count(elements) != oph_count(tensor))
        reject(draft, name, "\"data\" does not fill \"shape\"");
    if (elements) tensor->data = elements->data;
    return tensor;
}

/* ---- Attributes ---- */

static void set_attribute(const struct draft *draft, const char *name, const json_value *written) {
    const oph_op_info *op = draft->example->op;
    int64_t index = op_find_attribute(op, name);
    if (index < 0) reject(draft, name, "there is no such attribute");
    int64_t kind = op->attributes[index]->kind;
    oph_attribute *value = child_keep(sizeof *value);
    *value = (oph_attribute){sizeof *value, op->attributes[index]->name, kind, .count = 1};
    draft->example->attributes[index] = value;
    if (kind == OPH_ATTRIBUTE_TENSOR) {
        value->tensor = read_tensor(draft, name, written, NULL);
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

/* The current folder is a temporary one. */
static void set_file(const struct draft *draft, const char *name, const json_value *contents) {
    static int file_count;
    if (!json_is(contents, JSON_STRING)) reject(draft, name, "a file must be a string");
    const char *path = child_text("sample-file-%d", ++file_count);
    set_text_attribute(draft, name, path);
    whole_file file;
    problem why;
    if (!whole_file_open(&file, path, &why)) child_give_up("%s", why.text);
    (void)fwrite(json_text(contents), 1, contents->length, file.stream);
    if (!whole_file_commit(&file, &why)) child_give_up("%s", why.text);
}

static void set_override(const struct draft *draft, const struct override *override) {
    int64_t index = op_find_attribute(draft->example->op, override->name);
    if (index < 0) return; /* another version of the op has it */
    const oph_attribute_info *info = draft->example->op->attributes[index];
    const char *value = override->value;
    if (info->kind == OPH_ATTRIBUTE_PATH && value[0] && value[0] != '/')
        value = child_text("%s/%s", draft->subject->settings->user_folder, value);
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
    invent_attributes(draft->subject, draft->example);
}

/* ---- Operands ---- */

static bool names_resource(const oph_argument_info *const *arguments, int64_t count,
                           const char *type) {
    for (int64_t i = 0; i < count; i++)
        if (arguments[i]->resource_type && strcmp(arguments[i]->resource_type, type) == 0)
            return true;
    return false;
}

/* The first op that outputs `type` without taking it, or the one that is `named`. */
static const oph_op_info *find_maker(const struct subject *subject, const char *type,
                                     const char *named) {
    for (int i = subject->settings->plugin_count - 1; i >= 0; i--) {
        for (int64_t j = 0; j < subject->libraries[i]->op_count; j++) {
            const oph_op_info *op = subject->libraries[i]->ops[j];
            if (names_resource(op->outputs, op->output_count, type) &&
                (named ? op_is_called(op, named)
                       : !names_resource(op->inputs, op->input_count, type)))
                return op;
        }
    }
    return NULL;
}

static const struct example *read_maker(const struct draft *draft, const struct operand *input,
                                        const json_value *written) {
    const char *type = input->argument->resource_type;
    const char *named = json_text(json_member(written, "op"));
    const oph_op_info *op = find_maker(draft->subject, type, named);
    if (!op && named) reject(draft, named, "no op of that name outputs the resource");
    if (!op || draft->depth == MOST_DEPTH)
        child_give_up("no op makes a resource<%s>; add one, or name its plugin with -p", type);
    json_value *samples = parse_samples(op);
    bool has_own = written && (!json_is(written, JSON_OBJECT) || json_count(written) > !!named);
    const struct example *maker =
        assemble(draft->subject, op, has_own ? written : json_item(samples, 0),
                 child_text("for \"%s\"", input->name), &plain_recipe, draft->depth + 1);
    json_release(samples);
    if (!maker) child_give_up("%s needs a sample, to make a resource<%s>", op->name, type);
    return maker;
}

/* Appends `count` operands for one argument, or an absent one for none. Returns the first. */
static struct operand *add_operands(const struct draft *draft, struct operand *operands, int *total,
                                    const oph_argument_info *argument, size_t count) {
    bool variadic = argument->flags & OPH_ARGUMENT_VARIADIC;
    if (*total + count >= MOST_OPERANDS || (count > 1 && !variadic))
        reject(draft, argument->name, "there are too many of it");
    struct operand *first = &operands[*total];
    for (size_t i = 0; i < count || (i == 0 && !variadic); i++) {
        const char *name = variadic ? child_text("%s[%zu]", argument->name, i) : argument->name;
        operands[(*total)++] = (struct operand){argument, name, .present = i < count};
    }
    return first;
}

static void require_argument(const struct draft *draft, const oph_argument_info *const *arguments,
                             int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (name && strcmp(arguments[i]->name, name) == 0) return;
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
            input->maker = read_maker(draft, input, item);
        else if (item)
            input->tensor = read_tensor(draft, input->name, item, argument);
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

static void read_outputs(const struct draft *draft) {
    struct example *example = draft->example;
    const oph_op_info *op = example->op;
    const json_value *names = operands_of(draft, "outputs");
    for (size_t i = 0; i < json_count(names); i++)
        require_argument(draft, op->outputs, op->output_count, json_text(json_item(names, i)));
    for (int64_t i = 0; i < op->output_count; i++)
        add_operands(draft, example->outputs, &example->output_count, op->outputs[i],
                     count_outputs(draft, op->outputs[i]));
}

/* ---- Examples ---- */

/* `sample` may be NULL. Returns NULL if an input would be too large. */
static struct example *assemble(const struct subject *subject, const oph_op_info *op,
                                const json_value *sample, const char *origin,
                                const struct recipe *recipe, int depth) {
    struct example *example = child_keep(sizeof *example);
    example->op = op;
    example->origin = origin;
    example->recipe = *recipe;
    struct draft draft = {subject, example, sample, depth, origin == made_up};
    require_members(&draft, "the sample", sample,
                    (struct member[]){{"op", JSON_STRING},
                                      {"attributes", JSON_OBJECT},
                                      {"files", JSON_OBJECT},
                                      {"inputs", JSON_OBJECT},
                                      {"outputs", JSON_LIST},
                                      {0}});
    read_attributes(&draft);
    read_inputs(&draft);
    read_outputs(&draft);
    return invent_inputs(subject, example) ? example : NULL;
}

struct example *example_from_sample(const struct subject *subject, int64_t index,
                                    const struct recipe *recipe) {
    json_value *samples = parse_samples(subject->op);
    struct example *example = assemble(subject, subject->op, json_item(samples, (size_t)index),
                                       child_text("sample %" PRId64, index + 1), recipe, 0);
    json_release(samples);
    if (!example) child_give_up("the inputs that a sample leaves out are too large to make up");
    example->is_sample = true;
    return example;
}

struct example *example_from_recipe(const struct subject *subject, const struct recipe *recipe) {
    json_value *samples = parse_samples(subject->op);
    struct example *example =
        assemble(subject, subject->op, json_item(samples, 0), made_up, recipe, 0);
    json_release(samples);
    return example;
}
