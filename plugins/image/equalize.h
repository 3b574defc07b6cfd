/* Contrast-limited adaptive histogram equalisation of a whole image. */
#ifndef OPHOST_IMAGE_EQUALIZE_H
#define OPHOST_IMAGE_EQUALIZE_H

#include "tiles.h"

/* Equalises input 0 of `call` into output 0. The caller has checked their types and shapes. */
oph_code equalize_image(oph_call *call, const image_loops *loops, const tile_settings *settings);

#endif
