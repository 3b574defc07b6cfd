/* The callbacks that ops.inc names. */
#ifndef STD_BASIC_OPS_H
#define STD_BASIC_OPS_H

#include "common.h"

#endif
