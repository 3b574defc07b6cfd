/* `ophost new`: starts a plugin from a template. */
#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "common/whole_file.h"

enum { MAX_NAME = 64 };

/* In a file's name the plugin's is written NAME, and in its text @NAME@. */
static const struct template_file {
    const char *kind; /* its folder in sdk/templates */
    const char *name;
    const char *text;
} template_files[] = {
#include "templates.inc"
};
enum { TEMPLATE_FILE_COUNT = sizeof template_files / sizeof *template_files };

/* Meson refuses these as the names of targets. */
static const char *const reserved_names[] = {
    "all",   "benchmark", "clean",       "coverage", "dist",      "distcheck", "install",
    "phony", "PHONY",     "reconfigure", "test",     "uninstall", NULL};

/* A model that names one of these domains would get the installed plugin, unless told otherwise. */
static const char *const shipped_names[] = {"cuda", "fst", "image", "std", NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0) names++;
    return *names != NULL;
}

/* The name becomes a domain, which ONNX's text syntax needs to be an identifier. */
static bool check_name(const char *name, problem *why) {
    bool valid = isalpha((unsigned char)name[0]) && strlen(name) <= MAX_NAME;
    for (const char *at = name; valid && *at; at++)
        valid = isalnum((unsigned char)*at) || *at == '_';
    if (!valid)
        return problem_set(why,
                           "\"%s\" cannot name a plugin; use a letter and then letters, digits or "
                           "underscores, %d at most",
                           name, MAX_NAME);
    if (is_among(name, reserved_names))
        return problem_set(why, "Meson keeps the name \"%s\" for itself; try \"my_%s\"", name,
                           name);
    if (is_among(name, shipped_names))
        return problem_set(why, "ophost comes with a plugin \"%s\"; try \"my_%s\"", name, name);
    return true;
}

static bool file_path(const struct template_file *file, const char *folder, const char *name,
                      char path[PATH_MAX]) {
    const char *mark = strstr(file->name, "NAME");
    int length = mark ? snprintf(path, PATH_MAX, "%s/%.*s%s%s", folder, (int)(mark - file->name),
                                 file->name, name, mark + strlen("NAME"))
                      : snprintf(path, PATH_MAX, "%s/%s", folder, file->name);
    return length < PATH_MAX;
}

static bool write_file(const char *path, const char *text, const char *name, problem *why) {
    whole_file file;
    if (!whole_file_open(&file, path, why)) return false;
    for (const char *mark; (mark = strstr(text, "@NAME@")); text = mark + strlen("@NAME@"))
        (void)fprintf(file.stream, "%.*s%s", (int)(mark - text), text, name);
    (void)fputs(text, file.stream);
    return whole_file_commit(&file, why);
}

/* The folder is new, so nothing is overwritten, and after a failure all of it can go. */
static bool write_template(const char *kind, const char *folder, const char *name, problem *why) {
    if (mkdir(folder, 0777) != 0)
        return errno == EEXIST ? problem_set(why, "%s already exists; choose another name", folder)
                               : problem_from_errno(why, "cannot make the folder %s", folder);
    char path[PATH_MAX];
    bool written = true;
    for (int i = 0; written && i < TEMPLATE_FILE_COUNT; i++) {
        const char *own_kind = template_files[i].kind;
        if (strcmp(own_kind, kind) != 0 && strcmp(own_kind, "common") != 0) continue;
        written = file_path(&template_files[i], folder, name, path)
                      ? write_file(path, template_files[i].text, name, why)
                      : problem_set(why, "the path of the folder is too long");
    }
    if (written) return true;
    for (int i = 0; i < TEMPLATE_FILE_COUNT; i++)
        if (file_path(&template_files[i], folder, name, path)) unlink(path);
    rmdir(folder);
    return false;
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
    printf(" --pkg-config-path '");
    for (const char *at = folder; *at; at++) printf(*at == '\'' ? "%c\\''" : "%c", *at);
    putchar('\'');
}

static int create_plugin(const arguments *given, problem *why) {
    const char *folder = given->operands[0];
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", folder);
    const char *name = basename(copy);
    if (!check_name(name, why)) return STATUS_USAGE;
    const char *kind = option_count(given, "resource") ? "resource" : "basic";
    if (!write_template(kind, folder, name, why)) return STATUS_FAILURE;
    printf("Wrote the plugin \"%s\". To build, test and run it:\n\n"
           "  cd %s\n"
           "  meson setup build",
           name, folder);
    print_pkg_config_option();
    printf(" && meson test -C build\n"
           "  ophost run %s.onnxtxt -p build/%s.so -i 'x=[1, 2, 3]'\n",
           name, name);
    return STATUS_SUCCESS;
}

const command new_command = {
    .name = "new",
    .summary = "Start a plugin: its source, a model, a test and a meson.build.",
    .details = "It makes the folder NAME, which must not exist. Its last part is also the\n"
               "plugin's domain.",
    .operands = {"NAME"},
    .options = {{"resource", 0, false, NULL,
                 "start with a resource, and ops that load and use it"}},
    .run = create_plugin,
};
