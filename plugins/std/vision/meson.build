std_sources += files('grid_sample.c', 'roi_align.c', 'suppression.c')
