/* The random choices of a history: which op, on which resources, and with what inputs. */
#include <math.h>
#include <string.h>

#include "common/elements.h"
#include "history.h"
#include "keep.h"

enum { MOST_STEP_ELEMENTS = 4096, INSTANCES_PER_TYPE = 3, LARGE_FROM_HISTORY = 36 };

#define PICK(...)                                                                                  \
    ((const int[]){__VA_ARGS__})[random_below(sizeof((const int[]){__VA_ARGS__}) / sizeof(int))]

enum { SHORT_LENGTH = 40, LONG_EVERY = 8, LONG_BURST = 30 };

int choose_length(const struct cast *cast, int number) {
    if (number % LONG_EVERY != LONG_EVERY / 2) return SHORT_LENGTH;
    return cast->has_resources && number / LONG_EVERY % 2 ? MOST_STEPS : MOST_STEPS / 2;
}

struct profile choose_profile(const struct cast *cast, int number, bool is_mild) {
    const uint64_t seed = seed_with_name(cast->subject->settings->seed, cast->family.ops[0]->name);
    struct profile profile = {.seed = seed_with(seed, 2 * (uint64_t)number + is_mild)};
    random_restart(profile.seed);
    /* Half of the long ones fill one resource and drain it, in turns. */
    const bool has_tides = !is_mild && choose_length(cast, number) == MOST_STEPS / 2;
    const bool is_even = is_mild || has_tides || number <= 2;
    for (int i = 0; i < cast->family.count; i++) {
        const oph_op_info *op = cast->family.ops[i];
        const bool only_makes = op_gives(op, NULL) && !op_takes(op, NULL);
        profile.weights[i] = only_makes ? PICK(1, 1, 2, 4)
                             : is_even  ? PICK(6, 10)
                                        : PICK(0, 2, 6, 6, 10, 30);
    }
    profile.largest_size = is_mild ? PICK(3, 3, 9) : PICK(3, 3, 9, 9, 40, 150);
    profile.focus = has_tides ? 95 : PICK(0, 50, 90);
    profile.variants = PICK(0, 0, 30, 90);
    profile.burst = 1;
    if (is_mild) return profile;
    profile.edges = PICK(0, 0, 5, 20);
    profile.failures = number % 3 == 2 ? PICK(10, 30, 60) : 0;
    profile.burst = has_tides ? LONG_BURST : PICK(1, 1, 4, 12);
    profile.has_threads = true;
    profile.has_large_numbers = number >= LARGE_FROM_HISTORY;
    return profile;
}

/* ---- Resources ---- */

static bool holds(const struct history *history, int slot, const char *type) {
    return history->pool[slot].handle && strcmp(history->pool[slot].type, type) == 0;
}

/* A slot with a resource of that type, or -1. */
static int choose_slot(const struct history *history, const char *type) {
    int slots[POOL_SIZE], count = 0;
    for (int slot = 0; slot < POOL_SIZE; slot++)
        if (holds(history, slot, type)) slots[count++] = slot;
    const bool is_focused = random_chance(history->profile.focus);
    const int64_t choice = random_below(INT32_MAX);
    return !count ? -1 : slots[is_focused ? 0 : choice % count];
}

static bool bind_handles(const struct history *history, struct step *step) {
    for (int i = 0; i < step->example->input_count; i++) {
        struct operand *input = &step->example->inputs[i];
        if (!input->maker) continue;
        if (step->slots[i] < 0 || !holds(history, step->slots[i], input->argument->resource_type))
            return false;
        input->maker = history->pool[step->slots[i]].maker;
        input->handle = history->pool[step->slots[i]].handle;
        input->primer = NULL;
    }
    return true;
}

/* ---- Elements ---- */

void remember_step(struct history *history, const struct step *step) {
    const struct example *example = step->example;
    for (int i = 0; i < example->input_count + step->outcome.count; i++) {
        const int output = i - example->input_count;
        const oph_value *value = output < 0 ? NULL : step->outcome.values[output];
        const oph_tensor *tensor = value        ? oph_value_tensor(value)
                                   : output < 0 ? example->inputs[i].tensor
                                                : NULL;
        if (!tensor || !oph_count(tensor) || dtype_is_float(tensor->dtype) ||
            tensor->dtype == OPH_BOOL || (!step->outcome.count && example->output_count))
            continue;
        const struct operand *operand =
            output < 0 ? &example->inputs[i] : step->outcome.outputs[output];
        history->remembered[history->remembered_count++ % MOST_REMEMBERED] =
            (struct remembered){operand->argument->name, value ? tensor_copy(tensor) : tensor};
    }
}

/* A tensor with elements like the input's, and most often of the same name; or NULL. */
static const oph_tensor *recall(const struct history *history, const struct operand *input) {
    const int count =
        history->remembered_count < MOST_REMEMBERED ? history->remembered_count : MOST_REMEMBERED;
    const int64_t first = random_below(MOST_REMEMBERED);
    const bool wants_name = random_chance(80);
    const oph_tensor *found = NULL;
    for (int i = 0; i < count; i++) {
        const struct remembered *other = &history->remembered[(first + i) % count];
        if ((other->tensor->dtype == OPH_STRING) != (input->tensor->dtype == OPH_STRING)) continue;
        found = other->tensor;
        if (!wants_name || strcmp(other->name, input->argument->name) == 0) break;
    }
    return found;
}

/* Keys are numbered. In one history, all inputs of one name draw them in one way. */
enum keys { KEYS_AS_GIVEN, KEYS_FEW, KEYS_SOME, KEYS_MANY, KEYS_COLLIDING, KEYS_SIGNED };

static int64_t choose_key(enum keys keys) {
    switch (keys) {
    case KEYS_FEW: return random_below(3);
    case KEYS_MANY: return random_below(250);
    case KEYS_COLLIDING: return 16 * random_below(16);
    case KEYS_SIGNED: return random_below(11) - 3;
    default: return random_below(12);
    }
}

static oph_string spell_key(int64_t key, enum keys keys) {
    static const int64_t lengths[] = {1, 3, 5, 8, 2, 15, 16, 4, 24, 7, 40, 6, 64, 130, 9, 300, 12};
    const uint64_t number = (uint64_t)key;
    /* Colliding ones are each other's beginnings. */
    return string_of_length(key < 0 ? 0 : lengths[number % 17],
                            keys == KEYS_COLLIDING ? 0 : number);
}

static void choose_keys(const struct history *history, struct example *example, int index) {
    static const enum keys ways[] = {KEYS_AS_GIVEN,  KEYS_AS_GIVEN, KEYS_FEW,  KEYS_FEW,
                                     KEYS_SOME,      KEYS_SOME,     KEYS_MANY, KEYS_MANY,
                                     KEYS_COLLIDING, KEYS_SIGNED};
    const struct operand *input = &example->inputs[index];
    const enum keys keys = ways[seed_with_name(history->profile.seed, input->argument->name) % 10];
    if (random_chance(keys == KEYS_AS_GIVEN ? 75 : 10)) return;
    const oph_tensor *earlier = recall(history, input), *tensor = example_edit(example, index);
    const int reuse = keys == KEYS_AS_GIVEN ? 100 : PICK(0, 30, 100);
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        const int64_t key = choose_key(keys);
        const int64_t other =
            earlier && random_chance(reuse) ? random_below(oph_count(earlier)) : -1;
        if (tensor->dtype == OPH_STRING) {
            oph_strings(tensor)[i] = other < 0 ? spell_key(key, keys) : oph_strings(earlier)[other];
            continue;
        }
        int64_t number = other < 0 ? key : (int64_t)element_integer(earlier, other);
        if (number < -256 || number > 1 << 12) number = key; /* a hash, say, is no count */
        if (number < 0 && !dtype_is_signed(tensor->dtype)) number = -number;
        tensor_set_number(tensor, i, (long double)number);
    }
}

/* Makes one element an edge value, among valid ones. */
static void choose_edge(const struct history *history, struct step *step, int index) {
    static const double floats[] = {NAN, 0, -1}, large_floats[] = {INFINITY, -INFINITY, 1e30};
    static const int64_t large_integers[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 65536};
    const oph_tensor *tensor = example_edit(step->example, index);
    const int64_t element = random_below(oph_count(tensor));
    const bool is_large = history->profile.has_large_numbers && random_chance(50);
    step->has_large_numbers |= is_large;
    if (tensor->dtype == OPH_STRING)
        oph_strings(tensor)[element] = string_of_length(PICK(0, 0, 256, 1100), 1);
    else if (dtype_is_float(tensor->dtype))
        tensor_set_number(tensor, element, (is_large ? large_floats : floats)[random_below(3)]);
    else if (is_large)
        tensor_set_number(tensor, element, (long double)large_integers[random_below(5)]);
    else
        tensor_set_number(tensor, element,
                          dtype_is_signed(tensor->dtype) ? PICK(-1, 0, 127) : PICK(0, 255));
}

static void choose_inputs(const struct history *history, struct step *step) {
    const struct role *role = &history->cast->roles[step->role];
    const int64_t most = history->cast->subject->settings->most_elements;
    struct example *example = step->example;
    for (int i = 0; i < role->axis_count; i++) {
        const int64_t size = random_chance(5) ? 0 : 1 + random_below(history->profile.largest_size);
        if (random_chance(role->is_free[i] ? 75 : 3))
            example_resize(example, role->axes[i], size,
                           most < MOST_STEP_ELEMENTS ? most : MOST_STEP_ELEMENTS);
    }
    example_vary(example);
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *tensor = example->inputs[i].tensor;
        if (!tensor || !oph_count(tensor) || oph_count(tensor) > MOST_STEP_ELEMENTS) continue;
        if (!dtype_is_float(tensor->dtype)) choose_keys(history, example, i);
        if (random_chance(history->profile.edges)) choose_edge(history, step, i);
    }
}

/* ---- Steps ---- */

static int choose_role(const struct history *history, int op) {
    const struct cast *cast = history->cast;
    const bool wants_variant = random_chance(history->profile.variants);
    /* A history keeps to one variant for the most part, as other ops must agree with it. */
    const uint64_t choice = wants_variant && random_chance(70) ? history->profile.seed >> 8
                            : random_chance(50)                ? 0
                                                               : (uint64_t)random_below(INT32_MAX);
    for (int is_variant = wants_variant; is_variant >= 0; is_variant--) {
        int roles[MOST_ROLES], count = 0;
        for (int i = 0; i < cast->role_count; i++)
            if (cast->roles[i].op == op && cast->roles[i].is_variant == is_variant)
                roles[count++] = i;
        if (count) return roles[choice % (uint64_t)count];
    }
    return -1;
}

static int choose_op(const struct history *history, int index) {
    int total = 0, op = 0;
    for (int i = 0; i < history->cast->family.count; i++) total += history->profile.weights[i];
    const uint64_t draw =
        seed_with(~history->profile.seed, (uint64_t)(index / history->profile.burst));
    for (int64_t left = total ? (int64_t)(draw % (uint64_t)total) : -1; left >= 0; op++)
        if ((left -= history->profile.weights[op]) < 0) break;
    return op;
}

static int count_instances(const struct history *history, const oph_op_info *maker) {
    int count = 0;
    for (int slot = 0; slot < POOL_SIZE; slot++)
        count += history->pool[slot].handle && op_gives(maker, history->pool[slot].type);
    return count;
}

/* A new resource takes the place of another once there are a few, but seldom of the first. */
static int choose_target(const struct history *history, const oph_op_info *maker) {
    const int first = (int)random_below(POOL_SIZE);
    if (count_instances(history, maker) < INSTANCES_PER_TYPE) return -1;
    int target = -1;
    for (int i = 0; i < POOL_SIZE && target <= 0; i++) {
        const int slot = (first + i) % POOL_SIZE;
        if (history->pool[slot].handle && op_gives(maker, history->pool[slot].type)) target = slot;
    }
    return target;
}

static struct step *new_call(const struct history *history, int role) {
    struct step *step = keep(sizeof *step);
    *step = (struct step){STEP_CALL, history->cast, .role = role};
    step->example = example_derive(history->cast->roles[role].example, NULL);
    step->session =
        random_chance(history->profile.focus) ? 0 : (int)random_below(SESSIONS_PER_ROLE);
    step->target = choose_target(history, step->example->op);
    return step;
}

/* A call that needs a resource that is not there gives way to a call that makes one. */
static struct step *choose_call(const struct history *history, int op, int depth) {
    const struct cast *cast = history->cast;
    int role = choose_role(history, op);
    if (role < 0 || depth > MOST_DEPTH)
        for (role = 0; op_takes(cast->roles[role].example->op, NULL);) role++;
    struct step *step = new_call(history, role);
    for (int i = 0; i < step->example->input_count; i++) {
        const struct operand *input = &step->example->inputs[i];
        if (!input->maker) continue;
        step->slots[i] = choose_slot(history, input->argument->resource_type);
        if (step->slots[i] >= 0) continue;
        int maker = 0;
        while (maker < cast->family.count && cast->family.ops[maker] != input->maker->op) maker++;
        return choose_call(history, maker, depth + 1);
    }
    bind_handles(history, step);
    /* What makes a resource is more often left as it is, so that other ops accept that. */
    if (!op_gives(step->example->op, NULL) || random_chance(50)) choose_inputs(history, step);
    return step;
}

struct step *choose_copy(const struct history *history, const struct step *model,
                         bool is_mirrored) {
    struct step *step = keep(sizeof *step);
    *step = (struct step){model->kind,
                          model->cast,
                          model->role,
                          model->session,
                          .target = model->target,
                          .has_large_numbers = model->has_large_numbers};
    memcpy(step->slots, model->slots, sizeof step->slots);
    if (!model->example) return step;
    step->example = example_derive(model->example, NULL);
    if (model->kind != STEP_CALL) return step;
    int first = -1, last = -1;
    for (int i = 0; i < step->example->input_count; i++)
        if (step->example->inputs[i].maker) last = i, first = first < 0 ? i : first;
    if (is_mirrored && first != last) {
        step->slots[first] = model->slots[last];
        step->slots[last] = model->slots[first];
    }
    return bind_handles(history, step) ? step : NULL;
}

struct step *choose_step(struct history *history, int index) {
    const struct cast *cast = history->cast;
    random_restart(seed_with(history->profile.seed, (uint64_t)index));
    const int64_t roll = random_below(100);
    struct step *step = NULL;
    if (roll < 12 && history->last_call) step = choose_copy(history, history->last_call, roll < 6);
    if (!step) step = choose_call(history, choose_op(history, index), 0);
    const int slot = (int)random_below(POOL_SIZE);
    if (roll >= 88 && cast->has_resources && history->last_call) {
        *step = (struct step){STEP_DESCRIBE, .cast = cast};
    } else if (roll >= 80 && history->pool[slot].handle &&
               (slot || !random_chance(history->profile.focus))) {
        *step = (struct step){STEP_RELEASE, cast, .slots = {slot}};
    } else if (roll >= 72 && roll < 80 && step->example->op->flags & OPH_OP_HAS_STATE) {
        step->kind = STEP_SESSION;
    }
    if (step->example && random_chance(history->profile.failures))
        step->failing = PICK(1, 2, 3, 4, 6, 12, 12, 12);
    return step;
}
