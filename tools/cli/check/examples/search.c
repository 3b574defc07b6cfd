/* Finds inputs and attributes that an op accepts. What it says when it refuses gives hints. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "keep.h"
#include "scene.h"
#include "trial.h"

enum { MAIN_SAMPLES = 4, MOST_HINTS = 10, LARGEST_HINT = 4096, MOST_VARIANTS = 12 };

struct search {
    const struct subject *subject;
    struct examples *found;
    struct example **end; /* of the list that accepted examples join */
    const char *refusal;  /* the last */
    const struct example *primer;
    int64_t hints[MOST_HINTS]; /* sizes that the op may want */
    int hint_count;
};

static void add_hint(struct search *search, int64_t size) {
    for (int i = 0; i < search->hint_count; i++)
        if (search->hints[i] == size) return;
    if (size > 0 && size <= LARGEST_HINT && search->hint_count < MOST_HINTS)
        search->hints[search->hint_count++] = size;
}

/* The op's own words come after the host's, which name the node. */
static const char *own_words(const char *message) {
    const char *after_node = strstr(message, "): ");
    return after_node ? after_node + 3 : message;
}

static bool try_example(struct search *search, struct example *example) {
    oph_error *error = trial_once(search->subject, example, (struct trial_options){0}, NULL);
    if (error) search->refusal = keep_text("%s", oph_error_message(error));
    if (error && is_refusal(example, error)) return false;
    *search->end = example;
    search->end = &example->next;
    return true;
}

/* ---- Samples ---- */

static void try_sample(struct search *search, size_t index) {
    struct recipe recipe = plain_recipe;
    struct example *example = example_from_sample(search->subject, search->found, index, &recipe);
    if (example->obstacle) {
        search->found->obstacle = example->obstacle;
        return;
    }
    example->is_sample = false; /* it has a second chance, without the optional outputs */
    const bool is_accepted = try_example(search, example);
    example->is_sample = true;
    recipe.optional_outputs = false;
    if (!is_accepted)
        try_example(search, example_from_sample(search->subject, search->found, index, &recipe));
}

/* ---- Made-up inputs ---- */

/* The primer's inputs of the same names are likely to be the keys that it stored. */
static void add_primer(struct example *example, const struct example *primer, bool takes_inputs) {
    for (struct operand *input = example->inputs; input < example->inputs + example->input_count;
         input++) {
        if (input->maker && op_takes(primer->op, input->argument->resource_type))
            input->primer = primer;
        for (int i = 0; takes_inputs && input->tensor && i < primer->input_count; i++) {
            const oph_tensor *theirs = primer->inputs[i].tensor;
            if (theirs && strcmp(primer->inputs[i].name, input->name) == 0 &&
                theirs->dtype == input->tensor->dtype && theirs->rank == input->tensor->rank)
                input->tensor = theirs;
        }
    }
}

static bool has_primer(const struct example *example) {
    for (int i = 0; i < example->input_count; i++)
        if (example->inputs[i].primer) return true;
    return false;
}

static const char *explain_refusal(const struct example *example, const char *refusal) {
    const char *op = example->op->name, *file = example->invented_file;
    if (file)
        return keep_text("%s needs a file; add a sample with \"files\", or give --attr %s.%s=PATH",
                         op, op, file);
    return keep_text("it refused all that was made up (%s); add a sample, or give --attr "
                     "%s.NAME=VALUE",
                     refusal, op);
}

static bool try_recipe(struct search *search, const struct recipe *recipe) {
    struct examples *found = search->found;
    struct example *example = example_from_recipe(search->subject, found, recipe);
    if (example->obstacle && !found->obstacle) found->obstacle = example->obstacle;
    if (example->obstacle) return false;
    if (search->primer) add_primer(example, search->primer, true);
    if (try_example(search, example)) return true;
    if (!found->refused) {
        found->refused = example;
        found->obstacle = explain_refusal(example, search->refusal);
    }
    for (const char *text = own_words(search->refusal); *text; text++)
        if (isdigit((unsigned char)text[0]) && !isalnum((unsigned char)text[-1]))
            add_hint(search, strtoll(text, NULL, 10));
    return false;
}

/* Looks for a type, a rank, an attribute and a set of outputs that the op accepts. */
static bool find_plain_recipe(struct search *search, struct recipe *recipe) {
    static const int ranks[] = {2, 1, 4, 3, 0};
    const int variants = variant_count(search->found->op);
    for (recipe->variant = 0; recipe->variant < variants && recipe->variant < 2;
         recipe->variant++) {
        for (int plain = 0; plain < 2; plain++) {
            recipe->number = plain ? 1 : 2;
            recipe->optional_outputs = !plain;
            for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++) {
                recipe->rank = ranks[i];
                if (try_recipe(search, recipe)) return true;
            }
        }
    }
    return false;
}

static void add_attribute_hints(struct search *search, const struct example *example) {
    for (int64_t i = 0; i < example->op->attribute_count; i++) {
        const oph_attribute *attribute = example_attribute(example, i);
        if (attribute && attribute->kind == OPH_ATTRIBUTE_INT) add_hint(search, attribute->ints[0]);
    }
    for (int i = 0; i < example->input_count; i++)
        if (example->inputs[i].maker) add_attribute_hints(search, example->inputs[i].maker);
}

/* Gives a hinted size to each dimension in turn, and to all. */
static bool find_hinted_sizes(struct search *search, struct recipe *recipe) {
    for (int i = 0; i < search->hint_count; i++) {
        for (int place = 0; place <= RECIPE_SIZES; place++) {
            for (int j = 0; j < RECIPE_SIZES; j++)
                recipe->sizes[j] =
                    place == j || place == RECIPE_SIZES ? search->hints[i] : plain_recipe.sizes[j];
            recipe->number = place == RECIPE_SIZES ? search->hints[i] : plain_recipe.number;
            if (try_recipe(search, recipe)) return true;
        }
    }
    return false;
}

static bool find_unusual_recipe(struct search *search, struct recipe *recipe) {
    for (enum values values = 0; values < VALUES_COUNT; values++) {
        *recipe = plain_recipe;
        recipe->values = values;
        if (find_plain_recipe(search, recipe)) return true;
        *recipe = plain_recipe;
        recipe->values = values;
        if (find_hinted_sizes(search, recipe)) return true;
    }
    return false;
}

/* An op such as Pop refuses a new resource, but takes one that another op has filled. */
static bool find_primer(struct search *search, struct recipe *recipe) {
    const oph_op_info *op = search->found->op, *other = NULL;
    const char *type = op_resource_type(op);
    for (int64_t i = 0; op_takes(op, NULL) && (other = subject_op_at(search->subject, i)); i++) {
        if (other == op || op_is_pure(other) || !op_takes(other, type)) continue;
        search->primer = find_examples(search->subject, other)->accepted;
        if (search->primer && find_unusual_recipe(search, recipe)) return true;
    }
    return false;
}

/* An op that has samples has said what it wants, so it is spared the long search. */
static bool find_recipe(struct search *search, struct recipe *recipe) {
    if (find_plain_recipe(search, recipe)) return true;
    const struct example *refused = search->found->refused;
    if (search->found->accepted) return false;
    for (int form = 1; refused && refused->invented_file && form < FILE_FORMS; form++) {
        *recipe = plain_recipe;
        recipe->file_form = form;
        if (find_plain_recipe(search, recipe)) return true;
    }
    if (refused) add_attribute_hints(search, refused);
    for (int64_t size = 1; size <= 8; size *= 2) add_hint(search, size);
    return find_unusual_recipe(search, recipe) || find_primer(search, recipe);
}

static bool has_optional(const oph_argument_info *const *arguments, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (arguments[i]->flags & OPH_ARGUMENT_OPTIONAL) return true;
    return false;
}

/* An op with several optional arguments may take one to be there whenever another is. */
static void try_leaving_out_each(struct search *search, const struct example *example) {
    int optional_count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < example->input_count + example->output_count; i++) {
            const bool is_input = i < example->input_count;
            const int index = is_input ? i : i - example->input_count;
            const struct operand *operand =
                is_input ? &example->inputs[i] : &example->outputs[index];
            if (!operand->present || operand->argument->flags & OPH_ARGUMENT_VARIADIC ||
                !(operand->argument->flags & OPH_ARGUMENT_OPTIONAL))
                continue;
            if (pass == 0) optional_count++;
            if (pass == 0 || optional_count < 2) continue;
            struct example *without =
                example_derive(example, keep_text("no \"%s\"", operand->name));
            *(is_input ? &without->inputs[index] : &without->outputs[index]) =
                (struct operand){operand->argument, operand->name, .present = false};
            try_example(search, without);
        }
    }
}

/* Each type, and then the other choices of optional arguments. */
static void try_recipes(struct search *search) {
    const oph_op_info *op = search->found->op;
    struct recipe recipe = plain_recipe;
    if (!find_recipe(search, &recipe)) return;
    const struct example *fullest = first_made_up(search->found);
    struct recipe other = recipe;
    while (++other.variant < variant_count(op)) try_recipe(search, &other);
    other = recipe;
    other.optional_inputs = true;
    struct example **next = search->end;
    if (has_optional(op->inputs, op->input_count) && try_recipe(search, &other)) fullest = *next;
    other = recipe;
    other.optional_outputs = false;
    if (recipe.optional_outputs && has_optional(op->outputs, op->output_count))
        try_recipe(search, &other);
    try_leaving_out_each(search, fullest);
}

static int64_t bytes_with_feed(const struct subject *subject, const struct example *example) {
    struct feed feed;
    oph_error *error = feed_open(&feed, subject, example);
    const int64_t bytes = heap_live_bytes(BLOCK_MALLOC) + heap_live_bytes(BLOCK_ALLOCATE);
    feed_close(&feed);
    require_no_fault(error);
    oph_error_release(error);
    return error ? 0 : bytes;
}

/* An empty resource leaves most of an op's code unused. So one example gets the primer that makes
 * its resource hold the most memory, or else the first. */
static void try_filled(struct search *search) {
    const struct example *base = search->found->accepted;
    const oph_op_info *other = NULL;
    struct example *best = NULL;
    int64_t most = 0;
    for (int64_t i = 0; (other = subject_op_at(search->subject, i)); i++) {
        if (op_is_pure(other) || !op_takes(other, op_resource_type(base->op))) continue;
        const struct example *primer = find_examples(search->subject, other)->accepted;
        if (!primer || has_primer(primer)) continue;
        struct example *filled = example_derive(base, keep_text("after %s", other->name));
        add_primer(filled, primer, base->is_made_up);
        scene_show(filled);
        const int64_t bytes = 1 + bytes_with_feed(search->subject, filled);
        if (bytes > most) best = filled, most = bytes;
    }
    if (best && try_example(search, best)) search->found->filled = best;
}

static struct examples *search_once(const struct subject *subject, const oph_op_info *op) {
    static struct examples *all;
    struct examples *found = all;
    while (found && found->op != op) found = found->next;
    if (found) return found; /* perhaps with none yet, if makers need each other */
    found = keep(sizeof *found);
    *found = (struct examples){op, samples_parse(op), .next = all};
    all = found;
    const uint64_t outer = random_restart(seed_with_name(subject->settings->seed, op->name));
    struct search search = {subject, found, .end = &found->accepted};
    for (size_t i = 0; i < json_count(found->samples); i++) try_sample(&search, i);
    try_recipes(&search);
    if (found->accepted && op_needs(op, NULL) && !has_primer(found->accepted)) try_filled(&search);
    random_restart(outer);
    return found;
}

const struct examples *find_examples(const struct subject *subject, const oph_op_info *op) {
    return search_once(subject, op);
}

const struct example *first_made_up(const struct examples *examples) {
    const struct example *example = examples->accepted;
    while (example && example->is_sample) example = example->next;
    return example == examples->filled ? NULL : example;
}

const struct example *next_main_example(const struct examples *examples,
                                        const struct example *previous) {
    if (!previous) return examples->accepted;
    if (!previous->is_sample) return previous == examples->filled ? NULL : examples->filled;
    int position = 1;
    for (const struct example *example = examples->accepted; example != previous; position++)
        example = example->next;
    if (position < MAIN_SAMPLES) return previous->next;
    return first_made_up(examples) ? first_made_up(examples) : examples->filled;
}

/* ---- Other attributes ---- */

static bool try_number(struct search *search, int64_t index, double number) {
    const struct example *base = search->found->accepted;
    struct example *variant =
        example_derive(base, keep_text("%s = %g", base->op->attributes[index]->name, number));
    example_set_number(variant, index, number);
    return try_example(search, variant);
}

static bool try_text(struct search *search, int64_t index, const char *text) {
    const struct example *base = search->found->accepted;
    struct example *variant =
        example_derive(base, keep_text("%s = \"%s\"", base->op->attributes[index]->name, text));
    example_set_text(variant, index, text);
    return try_example(search, variant);
}

/* An op that refuses an unknown choice tends to list the others, as its doc may. */
static int try_choices(struct search *search, int64_t index, const char *current) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    if (try_text(search, index, "other")) return 1;
    const char *words = keep_text("%s %s", own_words(search->refusal), search->found->op->doc);
    const char *tried = keep_text(" %s ", current);
    int count = 0;
    for (size_t length = 0; *(words += strcspn(words, letters)) && count < 4; words += length) {
        length = strspn(words, letters);
        if (strstr(tried, keep_text(" %.*s ", (int)length, words))) continue;
        tried = keep_text("%s%.*s ", tried, (int)length, words);
        count += try_text(search, index, keep_text("%.*s", (int)length, words));
    }
    return count;
}

/* Small numbers bring limits, such as a cache's capacity, within reach. */
static int try_attribute(struct search *search, int64_t index) {
    const struct example *base = search->found->accepted;
    const oph_attribute *value = example_attribute(base, index);
    const int64_t kind = base->op->attributes[index]->kind;
    if (kind == OPH_ATTRIBUTE_FLOAT)
        return try_number(search, index, value && value->floats[0] == 0.25F ? 0.75 : 0.25);
    if (kind == OPH_ATTRIBUTE_STRING)
        return try_choices(search, index, value ? value->strings[0].data : "");
    static const int64_t numbers[] = {3, 1, 0, 2};
    int count = 0;
    for (size_t i = 0; kind == OPH_ATTRIBUTE_INT && count < 2 && i < 4; i++)
        if (!value || value->ints[0] != numbers[i])
            count += try_number(search, index, (double)numbers[i]);
    return count;
}

const struct example *find_variants(const struct subject *subject, const oph_op_info *op) {
    struct examples *found = search_once(subject, op);
    if (found->has_variants || !found->accepted) return found->variants;
    found->has_variants = true;
    struct search search = {subject, found, .end = &found->variants};
    for (int64_t i = 0, count = 0; i < op->attribute_count && count < MOST_VARIANTS; i++)
        if (!attribute_is_for_sharing(op->attributes[i])) count += try_attribute(&search, i);
    return found->variants;
}
