// Linked into other builds' modules, so that each calls the libraries that it was built against.
//
// The loader looks for a function in the program and its libraries first, and a Python may be
// linked with the machine's zlib. When the module is loaded, this turns every call that went to
// another copy of one of our libraries back to ours.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// A program that is not linked with libdl has no use for this.
#pragma weak dladdr1
#pragma weak dlclose
#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym

#ifdef __aarch64__
enum { POINTER = R_AARCH64_ABS64, DATA = R_AARCH64_GLOB_DAT, CALL = R_AARCH64_JUMP_SLOT };
#else
enum { POINTER = R_X86_64_64, DATA = R_X86_64_GLOB_DAT, CALL = R_X86_64_JUMP_SLOT };
#endif

static ElfW(Addr) tag(const struct link_map* library, ElfW(Sxword) kind) {
    for (const ElfW(Dyn)* item = library->l_ld; item && item->d_tag; item++) {
        if (item->d_tag == kind) return item->d_un.d_val;
    }
    return 0;
}

static const char* table(const struct link_map* library, ElfW(Sxword) kind) {
    ElfW(Addr) address = tag(library, kind);
    return (const char*)(address < library->l_addr ? library->l_addr + address : address);
}

static const char* soname(const struct link_map* library) {
    ElfW(Addr) offset = library ? tag(library, DT_SONAME) : 0;
    return offset ? table(library, DT_STRTAB) + offset : "";
}

static struct link_map* library_at(const void* address) {
    Dl_info info;
    void* library = 0;
    return dladdr1(address, &info, &library, RTLD_DL_LINKMAP) ? library : 0;
}

static int is_other_copy(const void* theirs, const void* ours) {
    const char* name = soname(library_at(ours));
    // The state of libstdc++ is set up by now, and two of it do work together.
    if (!strchr(name, '~') || strstr(name, "stdc++")) return 0;
    const struct link_map* library = library_at(theirs);
    // A program that takes a function's address has an entry of its own, for a library's function.
    int is_program = library && !library->l_name[0];
    for (; library; library = is_program ? library->l_next : 0) {
        const char* other = soname(library);
        if (!strchr(other, '~') && strncmp(name, other, strcspn(name, ".") + 1) == 0) return 1;
    }
    return 0;
}

static void store(void** slot, void* value) {
    // The page stays writable, since the loader may have more to put there.
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    if (mprotect((void*)((size_t)slot / size * size), size, PROT_READ | PROT_WRITE) == 0) {
        *slot = value;
    }
}

static void rebind(const struct link_map* library, void* program) {
    void* own = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    const ElfW(Sym)* symbols = (const ElfW(Sym)*)table(library, DT_SYMTAB);
    static const ElfW(Sxword) lists[2][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (int list = 0; own && list < 2; list++) {
        const ElfW(Rela)* item = (const ElfW(Rela)*)table(library, lists[list][0]);
        for (size_t left = tag(library, lists[list][1]) / sizeof *item; left; left--, item++) {
            int kind = ELF64_R_TYPE(item->r_info);
            if (kind != POINTER && kind != DATA && kind != CALL) continue;
            const char* name =
                table(library, DT_STRTAB) + symbols[ELF64_R_SYM(item->r_info)].st_name;
            char *theirs = dlsym(program, name), *ours = theirs ? dlsym(own, name) : 0;
            if (ours && ours != theirs && is_other_copy(theirs, ours)) {
                store((void**)(library->l_addr + item->r_offset), ours + item->r_addend);
            }
        }
    }
    if (own) dlclose(own);
}

__attribute__((constructor(101))) static void use_own_symbols(void) {
    static const char here = 0;
    struct link_map* module = dladdr1 && dlopen ? library_at(&here) : 0;
    if (!module || !module->l_name[0]) return;
    void* program = dlopen(0, RTLD_LAZY);
    for (struct link_map* library = module; library; library = library->l_next) {
        if (library == module || strchr(soname(library), '~')) rebind(library, program);
    }
    dlerror();
}
