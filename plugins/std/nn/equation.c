/* Reads Einsum's equation, and infers its shape. */
#include "equation.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops.h"

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum { NO_ELLIPSIS = -1 };

OPH_PRINTF(2, 3)
static oph_code refuse(const nn_equation *equation, const char *format, ...) {
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return oph_fail(equation->call, OPH_INVALID_ARGUMENT, "\"equation\" is \"%.100s\": %s",
                    oph_string_attribute(equation->call, 0), reason);
}

static const char *name_of(int32_t label, char room[2]) {
    if (label < NN_ELLIPSIS_LABELS) return "...";
    room[0] = letters[label - NN_ELLIPSIS_LABELS];
    room[1] = '\0';
    return room;
}

void nn_equation_start(oph_call *call, nn_equation *out_equation) {
    *out_equation = (nn_equation){.call = call, .next = oph_string_attribute(call, 0)};
    for (int32_t label = 0; label < NN_LABELS; label++) out_equation->sizes[label] = 1;
}

/* Passes spaces, and then `token` if it comes next. */
static bool take(nn_equation *equation, const char *token) {
    equation->next += strspn(equation->next, " ");
    if (strncmp(equation->next, token, strlen(token)) != 0) return false;
    equation->next += strlen(token);
    return true;
}

/* Reads the letters of a term, and how many of them stand before its ellipsis. */
static oph_code read_letters(nn_equation *equation, nn_term *term, int32_t *out_ellipsis) {
    term->rank = 0;
    *out_ellipsis = NO_ELLIPSIS;
    for (;;) {
        if (take(equation, "...")) {
            if (*out_ellipsis != NO_ELLIPSIS) return refuse(equation, "a term has two ellipses");
            *out_ellipsis = term->rank;
            continue;
        }
        const char *letter = *equation->next ? strchr(letters, *equation->next) : NULL;
        if (!letter) break;
        if (term->rank == OPH_MAX_RANK)
            return refuse(equation, "a term has more than %d letters", OPH_MAX_RANK);
        term->labels[term->rank++] = NN_ELLIPSIS_LABELS + (int32_t)(letter - letters);
        equation->next++;
    }
    if (!*equation->next || *equation->next == ',' || strncmp(equation->next, "->", 2) == 0)
        return OPH_OK;
    return refuse(equation, "expected a letter, but found \"%.20s\"", equation->next);
}

static void insert_ellipsis(nn_term *term, int32_t place, int32_t rank) {
    memmove(term->labels + place + rank, term->labels + place,
            (size_t)(term->rank - place) * sizeof *term->labels);
    for (int32_t i = 0; i < rank; i++) term->labels[place + i] = NN_ELLIPSIS_LABELS - rank + i;
    term->rank += rank;
}

static oph_code refuse_sizes(const nn_equation *equation, int32_t label, oph_dim a, oph_dim b) {
    return refuse(equation, "\"%s\" stands for sizes of both %" PRId64 " and %" PRId64,
                  name_of(label, (char[2]){0}), a, b);
}

static oph_code add_size(nn_equation *equation, int32_t label, oph_dim size) {
    oph_dim *known = &equation->sizes[label];
    if (size != 1 && *known != 1 && std_dims_differ(size, *known))
        return refuse_sizes(equation, label, *known, size);
    *known = std_dim_broadcast(*known, size);
    equation->uses[label]++;
    return OPH_OK;
}

/* Inputs broadcast against each other, but the axes of a diagonal do not. */
static oph_code check_diagonals(const nn_equation *equation, const nn_term *term,
                                const oph_dim *dims) {
    for (int32_t i = 0; i < term->rank; i++) {
        for (int32_t j = 0; j < i; j++) {
            if (term->labels[j] == term->labels[i] && std_dims_differ(dims[j], dims[i]))
                return refuse_sizes(equation, term->labels[i], dims[j], dims[i]);
        }
    }
    return OPH_OK;
}

oph_code nn_equation_read_input(nn_equation *equation, int32_t rank, const oph_dim *dims,
                                nn_term *out_term) {
    const int64_t input = equation->terms_read++;
    out_term->rank = 0;
    if (input > 0 && !take(equation, ","))
        return refuse(equation, "it has no term for input %" PRId64, input);
    int32_t ellipsis;
    STD_TRY(read_letters(equation, out_term, &ellipsis));
    const int32_t unnamed = rank - out_term->rank;
    if (unnamed < 0 || (unnamed > 0 && ellipsis == NO_ELLIPSIS)) {
        return refuse(equation, "input %" PRId64 " has shape %s, but its term names %d axes", input,
                      oph_shape_text(equation->call, rank, dims), out_term->rank);
    }
    if (unnamed > 0) insert_ellipsis(out_term, ellipsis, unnamed);
    if (unnamed > equation->ellipsis_rank) equation->ellipsis_rank = unnamed;
    for (int32_t i = 0; i < rank; i++) STD_TRY(add_size(equation, out_term->labels[i], dims[i]));
    return check_diagonals(equation, out_term, dims);
}

static oph_code check_output(const nn_equation *equation, const nn_term *term) {
    bool seen[NN_LABELS] = {false};
    for (int32_t i = 0; i < term->rank; i++) {
        const int32_t label = term->labels[i];
        if (seen[label] || !equation->uses[label]) {
            return refuse(equation, "the output has \"%s\"%s", name_of(label, (char[2]){0}),
                          seen[label] ? " twice" : ", but no input does");
        }
        seen[label] = true;
    }
    return OPH_OK;
}

oph_code nn_equation_read_output(nn_equation *equation, nn_term *out_term) {
    int32_t ellipsis = 0;
    out_term->rank = 0;
    if (take(equation, "->")) {
        STD_TRY(read_letters(equation, out_term, &ellipsis));
    } else {
        for (int32_t label = NN_ELLIPSIS_LABELS; label < NN_LABELS; label++)
            if (equation->uses[label] == 1) out_term->labels[out_term->rank++] = label;
    }
    if (*equation->next)
        return refuse(equation, "it has more terms than the node has inputs and outputs");
    if (ellipsis != NO_ELLIPSIS) insert_ellipsis(out_term, ellipsis, equation->ellipsis_rank);
    return check_output(equation, out_term);
}

oph_code nn_einsum_infer(oph_call *call) {
    nn_equation equation;
    nn_term term;
    nn_equation_start(call, &equation);
    for (int64_t i = 0; i < call->input_count; i++) {
        const oph_type *type = oph_input_type(call, i);
        if (!type) return oph_fail(call, OPH_INVALID_ARGUMENT, "input %" PRId64 " is missing", i);
        if (type->rank == OPH_RANK_UNKNOWN) return OPH_OK;
        STD_TRY(nn_equation_read_input(&equation, type->rank, type->dims, &term));
    }
    STD_TRY(nn_equation_read_output(&equation, &term));
    if (term.rank > OPH_MAX_RANK) return std_set_output_rank(call, 0, term.rank);
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < term.rank; i++) dims[i] = equation.sizes[term.labels[i]];
    return std_set_output_shape(call, 0, term.rank, dims);
}
