/* Random numbers, and tensors in kept memory. */
#ifndef OPHOST_CHECK_TENSORS_H
#define OPHOST_CHECK_TENSORS_H

#include <ophost/host.h>
#include <stdbool.h>

/* ---- One stream of random numbers, for the first thread ---- */

/* Mixes a name or a number into a seed. */
uint64_t seed_with_name(uint64_t seed, const char *name);
uint64_t seed_with(uint64_t seed, uint64_t number);

/* Returns the state that it had, from which it can be restarted to go on. */
uint64_t random_restart(uint64_t seed);

int64_t random_below(int64_t bound);
bool random_chance(int percent);

/* ---- Tensors ---- */

/* Ways to make up elements, since ops differ in what they accept. */
enum values {
    VALUES_PLAIN,    /* floats in [-2, 2), and integers from 0 to 2 */
    VALUES_POSITIVE, /* floats in (0, 1), and ones */
    VALUES_ZERO,     /* likewise, and zeros */
    VALUES_RISING,   /* each above the one before, from zero */
    VALUES_COUNT
};

/* Of zeros or empty strings; NULL if it would have more than `most_elements`. */
oph_tensor *tensor_new(oph_dtype dtype, int32_t rank, const int64_t *shape, int64_t most_elements);
oph_tensor *tensor_copy(const oph_tensor *tensor);
void tensor_randomize(const oph_tensor *tensor, enum values values);

/* Sets an element of any numeric type. An integer type gets the low bits of a whole number. */
void tensor_set_number(const oph_tensor *tensor, int64_t index, long double number);

const oph_string *string_new(const char *text);

/* So many letters, which depend on `variant`. */
oph_string string_of_length(int64_t length, uint64_t variant);

#endif
