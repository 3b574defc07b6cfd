/* The callbacks that ops.inc names. */
#ifndef STD_SIGNAL_OPS_H
#define STD_SIGNAL_OPS_H

#include "common.h"

std_callback signal_dft, signal_dft_infer, signal_stft, signal_stft_infer;
std_callback signal_mel_weights, signal_mel_weights_infer;

#endif
