/* Ends the source of each level: gathers its kernels, which have the same names in every level,
 * into the table LEVEL. */

#define ARRAY_FUNCTION_ENTRY(name) .name = name##_array,

const simd_level LEVEL = {.name = LEVEL_NAME,
                          .float_from_half = float_from_half_array,
                          .half_from_float = half_from_float_array,
                          SIMD_FUNCTIONS(ARRAY_FUNCTION_ENTRY)};
