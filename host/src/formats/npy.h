/* NumPy's .npy files: a magic string, a version, the length of the header, a header that is a
 * Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the
 * elements. Strings have one width, in bytes (S) or UTF-32 characters (U), and are padded with
 * zeros. */
#ifndef OPHOST_FORMATS_NPY_H
#define OPHOST_FORMATS_NPY_H

#include "base/input.h"
#include "base/output.h"
#include "tensor/value.h"

struct npy_header {
    oph_dtype dtype;
    bool is_unicode;
    bool is_big_endian;
    bool is_fortran;
    int64_t item_size;
    int32_t rank;
    int64_t shape[OPH_MAX_RANK];
};

/* Reads the header, checks it against the size of the file, and gives where the elements start. */
MUST_USE oph_error *npy_read_header(struct input *input, struct npy_header *out_header,
                                    uint64_t *out_start);

/* `letter` and `width` spell the element type, as in 'f4' or 'U12'. */
void npy_write_header(struct output *output, const oph_tensor *tensor, char letter, int64_t width);

#endif
