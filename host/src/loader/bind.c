/* Binding references to the definitions in a bundle. */
#include "loader/bind.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

struct definition {
    struct object *object;
    const Elf64_Sym *symbol;
};

/* What a relocation stores. A thread-local variable is reached by its module and its offset there,
 * or else by what only the dynamic linker can work out. */
enum slot_kind { SLOT_OTHER, SLOT_ADDRESS, SLOT_TLS_MODULE, SLOT_TLS_OFFSET, SLOT_TLS_OPAQUE };

static enum slot_kind slot_kind(const Elf64_Rela *reference) {
    switch (ELF64_R_TYPE(reference->r_info)) {
#if defined(__x86_64__)
    case R_X86_64_64:
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT: return SLOT_ADDRESS;
    case R_X86_64_DTPMOD64: return SLOT_TLS_MODULE;
    case R_X86_64_DTPOFF64: return SLOT_TLS_OFFSET;
    case R_X86_64_TPOFF64:
    case R_X86_64_TLSDESC: return SLOT_TLS_OPAQUE;
#elif defined(__aarch64__)
    case R_AARCH64_ABS64:
    case R_AARCH64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT: return SLOT_ADDRESS;
    case R_AARCH64_TLS_DTPMOD: return SLOT_TLS_MODULE;
    case R_AARCH64_TLS_DTPREL: return SLOT_TLS_OFFSET;
    case R_AARCH64_TLS_TPREL:
    case R_AARCH64_TLSDESC: return SLOT_TLS_OPAQUE;
#endif
    default: return SLOT_OTHER;
    }
}

/* ---- Which names are the bundle's ---- */

static bool skip(const char **name, const char *prefix) {
    bool found = strncmp(*name, prefix, strlen(prefix)) == 0;
    if (found) *name += strlen(prefix);
    return found;
}

/* Memory passes between a plugin and libc or the C++ runtime, so the allocator stays the process's
 * even if the plugin has linked another. */
static bool is_allocator(const char *name) {
    static const char *const functions[] = {"malloc",        "calloc",
                                            "realloc",       "reallocarray",
                                            "free",          "posix_memalign",
                                            "aligned_alloc", "memalign",
                                            "valloc",        "pvalloc",
                                            "strdup",        "strndup",
                                            "realpath",      "malloc_usable_size"};
    /* Operators new and delete, perhaps with a size, an alignment and nothrow. */
    if (skip(&name, "_Znwm") || skip(&name, "_Znam") || skip(&name, "_ZdlPv") ||
        skip(&name, "_ZdaPv")) {
        skip(&name, "m");
        skip(&name, "St11align_val_t");
        skip(&name, "RKSt9nothrow_t");
        return !*name;
    }
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (*name == *functions[i] && strcmp(name, functions[i]) == 0) return true;
    return false;
}

/* Whether any number of objects may define it, and mean the same by it. */
static bool is_vague(const Elf64_Sym *symbol) {
    return symbol->st_shndx && ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL;
}

enum { VERSION_HIDDEN = 0x8000 };

static Elf64_Half version_of(const struct object *object, const Elf64_Sym *symbol) {
    const struct elf *elf = &object->elf;
    return elf->versions ? elf->versions[symbol - elf->symbols] : VER_NDX_GLOBAL;
}

static const Elf64_Sym *symbol_of(const struct object *object, const Elf64_Rela *reference) {
    assert(ELF64_R_SYM(reference->r_info) < object->elf.symbol_count);
    return &object->elf.symbols[ELF64_R_SYM(reference->r_info)];
}

static oph_error *add_definitions(struct bundle *bundle, struct object *object) {
    for (uint64_t i = 1; i < object->elf.symbol_count; i++) {
        const Elf64_Sym *symbol = &object->elf.symbols[i];
        const char *name = elf_symbol_name(&object->elf, symbol);
        if (!symbol->st_shndx || symbol->st_shndx == SHN_ABS ||
            ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
            version_of(object, symbol) & VERSION_HIDDEN || is_allocator(name) ||
            map_get(&bundle->definitions, name))
            continue;
        struct definition *definition = ARENA_NEW(&bundle->arena, struct definition, 1);
        NEED(definition && map_put(&bundle->arena, &bundle->definitions, name, definition));
        *definition = (struct definition){object, symbol};
    }
    return NULL;
}

/* NULL if the reference is not to be bound in the bundle. One that asks for a version, where the
 * bundle's definition has none, was linked against another library, as close@GLIBC_2.2.5 is. */
static const struct definition *find_definition(const struct bundle *bundle,
                                                const struct object *object,
                                                const Elf64_Rela *reference) {
    const Elf64_Sym *symbol = symbol_of(object, reference);
    if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT)
        return NULL;
    const struct definition *found =
        map_get(&bundle->definitions, elf_symbol_name(&object->elf, symbol));
    if (found && !symbol->st_shndx && version_of(object, symbol) > VER_NDX_GLOBAL &&
        version_of(found->object, found->symbol) <= VER_NDX_GLOBAL)
        return NULL;
    return found;
}

static oph_error *check_reference(const struct object *object, const Elf64_Rela *reference) {
    const char *name = elf_symbol_name(&object->elf, symbol_of(object, reference));
    if (slot_kind(reference) != SLOT_TLS_OPAQUE || !dlsym(RTLD_DEFAULT, name)) return NULL;
    return object_error(object,
                        error_new(OPH_ALREADY_EXISTS,
                                  "its thread-local variable %s would be replaced by the "
                                  "process's; make it static, or build with -fvisibility=hidden",
                                  name));
}

static bool uses(const struct object *object, const struct object *other) {
    for (int64_t i = 0; i < object->uses.count; i++)
        if (object->uses.items[i] == other) return true;
    return object == other;
}

oph_error *bind_prepare(struct bundle *bundle, bool *out_is_needed) {
    for (int64_t i = 0; i < bundle->objects.count; i++)
        TRY(add_definitions(bundle, bundle->objects.items[i]));
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        struct object *object = bundle->objects.items[i];
        for (int64_t j = 0; j < object->elf.references.count; j++) {
            const Elf64_Rela *reference = &object->elf.references.items[j];
            const struct definition *found = find_definition(bundle, object, reference);
            if (!found) continue;
            *out_is_needed = true;
            TRY(check_reference(object, reference));
            if (!uses(object, found->object) &&
                !(is_vague(found->symbol) && is_vague(symbol_of(object, reference))))
                NEED(LIST_APPEND(&bundle->arena, &object->uses, found->object));
        }
    }
    return NULL;
}

/* ---- Binding ---- */

static bool is_in_bundle(const struct bundle *bundle, uintptr_t address) {
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        const struct object *object = bundle->objects.items[i];
        uintptr_t base = object->mapping.base;
        if (base && elf_find_segment(&object->elf, PT_LOAD, address - base)) return true;
    }
    return false;
}

/* C++ makes one object of all the definitions of an inline variable, a template's static or a
 * class's type information. So the bundle must use the one that its libraries in use do. */
static bool is_shared_object(const struct bundle *bundle, const struct definition *definition) {
    const char *name = elf_symbol_name(&definition->object->elf, definition->symbol);
    if (!is_vague(definition->symbol) || strncmp(name, "_Z", 2) != 0 ||
        ELF64_ST_TYPE(definition->symbol->st_info) == STT_FUNC)
        return false;
    for (int64_t i = 0; i < bundle->in_use.count; i++)
        if (dlsym(bundle->in_use.items[i], name)) return true;
    return false;
}

static uint64_t address_of(const struct definition *definition) {
    uint64_t address = definition->object->mapping.base + definition->symbol->st_value;
    if (ELF64_ST_TYPE(definition->symbol->st_info) != STT_GNU_IFUNC) return address;
    uint64_t (*choose)(uint64_t capabilities) = NULL;
    memcpy(&choose, &address, sizeof choose);
    return choose(getauxval(AT_HWCAP));
}

/* The dynamic linker has made the whole pages of PT_GNU_RELRO read-only. */
static int protection_at(const struct object *object, uint64_t address, uint64_t page_size) {
    if (elf_find_segment(&object->elf, PT_GNU_RELRO, address | (page_size - 1))) return PROT_READ;
    uint32_t flags = elf_find_segment(&object->elf, PT_LOAD, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

static oph_error *store(const struct object *object, char *slot, uint64_t value) {
    uint64_t page_size = (uint64_t)getpagesize();
    int protection = protection_at(object, (uintptr_t)slot - object->mapping.base, page_size);
    char *page = slot - (uintptr_t)slot % page_size;
    size_t bytes = (size_t)(slot - page) + sizeof value;
    bool is_locked = !(protection & PROT_WRITE);
    if (!is_locked || mprotect(page, bytes, protection | PROT_WRITE) == 0) {
        memcpy(slot, &value, sizeof value);
        if (!is_locked || mprotect(page, bytes, protection) == 0) return NULL;
    }
    return error_from_errno(errno, "cannot bind it to its own symbols");
}

static oph_error *bind_reference(const struct bundle *bundle, const struct object *object,
                                 const Elf64_Rela *reference) {
    const struct definition *found = find_definition(bundle, object, reference);
    if (!found || !found->object->mapping.base) return NULL;
    char *slot = (char *)(object->mapping.base + reference->r_offset); /* NOLINT(*-int-to-ptr) */
    uint64_t addend = (uint64_t)reference->r_addend, value = 0, wanted = 0;
    memcpy(&value, slot, sizeof value);
    switch (slot_kind(reference)) {
    case SLOT_ADDRESS:
        wanted = is_in_bundle(bundle, value - addend) ? value : address_of(found) + addend;
        break;
    case SLOT_TLS_MODULE: wanted = found->object->mapping.tls_module; break;
    case SLOT_TLS_OFFSET: wanted = found->symbol->st_value + addend; break;
    default: return NULL;
    }
    if (wanted == value || is_shared_object(bundle, found)) return NULL;
    found->object->is_pinned |= found->object != object;
    return store(object, slot, wanted);
}

oph_error *bind_object(const struct bundle *bundle, const struct object *object) {
    for (int64_t i = 0; i < object->elf.references.count; i++)
        TRY(object_error(object, bind_reference(bundle, object, &object->elf.references.items[i])));
    return NULL;
}
