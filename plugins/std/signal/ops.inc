/* The rows of the ops on signals; plugin.c gives their form. */

#define DFT(attributes, inputs)                                                                    \
    "DFT<inverse: int = 0, onesided: int = 0" attributes ">(input: T1, dft_length?: T2" inputs ") "\
    "-> (output: T1) where T1: float, T2: int32 | int64",                                          \
    "The discrete Fourier transform along an axis. The last axis holds real and imaginary parts.", \
    signal_dft, signal_dft_infer,                                                                  \
    SAMPLES({"inputs": {"input": {"shape": [2, 12, 2]}}},                                          \
            {"attributes": {"onesided": 1},                                                        \
             "inputs": {"input": {"shape": [2, 30, 1]}, "dft_length": 37}},                        \
            {"attributes": {"onesided": 1, "inverse": 1}, "inputs": {"input": {"shape": [2, 5, 2]}}})
SINCE1(17, DFT(", axis: int = 1", "")),
SINCE1(20, DFT("", ", axis?: int64")),

SINCE1(17,
       "STFT<onesided: int = 1>(signal: T1, frame_step: T2, window?: T1[?], frame_length?: T2) "
       "-> (output: T1[?, ?, ?, 2]) where T1: float, T2: int32 | int64",
       "The Fourier transform of each frame of each signal, after it is multiplied by a window.",
       signal_stft, signal_stft_infer,
       SAMPLES({"inputs": {"signal": {"shape": [2, 20, 1]}, "frame_step": 3, "frame_length": 4,
                           "window": [0, 0.5, 1, 0.5]}})),

SINCE1(17,
       "MelWeightMatrix<output_datatype: int = 1>(num_mel_bins: T1, dft_length: T1, "
       "sample_rate: T1, lower_edge_hertz: T2, upper_edge_hertz: T2) -> (output: T3[?, ?]) "
       "where T1: int32 | int64, T2: float, T3: number",
       "Triangular filters that take a one-sided spectrum to the mel scale, one in each column.",
       signal_mel_weights, signal_mel_weights_infer,
       SAMPLES({"inputs": {"num_mel_bins": 4, "dft_length": 32, "sample_rate": 8000,
                           "lower_edge_hertz": 0, "upper_edge_hertz": 4000}})),
