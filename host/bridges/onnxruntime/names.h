/* Which names of a plugin's ops ONNX Runtime would take for its own. */
#ifndef OPHOST_ONNXRUNTIME_NAMES_H
#define OPHOST_ONNXRUNTIME_NAMES_H

#include "../common/bridge.h"

enum name_clash { CLASH_NEVER, CLASH_IF_OPTIMIZED, CLASH_ALWAYS };

OPH_EXPORT enum name_clash oph_onnxruntime_name_clash(const oph_op_info *op);

#endif
