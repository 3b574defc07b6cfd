/* Matching inputs against a signature, and reading the outputs off it. */
#include <inttypes.h>
#include <string.h>

#include "op/infer.h"

/* What the type variables and dimension names stand for so far, and which input said so. An entry
 * is meaningful only while its bit is set. */
struct matcher {
    const struct site *site;
    const struct inferring *inferring;
    uint32_t bound_variables;
    uint32_t bound_names;
    int64_t variable_sources[SIGNATURE_LIMIT];
    int64_t name_sources[SIGNATURE_LIMIT];
    struct inferred_type names[SIGNATURE_LIMIT]; /* a single dimension is a shape of rank 1 */
};

static const struct argument_list *inputs_of(const struct matcher *matcher) {
    return &matcher->site->op->signature.inputs;
}

static const oph_type *type_at(const struct matcher *matcher, int64_t input) {
    return &matcher->inferring->inputs[input]->type;
}

#define NAME_AT(matcher, input) ARGUMENT_TEXT(inputs_of(matcher), input)
#define SHAPE_AT(matcher, input)                                                                   \
    SHAPE_TEXT(type_at(matcher, input)->rank, type_at(matcher, input)->dims,                       \
               (matcher)->inferring->symbols)

/* ---- Messages ---- */

static const char *format_pattern(struct text *text, const struct argument *argument) {
    text_add(text, "[");
    for (int64_t i = 0; i < argument->info.dim_count; i++)
        text_add(text, "%s%s", i ? ", " : "", argument->info.dims[i]);
    return text_add(text, "]");
}

static const char *format_element(struct text *text, oph_dtype dtype, const char *resource_type) {
    if (resource_type) return text_add(text, "resource<%s>", resource_type);
    return text_add(text, "%s%s", dtype == OPH_HANDLE ? "a " : "", oph_dtype_name(dtype));
}

static oph_error *wrong_dtype(const struct matcher *matcher, int64_t input) {
    const oph_argument_info *info = &argument_at(inputs_of(matcher), input)->info;
    const oph_type *type = type_at(matcher, input);
    struct text *allowed = TEXT(256);
    for (int64_t i = 0; i < info->dtype_count; i++) {
        text_separate(allowed, i + 1 < info->dtype_count ? ", " : " or ");
        format_element(allowed, info->dtypes[i], info->resource_type);
    }
    bool is_integer = info->resource_type && type->dtype == OPH_INT64;
    return error_new(OPH_INVALID_ARGUMENT, "%s is %s, but must be %s%s", NAME_AT(matcher, input),
                     format_element(TEXT(128), type->dtype, type->resource_type), allowed->data,
                     is_integer ? "; a plain integer is never taken for a handle" : "");
}

static oph_error *wrong_shape(const struct matcher *matcher, int64_t input, const char *detail) {
    return error_new(OPH_INVALID_ARGUMENT, "%s has shape %s, but must be %s%s",
                     NAME_AT(matcher, input), SHAPE_AT(matcher, input),
                     format_pattern(TEXT(256), argument_at(inputs_of(matcher), input)), detail);
}

oph_error *shapes_clash(struct clashing value, struct clashing other) {
    if (strcmp(value.name, other.name) == 0)
        return error_new(OPH_INVALID_ARGUMENT, "%s has shape %s, but must be %s", value.name,
                         value.shape, value.pattern);
    bool alike = strcmp(value.pattern, other.pattern) == 0;
    return error_new(OPH_INVALID_ARGUMENT, "%s has shape %s, but %s has %s; %s must be %s%s%s",
                     value.name, value.shape, other.name, other.shape, alike ? "both" : "they",
                     value.pattern, alike ? "" : " and ", alike ? "" : other.pattern);
}

#define CLASHING(matcher, input)                                                                   \
    (struct clashing) {                                                                            \
        NAME_AT(matcher, input), SHAPE_AT(matcher, input),                                         \
            format_pattern(TEXT(256), argument_at(inputs_of(matcher), input))                      \
    }

static oph_error *shapes_differ(const struct matcher *matcher, int64_t input, int64_t source) {
    return shapes_clash(CLASHING(matcher, input), CLASHING(matcher, source));
}

/* ---- Inputs ---- */

static oph_error *match_dtype(struct matcher *matcher, const struct argument *argument,
                              int64_t input) {
    const oph_type *type = type_at(matcher, input);
    if (!type->dtype) return NULL;
    if (!(argument->dtypes & dtype_bit(type->dtype)) ||
        resource_types_differ(argument->info.resource_type, type->resource_type))
        return wrong_dtype(matcher, input);
    if (argument->variable < 0) return NULL;
    int64_t *source = &matcher->variable_sources[argument->variable];
    if (!(matcher->bound_variables >> argument->variable & 1)) *source = input;
    matcher->bound_variables |= 1U << argument->variable;
    const oph_type *first = type_at(matcher, *source);
    if (first->dtype == type->dtype &&
        !resource_types_differ(first->resource_type, type->resource_type))
        return NULL;
    return error_new(
        OPH_INVALID_ARGUMENT, "%s is %s, but %s is %s; both must be of one type",
        NAME_AT(matcher, input), format_element(TEXT(128), type->dtype, type->resource_type),
        NAME_AT(matcher, *source), format_element(TEXT(128), first->dtype, first->resource_type));
}

static oph_error *match_name(struct matcher *matcher, int64_t name, int64_t input, int32_t rank,
                             const oph_dim *dims) {
    struct inferred_type *inferred = &matcher->names[name];
    if (!(matcher->bound_names >> name & 1)) inferred_type_init(inferred, NULL);
    matcher->bound_names |= 1U << name;
    bool was_known = shape_is_known(&inferred->fact.type);
    if (!inferred_type_merge_shape(inferred, rank, dims))
        return shapes_differ(matcher, input, matcher->name_sources[name]);
    if (!was_known) matcher->name_sources[name] = input;
    return NULL;
}

/* The size that a number or an attribute stands for, or unknown. */
static oph_error *fixed_size(const struct matcher *matcher, struct dimension dimension,
                             oph_dim *out_size) {
    *out_size = dimension.kind == DIMENSION_SIZE ? dimension.value : OPH_DIM_UNKNOWN;
    const oph_attribute *attribute =
        dimension.kind == DIMENSION_ATTRIBUTE ? matcher->site->attributes[dimension.value] : NULL;
    if (!attribute) return NULL;
    *out_size = attribute->ints[0];
    if (*out_size >= 0) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "attribute \"%s\" is %" PRId64 ", but a size cannot be negative",
                     attribute->name, *out_size);
}

static oph_error *match_shape(struct matcher *matcher, const struct argument *argument,
                              int64_t input) {
    const oph_type *type = type_at(matcher, input);
    if (argument->info.dim_count < 0 || type->rank < 0) return NULL;
    int32_t pack_rank = type->rank - (int32_t)argument->info.dim_count + argument->has_pack;
    if (pack_rank < 0 || (pack_rank && !argument->has_pack)) return wrong_shape(matcher, input, "");
    for (int32_t i = 0, axis = 0; i < argument->info.dim_count; i++) {
        struct dimension dimension = argument->dims[i];
        int32_t rank = dimension.kind == DIMENSION_PACK ? pack_rank : 1;
        if (dimension.kind == DIMENSION_NAME || dimension.kind == DIMENSION_PACK) {
            TRY(match_name(matcher, dimension.value, input, rank, rank ? &type->dims[axis] : NULL));
        } else {
            oph_dim size = 0;
            TRY(fixed_size(matcher, dimension, &size));
            if (!shapes_agree(1, &size, 1, &type->dims[axis]))
                return wrong_shape(
                    matcher, input,
                    dimension.kind == DIMENSION_SIZE
                        ? ""
                        : text_add(TEXT(96), " with %s = %" PRId64, argument->info.dims[i], size));
        }
        axis += rank;
    }
    return NULL;
}

static oph_error *match_input(struct matcher *matcher, int64_t input) {
    const struct argument *argument = argument_at(inputs_of(matcher), input);
    if (!matcher->inferring->inputs[input]) {
        if (argument_has(argument, OPH_ARGUMENT_OPTIONAL)) return NULL;
        return error_new(OPH_INVALID_ARGUMENT, "the input %s is missing", NAME_AT(matcher, input));
    }
    TRY(match_dtype(matcher, argument, input));
    return match_shape(matcher, argument, input);
}

/* ---- Outputs ---- */

static oph_error *derive_shape(const struct matcher *matcher, const struct argument *argument,
                               struct inferred_type *output) {
    oph_dim dims[2 * OPH_MAX_RANK];
    int32_t rank = 0;
    for (int64_t i = 0; i < argument->info.dim_count; i++) {
        struct dimension dimension = argument->dims[i];
        bool is_name = dimension.kind == DIMENSION_NAME || dimension.kind == DIMENSION_PACK;
        if (is_name && matcher->bound_names >> dimension.value & 1) {
            const struct inferred_type *name = &matcher->names[dimension.value];
            for (int32_t j = 0; j < name->fact.type.rank; j++) dims[rank++] = name->dims[j];
        } else if (dimension.kind == DIMENSION_PACK) {
            return NULL;
        } else {
            TRY(fixed_size(matcher, dimension, &dims[rank++]));
        }
    }
    if (rank > OPH_MAX_RANK)
        return error_new(OPH_LIMIT_EXCEEDED, "\"%s\" would have rank %d, above the limit of %d",
                         argument->info.name, rank, OPH_MAX_RANK);
    memcpy(output->dims, dims, (size_t)rank * sizeof *dims);
    output->fact.type.rank = rank;
    return NULL;
}

static oph_error *derive_output(const struct matcher *matcher, int64_t position) {
    struct inferred_type *output = matcher->inferring->outputs[position];
    if (!output) return NULL;
    const struct argument *argument = argument_at(&matcher->site->op->signature.outputs, position);
    oph_type *type = &output->fact.type;
    if (argument->variable >= 0 && matcher->bound_variables >> argument->variable & 1) {
        const oph_type *source = type_at(matcher, matcher->variable_sources[argument->variable]);
        type->dtype = source->dtype;
        type->resource_type = source->resource_type;
    } else if (argument->info.dtype_count == 1) {
        type->dtype = argument->info.dtypes[0];
        type->resource_type = argument->info.resource_type;
    }
    return argument->info.dim_count < 0 ? NULL : derive_shape(matcher, argument, output);
}

oph_error *match_signature(const struct site *site, const struct inferring *inferring) {
    const struct signature *signature = &site->op->signature;
    struct matcher matcher; /* large, so left unset but for its masks */
    matcher.site = site;
    matcher.inferring = inferring;
    matcher.bound_variables = matcher.bound_names = 0;
    int64_t fixed_inputs = arguments_fixed(&signature->inputs);
    int64_t fixed_outputs = arguments_fixed(&signature->outputs);
    for (int64_t i = 0; i < site->input_count; i++) {
        TRY(match_input(&matcher, i));
        if (i < fixed_inputs) continue;
        if (signature->pairs_items) TRY(derive_output(&matcher, fixed_outputs + i - fixed_inputs));
        matcher.bound_variables &= ~signature->item_variables;
        matcher.bound_names &= ~signature->item_names;
    }
    int64_t left = signature->pairs_items ? fixed_outputs : site->output_count;
    for (int64_t i = 0; i < left; i++) TRY(derive_output(&matcher, i));
    return NULL;
}
