host_sources += files('arena.c', 'error.c', 'file.c', 'host.c', 'map.c', 'sized.c', 'text.c')
