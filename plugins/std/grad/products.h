/* Matrix products of a backward pass, whose right factor is seldom a weight that was packed. */
#ifndef STD_GRAD_PRODUCTS_H
#define STD_GRAD_PRODUCTS_H

#include "nn/product.h"

/* Packs the right factor in scratch memory, if our kernels can take it and it is not packed yet. */
oph_code grad_pack(oph_call *call, nn_product *product);

/* nn_multiply, after grad_pack where the product is large enough to repay it. */
oph_code grad_multiply(oph_call *call, nn_product product);

#endif
