std_sources += files('fft.c', 'mel.c', 'spectrum.c')
