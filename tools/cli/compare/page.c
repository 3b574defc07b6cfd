/* A comparison as one HTML page, with no script and nothing to fetch. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<title>ophost compare</title>\n"
    "<style>\n"
    "body { font: 14px/1.4 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto;"
    " padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 { font-size: 1.4em } h2 { font-size: 1.1em; margin: 1.6em 0 .2em }\n"
    "pre { background: #f4f4f4; padding: 1em; white-space: pre-wrap }\n"
    "p, small { color: #666; margin: 0 } svg text { font-size: 12px; fill: #666 }\n"
    "table { border-collapse: collapse; width: 100%; margin-top: .8em; table-layout: fixed }\n"
    "td, th { border-top: 1px solid #ddd; padding: .4em .6em; text-align: left; vertical-align: "
    "top }\n"
    "tr:target { background: #fff6d6 } .bad { color: #b2182b }\n"
    "img { width: 256px; height: 72px; image-rendering: pixelated; border: 1px solid #ccc;"
    " display: block }\n"
    "</style>\n";

/* `text` writes to `markup`, with the characters that mean something there escaped. */
typedef struct page {
    FILE *markup;
    FILE *text;
    const comparison *whole;
} page;

static ssize_t write_escaped(void *markup, const char *data, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (data[i] && strchr("<>&\"", data[i]))
            (void)fprintf(markup, "&#%d;", data[i]);
        else
            (void)fputc(data[i], markup);
    }
    return (ssize_t)length;
}

/* ---- The error along the graph ---- */

enum { PLOT_LEFT = 70, PLOT_WIDTH = 1010, PLOT_TOP = 45, PLOT_HEIGHT = 180, PLOT_MARGIN = 30 };

/* The powers of ten that the plot spans. */
typedef struct decades {
    int lowest;
    int highest;
} decades;

static bool has_finite_error(const value_pair *pair) {
    return pair->is_measured && pair->measured.found.worst > 0 &&
           isfinite(pair->measured.found.worst);
}

static decades find_decades(const comparison *whole) {
    double lowest = INFINITY, highest = 0;
    for (const value_pair *pair = whole->pairs; pair < whole->pairs + whole->pair_count; pair++) {
        if (!has_finite_error(pair)) continue;
        lowest = fmin(lowest, pair->measured.found.worst);
        highest = fmax(highest, pair->measured.found.worst);
    }
    if (highest == 0) return (decades){-8, 0};
    return (decades){(int)floor(log10(lowest)), (int)floor(log10(highest)) + 1};
}

static double height_of(decades span, double exponent) {
    return PLOT_TOP + PLOT_HEIGHT * (span.highest - exponent) / (span.highest - span.lowest);
}

static void write_grid_line(const page *out, double y, const char *label) {
    (void)fprintf(out->markup,
                  "<path d=\"M%d %.1fh%d\" stroke=\"#e4e4e4\"/>"
                  "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
                  PLOT_LEFT, y, PLOT_WIDTH, PLOT_LEFT - 8, y + 4, label);
}

static void write_dot(const page *out, decades span, int64_t index) {
    const value_pair *pair = &out->whole->pairs[index];
    double x = PLOT_LEFT + PLOT_WIDTH * ((double)index + 0.5) / (double)out->whole->pair_count;
    double y = has_finite_error(pair) ? height_of(span, log10(pair->measured.found.worst))
               : pair_differs(pair)   ? PLOT_TOP - PLOT_MARGIN
                                      : PLOT_TOP + PLOT_HEIGHT + PLOT_MARGIN;
    if (pair == out->whole->first_difference)
        (void)fprintf(out->markup,
                      "<path d=\"M%.1f 5v%d\" stroke=\"#b2182b\" stroke-dasharray=\"4\"/>", x,
                      PLOT_TOP + PLOT_HEIGHT + PLOT_MARGIN);
    (void)fprintf(out->markup,
                  "<a href=\"#v%" PRId64
                  "\"><circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" fill=\"%s\"><title>",
                  index, x, y, out->whole->pair_count > 100 ? 3 : 5,
                  pair_differs(pair) ? "#b2182b" : "#2166ac");
    (void)fputs(pair->name, out->text);
    (void)fputs("</title></circle></a>\n", out->markup);
}

static void write_plot(const page *out) {
    enum { MOST_LINES = 8 };
    decades span = find_decades(out->whole);
    (void)fprintf(
        out->markup,
        "<h2>Error along the graph</h2>\n<p>The worst error of each value, in the order of "
        "computation: blue is close, and red differs. The dashed line is the first "
        "difference. Each dot links to its row.</p>\n<svg viewBox=\"0 0 %d %d\">\n",
        PLOT_LEFT + PLOT_WIDTH + 20, PLOT_TOP + PLOT_HEIGHT + PLOT_MARGIN + 15);
    write_grid_line(out, PLOT_TOP - PLOT_MARGIN, "no scale");
    write_grid_line(out, PLOT_TOP + PLOT_HEIGHT + PLOT_MARGIN, "equal");
    for (int power = span.lowest; power <= span.highest;
         power += (span.highest - span.lowest) / MOST_LINES + 1) {
        char label[16];
        (void)snprintf(label, sizeof label, "1e%d", power);
        write_grid_line(out, height_of(span, power), label);
    }
    for (int64_t i = 0; i < out->whole->pair_count; i++)
        if (out->whole->pairs[i].verdict <= VERDICT_CLOSE) write_dot(out, span, i);
    (void)fputs("</svg>\n", out->markup);
}

/* ---- Heat maps ---- */

/* A BMP file with one byte for each cell: two headers, a palette, and rows from the bottom up,
 * padded to four bytes. The palette has white, then the blues, then the reds. */
enum {
    SHADES = 8,
    COLOURS = 1 + 2 * SHADES,
    PALETTE_AT = 54,
    PIXELS_AT = PALETTE_AT + 4 * COLOURS
};

static void put_word(uint8_t *at, uint32_t word) {
    memcpy(at, &word, sizeof word);
}

static void put_palette(uint8_t *palette) {
    static const uint8_t darkest[2][3] = {{0xac, 0x66, 0x21}, {0x2b, 0x18, 0xb2}}; /* blue first */
    memset(palette, UINT8_MAX, 3);
    for (int colour = 0; colour < 2 * SHADES; colour++)
        for (int part = 0; part < 3; part++)
            palette[4 * (1 + colour) + part] =
                (uint8_t)(UINT8_MAX - (UINT8_MAX - darkest[colour / SHADES][part]) *
                                          (colour % SHADES + 3) / (SHADES + 2));
}

/* Each shade is a factor of two, down from the worst cell of the same hue. */
static uint8_t colour_of(struct heat_cell cell, const float worst[2]) {
    if (!cell.differs && cell.worst == 0) return 0;
    double halvings =
        cell.worst < worst[cell.differs] ? log2((double)worst[cell.differs] / cell.worst) : 0;
    return (uint8_t)(SHADES * (1 + cell.differs) - (int)fmin(halvings, SHADES - 1));
}

static void write_base64(FILE *stream, const uint8_t *data, int length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int at = 0; at < length; at += 3) {
        uint32_t bits = 0;
        for (int i = 0; i < 3; i++) bits = bits << 8 | (at + i < length ? data[at + i] : 0);
        for (int i = 0; i < 4; i++)
            (void)fputc(at + i <= length ? digits[bits >> (18 - 6 * i) & 63] : '=', stream);
    }
}

static void write_heat_map(const page *out, const heat_map *heat) {
    uint8_t image[PIXELS_AT + HEAT_ROWS * HEAT_COLUMNS] = {
        'B', 'M', [10] = PIXELS_AT, [14] = 40, [26] = 1, [28] = 8, [46] = COLOURS};
    int pitch = (heat->columns + 3) / 4 * 4;
    int length = PIXELS_AT + pitch * heat->rows;
    put_word(image + 2, (uint32_t)length);
    put_word(image + 18, (uint32_t)heat->columns);
    put_word(image + 22, (uint32_t)heat->rows);
    put_palette(image + PALETTE_AT);
    float worst[2] = {0, 0};
    for (int row = 0; row < heat->rows; row++)
        for (const struct heat_cell *cell = heat->cells[row];
             cell < heat->cells[row] + heat->columns; cell++)
            worst[cell->differs] = fmaxf(worst[cell->differs], cell->worst);
    for (int row = 0; row < heat->rows; row++)
        for (int column = 0; column < heat->columns; column++)
            image[length - (row + 1) * pitch + column] = colour_of(heat->cells[row][column], worst);
    (void)fprintf(out->markup, "<img alt=\"heat map\"%s src=\"data:image/bmp;base64,",
                  heat->rows == 1 || worst[0] + worst[1] == 0 ? " style=\"height: 18px\"" : "");
    write_base64(out->markup, image, length);
    (void)fputs("\">", out->markup);
}

/* ---- The page ---- */

static const char table_start[] =
    "<table>\n<tr><th>Value<th>Result<th style=\"width: 258px\">Heat map\n";

static void write_cells(const page *out, const value_pair *pair) {
    (void)fputs("<td><b>", out->markup);
    (void)fputs(pair->name, out->text);
    (void)fputs("</b><br><small>", out->markup);
    if (pair->types[0]) (void)fprintf(out->text, "%s ", pair->types[0]);
    write_pair_origin(out->text, pair);
    (void)fprintf(out->markup, "</small><td%s>", pair_differs(pair) ? " class=\"bad\"" : "");
    write_pair_finding(out->text, pair);
    (void)fputs("<br><small>", out->markup);
    write_pair_worst(out->text, pair);
    (void)fputs("</small><td>", out->markup);
    if (pair->is_measured && pair->measured.count) write_heat_map(out, pair->measured.heat);
    (void)fputc('\n', out->markup);
}

bool write_comparison_page(FILE *stream, const comparison *whole, problem *why) {
    page out = {stream, fopencookie(stream, "w", (cookie_io_functions_t){.write = write_escaped}),
                whole};
    if (!out.text) return problem_set(why, "out of memory");
    setbuf(out.text, NULL);
    (void)fprintf(stream, "%s<h1>", head);
    (void)fprintf(out.text, "%s against the reference %s", whole->folders[0].path,
                  whole->folders[1].path);
    (void)fputs("</h1>\n<pre>", stream);
    write_comparison_summary(out.text, whole);
    (void)fputs("</pre>\n", stream);
    if (whole->first_difference) {
        (void)fprintf(stream, "%s<tr>", table_start);
        write_cells(&out, whole->first_difference);
        (void)fputs("</table>\n", stream);
    }
    write_plot(&out);
    (void)fputs(
        "<h2>Values</h2>\n<p>In a heat map the last axis runs across, and the others down. "
        "White is equal, blue is close and red differs; darker is worse within one map.</p>\n",
        stream);
    (void)fputs(table_start, stream);
    for (int64_t i = 0; i < whole->pair_count; i++) {
        (void)fprintf(stream, "<tr id=\"v%" PRId64 "\">", i);
        write_cells(&out, &whole->pairs[i]);
    }
    (void)fputs("</table>\n</html>\n", stream);
    (void)fclose(out.text);
    return true;
}
