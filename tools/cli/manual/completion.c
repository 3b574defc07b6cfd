/* Completion for bash, zsh and fish. */
#include <string.h>

#include "manual.h"

/* What an operand or the value of an option can be completed from. */
enum source { FROM_NOTHING, FROM_FILES, FROM_FOLDERS, FROM_FILES_AFTER_EQUALS, SOURCE_COUNT };

/* The word that the help uses for it says which. */
static enum source source_of(const char *word) {
    if (strstr(word, "=VALUE")) return FROM_FILES_AFTER_EQUALS;
    if (strstr(word, "DIR")) return FROM_FOLDERS;
    if (strstr(word, "FILE") || strstr(word, "MODEL") || strstr(word, "PLUGIN")) return FROM_FILES;
    return FROM_NOTHING;
}

/* For the inside of single quotes. Each of `special` also gets a backslash. */
static void write_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (strchr(special, *text)) putchar('\\');
        if (*text == '\'')
            printf("'\\''");
        else
            putchar(*text);
    }
}

/* ---- bash ---- */

/* Readline itself completes paths, which gets quotes and ~ right. */
static const char *const bash_sources[SOURCE_COUNT] = {
    [FROM_NOTHING] = ":",
    [FROM_FILES] = "compopt -o default",
    [FROM_FOLDERS] = "compopt -o dirnames",
    [FROM_FILES_AFTER_EQUALS] = "[[ $equals ]] && compopt -o default",
};

static void write_bash_command(const command *chosen) {
    const command_option *option = NULL;
    printf("    %s)\n        case $before in\n", chosen->name);
    for (int i = 0; (option = command_option_at(chosen, i)); i++) {
        if (!option->value) continue;
        printf("        ");
        if (option->letter) printf("-%c | ", option->letter);
        printf("--%s) %s ;;\n", option->name, bash_sources[source_of(option->value)]);
    }
    printf("        *) if [[ $2 == -* ]]; then names='");
    for (int i = 0; (option = command_option_at(chosen, i)); i++) printf(" --%s", option->name);
    printf("'; else %s; fi ;;\n        esac ;;\n", bash_sources[source_of(chosen->operands[0])]);
}

void write_bash_completion(const command *const *all) {
    puts("# Completion of ophost for bash.\n"
         "_ophost() {\n"
         "    local at=$((COMP_CWORD - 1)) before equals='' names=''\n"
         "    # Bash makes a word of each =, as in --output=DIR and -i NAME=VALUE.\n"
         "    [[ ${COMP_WORDS[COMP_CWORD]} == = ]] && ((at++))\n"
         "    while [[ ${COMP_WORDS[at]} == = ]]; do\n"
         "        ((at--))\n"
         "        [[ ${COMP_WORDS[at]} == --* ]] || equals=yes at=$((at - 1))\n"
         "    done\n"
         "    before=${COMP_WORDS[at]}\n"
         "    case ${COMP_WORDS[1]} in");
    for (const command *const *each = all; *each; each++) write_bash_command(*each);
    printf("    esac\n    ((COMP_CWORD == 1)) && compopt +o default +o dirnames && names='");
    for (const command *const *each = all; *each; each++) printf("%s ", (*each)->name);
    puts("--help --version'\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$names\" -- \"$2\")\n"
         "}\n"
         "complete -F _ophost ophost");
}

/* ---- zsh ---- */

static const char *const zsh_sources[SOURCE_COUNT] = {
    [FROM_NOTHING] = " ",
    [FROM_FILES] = "_files",
    [FROM_FOLDERS] = "_files -/",
    [FROM_FILES_AFTER_EQUALS] = "{compset -P \"*=\" && _files}",
};

static void write_zsh_option(const command_option *option) {
    printf(" \\\n        %s", option->repeats ? "\\*" : "");
    if (option->letter) printf("{-%c%s,", option->letter, option->value ? "+" : "");
    printf("--%s%s%s'[", option->name, option->value ? "=" : "", option->letter ? "}" : "");
    write_quoted(option->help, "[]:\\");
    putchar(']');
    if (option->value) printf(":%s:%s", option->value, zsh_sources[source_of(option->value)]);
    putchar('\'');
}

void write_zsh_completion(const command *const *all) {
    printf("#compdef ophost\n"
           "if ((CURRENT == 2)); then\n"
           "    local commands=(");
    for (const command *const *each = all; *each; each++) {
        printf("\n        '%s:", (*each)->name);
        write_quoted((*each)->summary, "");
        putchar('\'');
    }
    puts("\n        --help --version)\n"
         "    _describe command commands\n"
         "    return\n"
         "fi\n"
         "shift words\n"
         "((CURRENT--))\n"
         "case $words[1] in");
    for (const command *const *each = all; *each; each++) {
        const command *chosen = *each;
        printf("%s)\n    _arguments -S", chosen->name);
        for (int i = 0; i < MAX_OPERANDS && chosen->operands[i]; i++) {
            printf(" ':");
            write_quoted(chosen->operands[i], ":");
            printf(":%s'", zsh_sources[source_of(chosen->operands[i])]);
        }
        for (int i = 0; command_option_at(chosen, i); i++)
            write_zsh_option(command_option_at(chosen, i));
        puts(" ;;");
    }
    puts("esac");
}

/* ---- fish ---- */

/* Fish completes a path after an = by itself. */
static const char *const fish_sources[SOURCE_COUNT] = {
    [FROM_NOTHING] = "-f",
    [FROM_FILES] = "-F",
    [FROM_FOLDERS] = "-f -a '(__fish_complete_directories)'",
    [FROM_FILES_AFTER_EQUALS] = "-F",
};

static void begin_fish_rule(const command *chosen) {
    printf("complete -c ophost -n '__ophost_command_is %s'", chosen->name);
}

static void end_fish_rule(const char *description) {
    printf(" -d '");
    write_quoted(description, "\\");
    puts("'");
}

void write_fish_completion(const command *const *all) {
    puts("# Completion of ophost for fish.\n"
         "function __ophost_command_is\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = \"$argv\"\n"
         "end\n"
         "complete -c ophost -n __ophost_command_is -f -l help -l version");
    for (const command *const *each = all; *each; each++) {
        printf("complete -c ophost -n __ophost_command_is -f -a %s", (*each)->name);
        end_fish_rule((*each)->summary);
        begin_fish_rule(*each);
        printf(" %s\n", fish_sources[source_of((*each)->operands[0])]);
        const command_option *option = NULL;
        for (int i = 0; (option = command_option_at(*each, i)); i++) {
            begin_fish_rule(*each);
            if (option->letter) printf(" -s %c", option->letter);
            printf(" -l %s", option->name);
            if (option->value) printf(" -r %s", fish_sources[source_of(option->value)]);
            end_fish_rule(option->help);
        }
    }
}
