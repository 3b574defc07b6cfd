/* Cuts, repeats and changes bytes. */
#include "damage.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "keep.h"

enum { MOST_CUTS = 40, MOST_CHANGED = 32, MOST_NUMBERS = 6, MOST_REPEATED = 1 << 12 };

/* Replaces [from, to) with `times` copies of `middle`. */
static oph_string splice(oph_string whole, int64_t from, int64_t to, oph_string middle, int times) {
    char *data = keep((size_t)(whole.length + middle.length * times) + 1), *end = data;
    end = mempcpy(end, whole.data, (size_t)from);
    while (times-- > 0) end = mempcpy(end, middle.data, (size_t)middle.length);
    end = mempcpy(end, whole.data + to, (size_t)(whole.length - to));
    return (oph_string){data, end - data};
}

static oph_string text(const char *literal) {
    return (oph_string){literal, (int64_t)strlen(literal)};
}

/* Of so many places, the first half are the first bytes, where headers are. */
static int64_t spread(int64_t length, int index, int count) {
    const int dense = count / 2;
    if (length <= count || index < dense) return index;
    return dense + (length - 1 - dense) * (index - dense) / (count - 1 - dense);
}

static bool reshape(oph_string whole, int index, struct damage *out) {
    const int64_t length = whole.length, head = length < MOST_REPEATED ? length : MOST_REPEATED;
    const char *newline = memchr(whole.data, '\n', (size_t)head);
    const int64_t line = newline ? newline - whole.data : head;
    const oph_string start = {whole.data, head};
    const struct {
        const char *name;
        int64_t from, to;
        oph_string middle;
        int times;
    } ways[] = {{"with itself appended", length, length, start, 1},
                {"with itself appended many times", length, length, start, 70},
                {"with a long first line", line, line, text("x"), 300},
                {"with a very long first line", line, line, text("x"), 5000},
                {"with many words in its first line", line, line, text(" 1"), 300},
                {"with a blank first line", 0, 0, text("\n"), 1},
                {"with blank lines", line, line, text("\n"), 2},
                {"with a carriage return", line, line, text("\r"), 1},
                {"with a bad last line", length, length, text("? x\n"), 1},
                {"without its first line", 0, line + (newline != NULL), text(""), 0}};
    const int count = sizeof ways / sizeof *ways;
    if (index < count) {
        *out = (struct damage){ways[index].name, splice(whole, ways[index].from, ways[index].to,
                                                        ways[index].middle, ways[index].times)};
        return true;
    }
    if (index - count >= MOST_CUTS || index - count >= length) return false;
    const int64_t cut = spread(length, index - count, MOST_CUTS);
    *out = (struct damage){keep_text("cut to %" PRId64 " bytes", cut), {whole.data, cut}};
    return true;
}

/* Where number `wanted` starts, or the end. */
static int64_t find_number(oph_string whole, int wanted) {
    for (int64_t i = 0; i < whole.length; i++)
        if (isdigit((unsigned char)whole.data[i]) &&
            (i == 0 || !(isdigit((unsigned char)whole.data[i - 1]) || whole.data[i - 1] == '.')) &&
            wanted-- == 0)
            return i;
    return whole.length;
}

static bool change(oph_string whole, int index, struct damage *out) {
    static const char *const numbers[] = {"0", "-1", "9", "1000", "4294967297"};
    static const char bytes[] = {'\xff', '\0', '\x40'};
    enum { NUMBERS = sizeof numbers / sizeof *numbers, BYTES = sizeof bytes };
    int number_count = 0;
    while (number_count < MOST_NUMBERS && find_number(whole, number_count) < whole.length)
        number_count++;
    if (index < number_count * NUMBERS) {
        const int64_t from = find_number(whole, index / NUMBERS);
        int64_t to = from;
        while (to < whole.length && isdigit((unsigned char)whole.data[to])) to++;
        *out = (struct damage){
            keep_text("with the number %s at byte %" PRId64, numbers[index % NUMBERS], from),
            splice(whole, from, to, text(numbers[index % NUMBERS]), 1)};
        return true;
    }
    index -= number_count * NUMBERS;
    if (index / BYTES >= MOST_CHANGED || index / BYTES >= whole.length) return false;
    const int64_t at = spread(whole.length, index / BYTES, MOST_CHANGED);
    const char *byte = &bytes[index % BYTES];
    *out = (struct damage){keep_text("with byte %" PRId64 " set to %d", at, (unsigned char)*byte),
                           splice(whole, at, at + 1, (oph_string){byte, 1}, 1)};
    return true;
}

bool damage_bytes(oph_string whole, bool changes_numbers, int index, struct damage *out_damage) {
    return changes_numbers ? change(whole, index, out_damage) : reshape(whole, index, out_damage);
}
