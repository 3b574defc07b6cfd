/* Reading FSTs from files. */
#ifndef FST_READERS_H
#define FST_READERS_H

#include "builder.h"
#include "lines.h"

/* The attributes of OpenFstLoad, which follow fstcompile's flags. A string is "" if not given. */
typedef struct load_options {
    const char *path;
    const char *input_symbols;
    const char *output_symbols;
    const char *state_symbols;
    const char *key;
    bool is_acceptor;
    bool keeps_state_numbering;
    bool is_lexicon;
} load_options;

/* Reads a file of any kind. The result goes to fst_destroy. */
oph_code fst_load(oph_call *call, const load_options *options, fst **out_machine);

/* Reads the FST at the position, and leaves that at its end. Symbol tables that the builder's FST
 * already has take the place of those in the file. */
oph_code binary_read(source *file, fst_builder *builder);

enum { FAR_TABLE_MAGIC = 0x7eb2f35c, FAR_LIST_MAGIC = 0x0056515c };

/* Moves from the start of an archive to the FST with `key`, or for "" to its only one. */
oph_code far_find(source *file, const char *key);

/* These start at the first line. Labels come from the tables of the builder's FST, if it has them.
 */
oph_code text_read(line_reader *lines, const load_options *options,
                   const symbol_table *state_symbols, fst_builder *builder);
oph_code lexicon_read(line_reader *lines, fst_builder *builder);
oph_code arpa_read(line_reader *lines, fst_builder *builder);
oph_code text_read_symbols(line_reader *lines, symbol_table *table);

#define ARPA_FIRST_LINE "\\data\\"

#endif
