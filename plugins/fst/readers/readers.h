/* Reading FSTs from files. */
#ifndef FST_READERS_H
#define FST_READERS_H

#include "builder.h"
#include "source.h"

/* The attributes of OpenFstLoad, which follow fstcompile's flags. A path is "" if not given. */
typedef struct load_options {
    const char *path;
    const char *input_symbols;
    const char *output_symbols;
    const char *state_symbols;
    bool is_acceptor;
    bool keeps_state_numbering;
} load_options;

/* Reads a file of any kind. The result goes to fst_destroy. */
oph_code fst_load(oph_call *call, const load_options *options, fst **out_machine);

/* Symbol tables that the builder's FST already has take the place of those in the file. */
oph_code binary_read(source *file, fst_builder *builder);

/* Labels are looked up in the tables of the builder's FST, if it has them. */
oph_code text_read(source *file, const load_options *options, const symbol_table *state_symbols,
                   fst_builder *builder);
oph_code text_read_symbols(source *file, symbol_table *table);

#endif
