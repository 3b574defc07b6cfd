/* The callbacks that ops.inc names. */
#ifndef STD_NN_OPS_H
#define STD_NN_OPS_H

#include "common.h"

#endif
