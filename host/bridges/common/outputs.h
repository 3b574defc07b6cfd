/* Giving a framework the outputs that are not numbers. Each fails if it does not take them. */
#ifndef OPHOST_BRIDGE_OUTPUTS_H
#define OPHOST_BRIDGE_OUTPUTS_H

#include "bridge.h"

bridge_error *outputs_write_strings(const oph_op_info *op, const bridge_outputs *outputs,
                                    int64_t position, const oph_tensor *strings);
bridge_error *outputs_write_id(const oph_op_info *op, const bridge_outputs *outputs,
                               int64_t position, int64_t id);

/* For an id that nobody else knows, which ends if the framework does not take it. */
bridge_error *outputs_hand_over_id(const oph_op_info *op, const bridge_outputs *outputs,
                                   int64_t position, int64_t id);

#endif
