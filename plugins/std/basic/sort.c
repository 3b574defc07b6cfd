/* A merge sort, from the bottom up. */
#include "sort.h"

#include "elements.h"

oph_code std_sort(poller *poll, std_ordering by, int64_t *items, int64_t count, int64_t *spare) {
    int64_t *from = items, *to = spare;
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t begin = 0; begin < count; begin += 2 * width) {
            const int64_t middle = std_min(begin + width, count);
            const int64_t end = std_min(middle + width, count);
            for (int64_t i = begin, left = begin, right = middle; i < end; i++) {
                STD_TRY(poll_after(poll, by.work));
                const bool takes_left =
                    right == end ||
                    (left < middle && by.compare(by.context, from[left], from[right]) <= 0);
                to[i] = from[takes_left ? left++ : right++];
            }
        }
        int64_t *merged = to;
        to = from;
        from = merged;
    }
    if (from != items) std_move(items, from, count * (int64_t)sizeof *items);
    return OPH_OK;
}
