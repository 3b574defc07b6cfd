/* The ops that search an FST, and their resource type. docs/decoding.md is their manual. */
#ifndef FST_SEARCH_OPS_H
#define FST_SEARCH_OPS_H

#include <ophost/plugin.h>

extern const oph_op decode_op;
extern const oph_op search_op;
extern const oph_op decode_chunk_op;
extern const oph_op rewrite_op;
extern const oph_resource_type search_type;

#endif
