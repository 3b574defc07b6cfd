/* Pairing the values of two folders, and judging each pair. */
#include "pairs.h"

#include <stdlib.h>
#include <string.h>

#include "../commands.h"
#include "common/json_write.h"

const char *verdict_name(verdict which) {
#define NAME(constant, name) name,
    static const char *const names[] = {VERDICTS(NAME)};
#undef NAME
    return names[which];
}

/* ---- Pairing ---- */

/* Crosstalk puts the number of the pass before each name. Its first pass goes with a folder that
 * has no passes. */
static const folder_entry *take_partner(const char *name, const value_folder *ours,
                                        const value_folder *theirs) {
    char *other = NULL;
    if (asprintf(&other, "0_%s", name) < 0) other = NULL;
    const char *candidates[] = {name, other, strncmp(name, "0_", 2) == 0 ? name + 2 : NULL};
    folder_entry *partner = NULL;
    for (int i = 0; i < 3 && !partner; i++) {
        if (!candidates[i] || (i > 0 && folder_find(ours, candidates[i]))) continue;
        folder_entry *found = folder_find(theirs, candidates[i]);
        if (found && !found->is_paired) partner = found;
    }
    free(other);
    if (partner) partner->is_paired = true;
    return partner;
}

static void add_pair(comparison *whole, int side, const folder_entry *entry,
                     const folder_entry *partner) {
    value_pair *pair = &whole->pairs[whole->pair_count++];
    *pair = (value_pair){.name = entry->name, .origin = entry};
    pair->entries[side] = entry;
    pair->entries[!side] = partner;
}

/* The side that knows the order of computation leads. */
static bool pair_values(comparison *whole, problem *why) {
    int lead = !whole->folders[0].index && whole->folders[1].index;
    const value_folder *leading = &whole->folders[lead], *others = &whole->folders[!lead];
    whole->pairs = calloc(leading->value_count + others->value_count + 1, sizeof(value_pair));
    if (!whole->pairs) return problem_set(why, "out of memory");
    for (size_t i = 0; i < leading->value_count; i++) {
        const folder_entry *entry = leading->values[i];
        add_pair(whole, lead, entry, take_partner(entry->name, leading, others));
    }
    for (size_t i = 0; i < others->value_count; i++)
        if (!others->values[i]->is_paired) add_pair(whole, !lead, others->values[i], NULL);
    return true;
}

/* ---- One pair ---- */

static bool open_side(const comparison *whole, oph_host *host, value_pair *pair, int side,
                      oph_npy **out_file, problem *why) {
    char *path = NULL;
    if (asprintf(&path, "%s/%s", whole->folders[side].path, pair->entries[side]->file) < 0)
        return problem_set(why, "out of memory");
    bool opened = succeeded(oph_npy_open(host, path, out_file), why);
    free(path);
    if (!opened) return false;
    char type[1024];
    oph_tensor_format(oph_npy_describe(*out_file)->layout, type, sizeof type);
    return (pair->types[side] = strdup(type)) || problem_set(why, "out of memory");
}

static bool quote_element(oph_npy *file, const int64_t *index, char **out_text, problem *why) {
    const oph_npy_info *info = oph_npy_describe(file);
    int64_t position = 0;
    for (int32_t i = 0; i < info->layout->rank; i++)
        position += index[i] * info->layout->strides[i];
    char *element = malloc((size_t)info->element_bytes + 1);
    size_t length = 0;
    FILE *stream = element ? open_memstream(out_text, &length) : NULL;
    bool read = stream && succeeded(oph_npy_read(file, position, 1, element), why);
    if (read) {
        oph_string string = {element, info->element_bytes};
        while (string.length && !element[string.length - 1]) string.length--;
        oph_dtype dtype = info->layout->dtype;
        oph_tensor scalar = {.data = dtype == OPH_STRING ? (void *)&string : element,
                             .dtype = dtype};
        write_json_element(stream, &scalar, 0);
    }
    free(element);
    return stream && fclose(stream) == 0 ? read : problem_set(why, "out of memory");
}

static bool measure_pair(const comparison *whole, value_pair *pair, oph_npy *const files[2],
                         problem *why) {
    measurement *measured = &pair->measured;
    measured->wants_step = entry_text(pair->origin, "body") && pair->rank > 0;
    if (whole->wants_heat && !(measured->heat = calloc(1, sizeof(heat_map))))
        return problem_set(why, "out of memory");
    if (!measure(files, &whole->allowed, measured, why)) return false;
    pair->is_measured = true;
    for (int side = 0; side < 2 && is_worse(measured->found, (gaps){0}); side++)
        if (!quote_element(files[side], measured->worst_index, &pair->worst[side], why))
            return false;
    return true;
}

static bool judge_files(const comparison *whole, value_pair *pair, oph_npy *const files[2],
                        problem *why) {
    const oph_tensor *a = oph_npy_describe(files[0])->layout;
    const oph_tensor *b = oph_npy_describe(files[1])->layout;
    pair->rank = a->rank;
    bool shapes_agree =
        a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
    pair->verdict = !shapes_agree          ? VERDICT_SHAPES
                    : a->dtype != b->dtype ? VERDICT_TYPES
                                           : VERDICT_CLOSE;
    if ((a->dtype == OPH_STRING) != (b->dtype == OPH_STRING)) return true;
    if (shapes_agree && !measure_pair(whole, pair, files, why)) return false;
    if (shapes_agree && !pair->measured.found.differing) return true;
    bool is_transposed = false;
    if (!find_transpose(files, &whole->allowed, pair->axes, &is_transposed, why)) return false;
    if (pair->verdict == VERDICT_CLOSE) pair->verdict = VERDICT_DIFFERS;
    if (is_transposed) pair->verdict = VERDICT_TRANSPOSED;
    return true;
}

static bool is_pickle(const folder_entry *entry) {
    return entry && has_suffix(entry->file, ".pkl");
}

/* A file that cannot be read is a finding about its pair, and the others are still compared. */
static bool judge(const comparison *whole, oph_host *host, value_pair *pair, problem *why) {
    pair->verdict = is_pickle(pair->entries[0]) || is_pickle(pair->entries[1]) ? VERDICT_PICKLE
                    : pair->entries[0]                                         ? VERDICT_ONLY_FIRST
                                       : VERDICT_ONLY_REFERENCE;
    if (pair->verdict == VERDICT_PICKLE || !pair->entries[0] || !pair->entries[1]) return true;
    oph_npy *files[2] = {NULL, NULL};
    problem obstacle;
    bool judged = open_side(whole, host, pair, 0, &files[0], &obstacle) &&
                  open_side(whole, host, pair, 1, &files[1], &obstacle) &&
                  judge_files(whole, pair, files, &obstacle);
    oph_npy_release(files[0]);
    oph_npy_release(files[1]);
    if (judged) return true;
    pair->verdict = VERDICT_UNREADABLE;
    pair->is_measured = false;
    return (pair->message = strdup(obstacle.text)) || problem_set(why, "out of memory");
}

/* ---- All pairs ---- */

/* A loop runs its body's values in turn at each step, so the earlier step comes first. */
static bool parts_sooner(const value_pair *later, const value_pair *first) {
    return pair_has_step(later) && pair_has_step(first) &&
           later->measured.first_step < first->measured.first_step &&
           strcmp(entry_text(later->origin, "body"), entry_text(first->origin, "body")) == 0;
}

bool comparison_run(comparison *whole, oph_host *host, const char *const paths[2], problem *why) {
    if (!folder_open(&whole->folders[0], paths[0], why) ||
        !folder_open(&whole->folders[1], paths[1], why) || !pair_values(whole, why))
        return false;
    for (value_pair *pair = whole->pairs; pair < whole->pairs + whole->pair_count; pair++) {
        if (!judge(whole, host, pair, why)) return false;
        whole->verdict_counts[pair->verdict]++;
        whole->compared_count += pair->verdict <= VERDICT_CLOSE;
        if (!pair_differs(pair)) continue;
        whole->differing_count++;
        if (!whole->first_difference || parts_sooner(pair, whole->first_difference))
            whole->first_difference = pair;
    }
    return true;
}

void comparison_release(comparison *whole) {
    for (int64_t i = 0; i < whole->pair_count; i++) {
        value_pair *pair = &whole->pairs[i];
        for (int side = 0; side < 2; side++) {
            free(pair->types[side]);
            free(pair->worst[side]);
        }
        free(pair->measured.heat);
        free(pair->message);
    }
    free(whole->pairs);
    folder_close(&whole->folders[0]);
    folder_close(&whole->folders[1]);
}

bool comparison_agrees(const comparison *whole) {
    return whole->compared_count && !whole->differing_count &&
           !whole->verdict_counts[VERDICT_UNREADABLE] && !whole->folders[0].is_unfinished &&
           !whole->folders[1].is_unfinished;
}
