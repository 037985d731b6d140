// The part of every binding that does not depend on its headers.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

// The loader has made addresses of the entries that are places in this library.
static ElfW(Addr) dynamic_entry(ElfW(Sxword) tag) {
    for (const ElfW(Dyn)* entry = _DYNAMIC; entry->d_tag; entry++) {
        if (entry->d_tag == tag) return entry->d_un.d_ptr;
    }
    return 0;
}

// The version that the linker chose for a symbol, if any.
static const char* version_of(size_t symbol) {
    const ElfW(Half)* versions = (const ElfW(Half)*)dynamic_entry(DT_VERSYM);
    const char* file = __ehdr_start + dynamic_entry(DT_VERNEED);  // this one stays an offset
    for (size_t files = dynamic_entry(DT_VERNEEDNUM); files; files--) {
        const ElfW(Verneed)* need = (const ElfW(Verneed)*)file;
        const char* item = file + need->vn_aux;
        for (size_t items = need->vn_cnt; items; items--) {
            const ElfW(Vernaux)* version = (const ElfW(Vernaux)*)item;
            if (version->vna_other == (versions[symbol] & 0x7fff)) {
                return (const char*)dynamic_entry(DT_STRTAB) + version->vna_name;
            }
            item += version->vna_next;
        }
        file += need->vn_next;
    }
    return NULL;
}

static void rebind(const ElfW(Rela) * relocations, size_t size) {
    const ElfW(Sym)* symbols = (const ElfW(Sym)*)dynamic_entry(DT_SYMTAB);
    const char* names = (const char*)dynamic_entry(DT_STRTAB);
    for (size_t at = 0; at < size / sizeof *relocations; at++) {
        size_t index = ELF64_R_SYM(relocations[at].r_info);
        int type = ELF64_ST_TYPE(symbols[index].st_info);
        int is_defined = symbols[index].st_shndx != SHN_UNDEF;
        // A header may define a variable that the library has too, and uses.
        if (!index || type == STT_TLS || (is_defined && type != STT_OBJECT)) continue;
        const char *name = names + symbols[index].st_name, *version = version_of(index);
        // The C library is the process's own, with any malloc that has been put before it.
        if (version && !strncmp(version, "GLIBC_", 6)) continue;
        char* found = version ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
        if (!found && is_defined) continue;
        char** slot = (char**)(__ehdr_start + relocations[at].r_offset);
        char* wanted = found ? found + relocations[at].r_addend : NULL;
        if (*slot != wanted) {
            size_t within_page = (size_t)slot % getpagesize();
            mprotect((char*)slot - within_page, within_page + sizeof *slot, PROT_READ | PROT_WRITE);
            *slot = wanted;
        }
    }
}

// A C program takes each symbol from the first library that it was linked with. The loader looks in
// Python and its libraries before ours, so we look again. What we do not find becomes null.
// RTLD_DEEPBIND would do as much, but cannot be used under another malloc or a sanitizer.
__attribute__((constructor(101))) static void bind_as_a_program_would(void) {
    rebind((const ElfW(Rela)*)dynamic_entry(DT_RELA), dynamic_entry(DT_RELASZ));
    rebind((const ElfW(Rela)*)dynamic_entry(DT_JMPREL), dynamic_entry(DT_PLTRELSZ));
    dlerror();
}

// `start` if a NUL follows it in memory that can be read, and else null. A char* may be a handle,
// or a buffer that ends with its mapping.
__attribute__((no_sanitize_address)) const char* extdeps_if_string(const char* start) {
    for (const char* at = start;;) {
        // The kernel reads the new mask before it finds fault with the -1, and changes nothing.
        const char* page = at - (size_t)at % 4096;
        if (!page || (syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) && errno == EFAULT)) {
            return NULL;
        }
        if (memchr(at, 0, page + 4096 - at)) return start;
        at = page + 4096;
    }
}
