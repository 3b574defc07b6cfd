/* Making and finding twins. */
#include "twins.h"

#include "keep.h"

struct entry {
    const oph_op_info *op;
    struct twin *twins;
    int count;
    struct entry *older;
};

static struct entry *entries;

int twins_make(const oph_op *op, const oph_op_info *info, const oph_op **out_ops) {
    const int first_spelling = op->definition || op->define;
    int count = first_spelling;
    while (op->spellings && op->spellings[count - first_spelling]) count++;
    if (!out_ops || !count) return count;
    struct entry *entry = keep(sizeof *entry);
    *entry = (struct entry){info, keep((size_t)count * sizeof(struct twin)), count, entries};
    entries = entry;
    for (int i = 0; i < count; i++) {
        const int spelling = i - first_spelling;
        entry->twins[i] = (struct twin){
            spelling < 0 ? keep_text("definition.%s", info->domain)
                         : keep_text("spelling%d.%s", spelling, info->domain),
            spelling < 0 ? "its definition" : keep_text("spellings[%d]", spelling), spelling >= 0};
        oph_op *twin = keep(sizeof *twin);
        *twin = (oph_op){.size = sizeof *twin,
                         .signature = op->signature,
                         .infer = op->infer,
                         .since = op->since,
                         .domain = entry->twins[i].domain,
                         .user_data = op->user_data};
        if (spelling < 0 || !op->spellings) {
            twin->definition = op->definition;
            twin->define = op->define;
        } else {
            const char **spellings = keep(2 * sizeof *spellings);
            spellings[0] = op->spellings[spelling];
            twin->spellings = spellings;
            twin->flags = OPH_OP_REPLACES_DEFINITION;
        }
        out_ops[i] = twin;
    }
    return count;
}

static const struct entry *entry_of(const oph_op_info *op) {
    const struct entry *entry = entries;
    while (entry && entry->op != op) entry = entry->older;
    return entry;
}

int twins_count(const oph_op_info *op) {
    return entry_of(op) ? entry_of(op)->count : 0;
}

struct twin twins_get(const oph_op_info *op, int index) {
    return entry_of(op)->twins[index];
}
