std_sources += files('attention.c', 'rows.c', 'spellings.c')
