/* Sorts the arcs of one state. */
#include "fst.h"

enum { INSERTION_SORT_LIMIT = 32 };

static void insertion_sort(fst_arc *arcs, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        fst_arc arc = arcs[i];
        uint32_t at = i;
        for (; at && (uint32_t)arcs[at - 1].label > (uint32_t)arc.label; at--) {
            arcs[at] = arcs[at - 1];
        }
        arcs[at] = arc;
    }
}

const fst_arc *sort_arcs(fst_arc *arcs, uint32_t count) {
    uint32_t used_bits = 0, previous = 0;
    bool is_sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        is_sorted &= previous <= (uint32_t)arcs[i].label;
        previous = arcs[i].label;
        used_bits |= previous;
    }
    if (is_sorted) return arcs;
    if (count <= INSERTION_SORT_LIMIT) {
        insertion_sort(arcs, count);
        return arcs;
    }
    fst_arc *from = arcs, *to = arcs + count;
    for (int shift = 0; shift < 32 && used_bits >> shift; shift += 8) {
        uint32_t offsets[257] = {0};
        for (uint32_t i = 0; i < count; i++) offsets[(uint8_t)(from[i].label >> shift) + 1]++;
        for (int digit = 1; digit < 256; digit++) offsets[digit] += offsets[digit - 1];
        for (uint32_t i = 0; i < count; i++) {
            to[offsets[(uint8_t)(from[i].label >> shift)]++] = from[i];
        }
        fst_arc *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}
