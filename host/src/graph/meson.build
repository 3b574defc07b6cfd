host_sources += files('graph.c')
