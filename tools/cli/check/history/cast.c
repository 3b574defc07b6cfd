/* Lists the examples of a family's ops, and finds which of their sizes can change. */

#include "child.h"
#include "history.h"
#include "keep.h"
#include "scene.h"

enum { MOST_PER_OP = 6, MOST_VARIANTS_PER_OP = 6 };

static void add_role(struct cast *cast, int op, const struct example *example, bool is_variant) {
    if (cast->role_count == MOST_ROLES) return;
    struct role *role = &cast->roles[cast->role_count++];
    *role = (struct role){example, op, .is_variant = is_variant};
    role->axis_count = example_axes(example, role->axes);
    for (int i = 0; i < role->axis_count; i++) {
        struct example *resized = example_derive(example, "resized");
        const int64_t size = example_size(example, role->axes[i]) + 1;
        if (!example_resize(resized, role->axes[i], size, MOST_ELEMENTS)) continue;
        oph_error *error = trial_once(cast->subject, resized, (struct trial_options){0}, NULL);
        role->is_free[i] = !is_refusal(resized, error);
    }
}

/* An op that refuses a new resource may well take one that has a history. */
static void add_roles(struct cast *cast, int op) {
    const struct examples *examples = find_examples(cast->subject, cast->family.ops[op]);
    const struct example *example = examples->accepted;
    if (!example && examples->refused && op_takes(examples->op, NULL))
        add_role(cast, op, examples->refused, false);
    for (int i = 0; example && i < MOST_PER_OP; i++, example = example->next)
        if (example != examples->filled) add_role(cast, op, example, false);
    example = find_variants(cast->subject, examples->op);
    for (int i = 0; example && i < MOST_VARIANTS_PER_OP; i++, example = example->next)
        add_role(cast, op, example, true);
    cast->has_state |= examples->op->flags & OPH_OP_HAS_STATE;
}

static bool has_maker(const struct cast *cast) {
    for (int i = 0; i < cast->role_count; i++)
        if (!op_takes(cast->roles[i].example->op, NULL)) return true;
    return false;
}

const struct cast *cast_find(const struct subject *subject) {
    static struct cast *cast;
    if (!cast) {
        cast = keep(sizeof *cast);
        *cast = (struct cast){subject, .family = subject_find_family(subject, subject->op)};
        cast->has_resources = op_resource_type(subject->op) != NULL;
        random_restart(subject->settings->seed);
        for (int op = 0; op < cast->family.count; op++) add_roles(cast, op);
        scene_clear();
    }
    if (cast->has_resources) child_name_subject(op_resource_type(cast->family.ops[0]));
    return has_maker(cast) ? cast : NULL;
}
