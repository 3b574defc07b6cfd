/* The man page, ophost(1). */
#include <string.h>

#include "manual.h"

static const struct {
    const char *name, *meaning;
} variables[] = {
    {"OPHOST_PLUGIN_PATH",
     "Folders, separated by colons, in which to look for DOMAIN.so before the installed plugins. "
     "The current folder is never searched unless it is listed."},
    {"OPHOST_PYTHON",
     "The Python whose packages are searched for a plugin that no folder has. The command that pip "
     "installs sets it to its own."},
    {"OPHOST_SERVE_TOKEN", "The server's token, unless --token-file is given."},
    {"TMPDIR", "Where \"ophost check\" makes the folder in which its checks run."},
};

/* Left alone, troff would print some of these as typographic marks, which no shell takes. */
static void write_escaped(const char *text, size_t length) {
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['^'] = "\\(ha", ['~'] = "\\(ti"};
    for (size_t i = 0; i < length; i++) {
        unsigned char letter = (unsigned char)text[i];
        if (letter < 128 && escapes[letter])
            (void)fputs(escapes[letter], stdout);
        else
            putchar(letter);
    }
}

static void write_text(const char *text) {
    write_escaped(text, strlen(text));
}

/* Help text has paragraphs between empty lines, and an indented line is an example. */
static void write_paragraphs(const char *text) {
    puts(".PP");
    while (*text) {
        size_t length = strcspn(text, "\n"), indent = strspn(text, " ");
        if (indent) puts(".RS\n.EX");
        if (text[indent] == '.') printf("\\&");
        write_escaped(text + indent, length - indent);
        puts(length ? "" : ".PP");
        if (indent) puts(".EE\n.RE");
        text += length + (text[length] == '\n');
    }
}

static void write_option(const command_option *option) {
    puts(".TP");
    if (option->letter) printf("\\fB\\-%c\\fR, ", option->letter);
    printf("\\fB\\-\\-");
    write_text(option->name);
    if (option->value) printf(" \\fI%s", option->value);
    printf("\\fR\n\\&");
    write_text(option->help);
    puts(option->repeats ? REPEATS_REMARK : "");
}

static void write_command(const command *chosen) {
    printf(".SS ");
    command_write_synopsis(stdout, chosen);
    write_paragraphs(chosen->summary);
    write_paragraphs(chosen->details);
    for (int i = 0; command_option_at(chosen, i); i++) write_option(command_option_at(chosen, i));
}

void write_man_page(const command *const *all) {
    printf(".TH OPHOST 1 \"\" \"ophost %s\" \"User Commands\"\n.nr HY 0\n.nh\n.ad l\n",
           oph_version());
    puts(".SH NAME\nophost \\- run, inspect, check and serve operator plugins\n.SH SYNOPSIS\n.nf");
    for (const command *const *each = all; *each; each++) command_write_synopsis(stdout, *each);
    puts("ophost \\-\\-help | \\-\\-version\n.fi\n.SH DESCRIPTION");
    write_paragraphs(OVERVIEW_PURPOSE);
    write_paragraphs("A plugin is native code with all the rights of its process, so load only "
                     "those that you trust. A model names domains, never a plugin's path.\n\n"
                     "Results go to standard output, and messages to standard error.");
    puts(".SH COMMANDS");
    for (const command *const *each = all; *each; each++) write_command(*each);
    puts(".SH \"EXIT STATUS\"");
    write_paragraphs(OVERVIEW_STATUS);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        printf(".TP\n.B %s\n", variables[i].name);
        write_text(variables[i].meaning);
        putchar('\n');
    }
    puts(".SH \"SEE ALSO\"");
    write_paragraphs("<ophost/plugin.h> is the reference for plugins, and <ophost/host.h> for "
                     "programs that embed the host. The manual is in docs/ in the source.");
}
