/* Reads which sanitizer a plugin calls, and preloads it. */
#include "sanitizer.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <unistd.h>

#include "monitor/monitor.h"

#define RESTARTED "OPHOST_CHECK_RESTARTED"

enum { NAME_CAPACITY = 128, MOST_ENTRIES = 1 << 20 };

/* Clang leaves its library to the program, and gcc's serves as well. A report ends in abort, so
 * that the checker can add its own. The host is not built for the sanitizer, which therefore cannot
 * see its atomics. */
static const struct sanitizer {
    const char *symbol, *mark, *library, *variable, *options;
} sanitizers[] = {
    {"__asan_init", "asan", "libasan.so.8", "ASAN_OPTIONS",
     "abort_on_error=1:allocator_may_return_null=1:leak_check_at_exit=0"},
    {"__tsan_init", "tsan", "libtsan.so.2", "TSAN_OPTIONS",
     "abort_on_error=1:halt_on_error=1:allocator_may_return_null=1:report_signal_unsafe=0:"
     "ignore_noninstrumented_modules=1:detect_deadlocks=0"},
};

struct need {
    const struct sanitizer *sanitizer;
    char library[NAME_CAPACITY]; /* empty unless the plugin names one */
};

static bool read_item(int file, uint64_t table, uint64_t index, void *item, size_t size) {
    return index < MOST_ENTRIES &&
           pread(file, item, size, (off_t)(table + index * size)) == (ssize_t)size;
}

static void note_name(int file, uint64_t offset, bool is_library, struct need *need) {
    char name[NAME_CAPACITY] = "";
    if (pread(file, name, sizeof name - 1, (off_t)offset) <= 0) return;
    for (size_t i = 0; i < sizeof sanitizers / sizeof *sanitizers; i++) {
        if (!is_library && strcmp(name, sanitizers[i].symbol) == 0)
            need->sanitizer = &sanitizers[i];
        const char *mark = strstr(name, sanitizers[i].mark);
        if (is_library && mark && (mark == name + strlen("lib") || strstr(name, "libclang_rt.")))
            memcpy(need->library, name, sizeof name);
    }
}

static void read_section(int file, const Elf64_Shdr *section, uint64_t names, struct need *need) {
    Elf64_Sym symbol;
    for (uint64_t i = 0; section->sh_type == SHT_DYNSYM && i < section->sh_size / sizeof symbol &&
                         read_item(file, section->sh_offset, i, &symbol, sizeof symbol);
         i++)
        if (symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL)
            note_name(file, names + symbol.st_name, false, need);
    Elf64_Dyn entry;
    for (uint64_t i = 0; section->sh_type == SHT_DYNAMIC && i < section->sh_size / sizeof entry &&
                         read_item(file, section->sh_offset, i, &entry, sizeof entry);
         i++)
        if (entry.d_tag == DT_NEEDED) note_name(file, names + entry.d_un.d_val, true, need);
}

/* A file that makes no sense needs none, and the host will say what is wrong with it. */
static void read_need(const char *path, struct need *need) {
    const int file = path[0] == '/' ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) return;
    Elf64_Ehdr header = {0};
    Elf64_Shdr section, names;
    read_item(file, 0, 0, &header, sizeof header);
    for (uint64_t i = 0; memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && i < header.e_shnum; i++)
        if (read_item(file, header.e_shoff, i, &section, sizeof section) &&
            read_item(file, header.e_shoff, section.sh_link, &names, sizeof names))
            read_section(file, &section, names.sh_offset, need);
    close(file);
}

/* What the user has set comes last. */
static bool prepend(const char *variable, const char *ours) {
    const char *users = getenv(variable);
    char *both = NULL;
    if (asprintf(&both, "%s%s%s", ours, users && *users ? ":" : "", users ? users : "") < 0)
        return false;
    const bool is_set = setenv(variable, both, 1) == 0;
    free(both);
    return is_set;
}

bool restart_with_sanitizer(const struct settings *settings, const arguments *given, problem *why) {
    struct need need = {0};
    for (int i = 0; i < settings->plugin_count; i++) read_need(settings->plugins[i], &need);
    if (!need.sanitizer) return true;
    const char *library = need.library[0] ? need.library : need.sanitizer->library;
    if (getenv(RESTARTED)) {
        unsetenv(RESTARTED);
        return is_sanitized() ||
               problem_set(why, "the plugin needs %s, which cannot be loaded", library);
    }
    /* The sanitizers of gcc 12 and clang 14 cannot start where mappings are placed very widely. */
    personality((unsigned)personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
    char *program = realpath("/proc/self/exe", NULL);
    if (program && (is_sanitized() || prepend("LD_PRELOAD", library)) &&
        prepend(need.sanitizer->variable, need.sanitizer->options) &&
        setenv(RESTARTED, "1", 1) == 0)
        execv(program, given->words);
    problem_from_errno(why, "cannot start again with %s", library);
    free(program);
    return false;
}
