/* `ophost new`: starts a plugin from a template. */
#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "commands.h"
#include "common/whole_file.h"

enum { MAX_NAME = 64 };

/* In a file's name the plugin's is written NAME. Its text has the marks of write_text. */
static const struct template_file {
    const char *kind; /* its folder in sdk/templates */
    const char *name;
    const char *text;
} template_files[] = {
#include "templates.inc"
};
enum { TEMPLATE_FILE_COUNT = sizeof template_files / sizeof *template_files };

typedef struct new_plugin {
    const char *folder;
    const char *name;
    const char *kind;
    bool is_cpp;
} new_plugin;

/* ---- The name ---- */

/* Meson refuses these as the names of targets. */
static const char *const reserved_names[] = {
    "all",   "benchmark", "clean",       "coverage", "dist",      "distcheck", "install",
    "phony", "PHONY",     "reconfigure", "test",     "uninstall", NULL};

/* A model that names one of these domains would get the installed plugin, unless told otherwise. */
static const char *const shipped_names[] = {"ai.onnx", "cuda", "fst", "image", "std", NULL};

/* The commands would take a domain with one of these endings for a file. */
static const char *const file_suffixes[] = {".c", ".onnx", ".onnxtxt", ".so", NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0) names++;
    return *names != NULL;
}

/* ONNX's text syntax needs a domain to be identifiers with dots between them. */
static bool is_domain(const char *name) {
    for (const char *at = name; isalpha((unsigned char)*at); at++) {
        while (isalnum((unsigned char)*at) || *at == '_') at++;
        if (*at != '.') return !*at;
    }
    return false;
}

static bool check_name(const char *name, problem *why) {
    if (!is_domain(name) || strlen(name) > MAX_NAME)
        return problem_set(why,
                           "\"%s\" cannot name a plugin; use a letter and then letters, digits or "
                           "underscores, or such words with dots between them, %d at most in all",
                           name, MAX_NAME);
    if (is_among(name, reserved_names))
        return problem_set(why, "Meson keeps the name \"%s\" for itself; try \"my_%s\"", name,
                           name);
    if (is_among(name, shipped_names))
        return problem_set(why, "ophost comes with a plugin \"%s\"; try \"my_%s\"", name, name);
    const char *suffix = strrchr(name, '.');
    if (suffix && is_among(suffix, file_suffixes))
        return problem_set(why, "\"%s\" would be taken for a file; leave out \"%s\"", name, suffix);
    return true;
}

/* ---- The files ---- */

static bool belongs_to(const struct template_file *file, const new_plugin *plugin) {
    if (strcmp(file->name, plugin->is_cpp ? "NAME.c" : "NAME.cc") == 0) return false;
    return strcmp(file->kind, plugin->kind) == 0 || strcmp(file->kind, "common") == 0;
}

static void write_text(FILE *stream, const char *text, const new_plugin *plugin) {
    const struct {
        const char *mark, *replacement;
    } marks[] = {
        {"@NAME@", plugin->name},
        {"@SUFFIX@", plugin->is_cpp ? "cc" : "c"},
        {"@LANGUAGES@", plugin->is_cpp ? "['c', 'cpp']" : "'c'"},
    };
    const size_t count = sizeof marks / sizeof *marks;
    while (*text) {
        size_t i = 0;
        while (i < count && strncmp(text, marks[i].mark, strlen(marks[i].mark)) != 0) i++;
        if (i == count) {
            (void)fputc(*text++, stream);
        } else {
            (void)fputs(marks[i].replacement, stream);
            text += strlen(marks[i].mark);
        }
    }
}

static bool write_file(const struct template_file *source, const new_plugin *plugin, problem *why) {
    char path[PATH_MAX], parent[PATH_MAX];
    const char *mark = strstr(source->name, "NAME");
    int length = mark ? snprintf(path, sizeof path, "%s/%.*s%s%s", plugin->folder,
                                 (int)(mark - source->name), source->name, plugin->name,
                                 mark + strlen("NAME"))
                      : snprintf(path, sizeof path, "%s/%s", plugin->folder, source->name);
    if (length >= PATH_MAX) return problem_set(why, "the path of the folder is too long");
    memcpy(parent, path, (size_t)length + 1);
    whole_file file;
    if (!make_folders(dirname(parent), why) || !whole_file_open(&file, path, why)) return false;
    write_text(file.stream, source->text, plugin);
    return whole_file_commit(&file, why);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* The folder is new, so nothing is overwritten, and after a failure all of it can go. */
static bool write_files(const new_plugin *plugin, problem *why) {
    const char *folder = plugin->folder;
    if (mkdir(folder, 0777) != 0)
        return errno == EEXIST ? problem_set(why, "%s already exists; choose another name", folder)
                               : problem_from_errno(why, "cannot make the folder %s", folder);
    bool written = true;
    for (int i = 0; written && i < TEMPLATE_FILE_COUNT; i++)
        if (belongs_to(&template_files[i], plugin))
            written = write_file(&template_files[i], plugin, why);
    if (!written) (void)nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return written;
}

/* ---- The next steps ---- */

/* As one word for a shell. */
static void print_path(const char *path) {
    bool is_plain = true;
    for (const char *at = path; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("/._-", *at);
    printf("%s%s", *path == '-' ? "./" : "", is_plain ? "" : "'");
    for (const char *at = path; *at; at++) printf(*at == '\'' ? "%c\\''" : "%c", *at);
    if (!is_plain) putchar('\'');
}

/* pkg-config does not search a wheel, or a tree that is installed in a place of its own. */
static void print_pkg_config_option(void) {
    char program[PATH_MAX];
    char spelt[PATH_MAX + sizeof PKG_CONFIG_FOLDER];
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", program)) return;
    (void)snprintf(spelt, sizeof spelt, "%s/%s", dirname(program), PKG_CONFIG_FOLDER);
    const char *searched = getenv("PKG_CONFIG_PATH");
    if (!realpath(spelt, folder) || (searched && strstr(searched, folder))) return;
    printf(" --pkg-config-path ");
    print_path(folder);
}

static void print_steps(const new_plugin *plugin) {
    printf("Wrote the plugin \"%s\". To build, test and run it:\n\n  cd ", plugin->name);
    print_path(plugin->folder);
    printf("\n  meson setup build");
    print_pkg_config_option();
    printf(" && meson test -C build\n"
           "  ophost run %s.onnxtxt -p build/%s.so -i 'x=[1, 2, 3]'\n\n"
           "There, \"pip install .\" lets that Python's ophost find it by its domain.\n",
           plugin->name, plugin->name);
}

static int create_plugin(const arguments *given, problem *why) {
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", given->operands[0]);
    const new_plugin plugin = {
        .folder = given->operands[0],
        .name = basename(copy),
        .kind = option_count(given, "resource") ? "resource" : "basic",
        .is_cpp = option_count(given, "cpp") > 0,
    };
    if (!check_name(plugin.name, why)) return STATUS_USAGE;
    if (!write_files(&plugin, why)) return STATUS_FAILURE;
    print_steps(&plugin);
    return STATUS_SUCCESS;
}

const command new_command = {
    .name = "new",
    .summary = "Start a plugin: its source, a model, a test, and its build for Meson and pip.",
    .details = "It makes the folder NAME, which must not exist. Its last part is also the\n"
               "plugin's domain, such as vocab or com.example.text.",
    .operands = {"NAME"},
    .options =
        {
            {"resource", 0, false, NULL, "start with a resource, and ops that load and use it"},
            {"cpp", 0, false, NULL, "write the plugin in C++"},
        },
    .run = create_plugin,
};
