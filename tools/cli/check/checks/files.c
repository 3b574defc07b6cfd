/* Checks that a missing or damaged file does no harm, to the op that reads it or to one that uses
 * the resource made of it. */
#include <unistd.h>

#include "checks.h"
#include "child.h"
#include "damage.h"
#include "keep.h"
#include "probe.h"
#include "scene.h"

enum { BUDGET_MILLISECONDS = 400, MOST_FILE_BYTES = 1 << 24 };

/* A path attribute of an example, or of the maker of one of its inputs. */
struct file {
    const struct subject *subject;
    const struct example *example;
    int input; /* -1 for the example's own */
    int64_t attribute;
};

static int tried;

static void try_path(struct file file, const char *path, const char *state, const void *mark) {
    const struct example *owner =
        file.input < 0 ? file.example : file.example->inputs[file.input].maker;
    const char *change = keep_text("\"%s\" %s", owner->op->attributes[file.attribute]->name, state);
    struct example *example = example_derive(file.example, change), *changed = example;
    if (file.input >= 0) example->inputs[file.input].maker = changed = example_derive(owner, NULL);
    example_set_text(changed, file.attribute, path);
    probe(file.subject, example, 0);
    tried++;
    (void)unlink(path);
    scene_clear();
    keep_rewind(mark);
}

static void damage_file(struct file file, const char *path, bool changes_numbers) {
    oph_string whole;
    problem why;
    if (!file_read(path, MOST_FILE_BYTES, &whole, &why)) return;
    const double deadline = child_clock() + BUDGET_MILLISECONDS;
    if (!changes_numbers) {
        try_path(file, "no-such-folder/file", "missing", keep_mark());
        try_path(file, ".", "a folder", keep_mark());
    }
    struct damage damage;
    const void *mark = keep_mark();
    for (int i = 0; child_clock() < deadline && damage_bytes(whole, changes_numbers, i, &damage);
         i++)
        try_path(file, file_write(damage.bytes), damage.name, mark);
}

static void damage_each_file(const struct subject *subject, const struct example *example,
                             bool changes_numbers) {
    for (int input = -1; input < example->input_count; input++) {
        const struct example *owner = input < 0 ? example : example->inputs[input].maker;
        for (int64_t i = 0; owner && i < owner->op->attribute_count; i++)
            if (owner->attributes[i] && owner->attributes[i]->kind == OPH_ATTRIBUTE_PATH)
                damage_file((struct file){subject, example, input, i},
                            owner->attributes[i]->strings[0].data, changes_numbers);
    }
}

void check_files(const struct subject *subject) {
    const struct examples *examples = own_examples(subject);
    probe_set_budget(0);
    for (int changes_numbers = 0; changes_numbers < 2; changes_numbers++) {
        expect_large_numbers(changes_numbers);
        const struct example *example = examples->accepted;
        /* Each sample of a loading op is likely to be in another format. */
        do damage_each_file(subject, example, changes_numbers);
        while (!op_takes(subject->op, NULL) && (example = next_main_example(examples, example)) &&
               example->is_sample);
    }
    expect_large_numbers(false);
    if (tried)
        child_pass("damaged: %d", tried);
    else
        child_skip();
}
