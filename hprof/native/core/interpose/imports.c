#include "compat/python.h"

#include "interpose/imports.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/counters.h"
#include "base/sanitizers.h"

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, VARIABLE = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2, VARIABLE = -3 }; /* nothing is patched */
#endif

HP_COUNTER(unpatched, "native.imports_not_patched")

hp_range hp_interpreter_code;

static const hp_import *const lists[] = {hp_heap_imports, hp_mapping_imports, hp_loader_imports};
#define EACH_IMPORT(import)                                                                                  \
    for (size_t list = 0; list < Py_ARRAY_LENGTH(lists); list++)                                             \
        for (const hp_import *import = lists[list]; import->name; import++)

static hp_range libc, allocator;
static char program_path[PATH_MAX];
static bool begins_a_name[256][4]; /* by first letter and the low bits of the second: rules out most names */

static bool *name_filter(const char *name)
{
    return &begins_a_name[(uint8_t)name[0]][name[0] ? name[1] & 3 : 0];
}

static const hp_import *import_named(const char *name)
{
    if (*name_filter(name))
        EACH_IMPORT(import)
            if (import->name[0] == name[0] && strcmp(import->name, name) == 0)
                return import;
    return NULL;
}

/* Up to libc, libraries are listed in the order that the loader searches them. dlsym would not do: for a
 * function whose address the program takes, it gives the program's own stub, which leads back to the hook. */
static int resolve_in(struct dl_phdr_info *library, size_t Py_UNUSED(size), void *Py_UNUSED(context))
{
    hp_image image;
    if (!hp_image_of(&image, library))
        return 0;
    if (hp_image_function(&image, "_PyEval_EvalFrameDefault") && hp_interpreter_code.end == 0)
        hp_interpreter_code = hp_library_range(library);
    if (hp_image_function(&image, "gnu_get_libc_version") && libc.end == 0)
        libc = hp_library_range(library);
    bool is_allocator = allocator.end == 0 && hp_image_function(&image, "malloc");
    if (is_allocator)
        allocator = hp_library_range(library);
    EACH_IMPORT(import) {
        /* The C++ library's `new` calls malloc, where it is seen. Only an allocator's own needs a hook. */
        bool may_define = import->family == HP_CXX_HEAP ? is_allocator : import->family != HP_FOREIGN_CALL;
        if (*import->real == NULL && may_define)
            *import->real = hp_image_function(&image, import->name);
    }
    return 0;
}

const char *hp_program_path(void)
{
    return program_path;
}

/* At load, where the loader is in use anyway. */
__attribute__((constructor)) static void resolve(void)
{
    if (readlink("/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        strcpy(program_path, "python");
    dl_iterate_phdr(resolve_in, NULL);
    EACH_IMPORT(import)
        *name_filter(import->name) |= *import->real != NULL || import->family == HP_FOREIGN_CALL;
}

bool hp_malloc_is_libc(void)
{
    return allocator.start == libc.start;
}

bool hp_is_hooked_name(const char *name)
{
    const hp_import *import = import_named(name);
    return import && *import->real && import->family != HP_FOREIGN_CALL;
}

void *hp_hook_for(void *function)
{
    /* Every call through ctypes asks, and most are for other libraries. */
    if (hp_range_has(libc, (uintptr_t)function) || hp_range_has(allocator, (uintptr_t)function))
        EACH_IMPORT(import)
            if (*import->real == function)
                return import->hook;
    return function;
}

typedef struct {
    const struct dl_phdr_info *library;
    hp_image image;
    hp_range range, read_only; /* the second is what the loader protected after relocating */
    bool is_unprotected;
    unsigned spared; /* a bit for each family that is left alone */
} patching;

typedef void slot_visitor(patching *, const hp_import *, _Atomic(void *) *slot, bool is_unbound);

static bool is_in_writable_segment(const struct dl_phdr_info *library, uintptr_t offset)
{
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return segment->p_flags & PF_W;
    }
    return false;
}

static void each_slot(patching *job, slot_visitor *visit)
{
    const hp_image *image = &job->image;
    for (int table = 0; table < 2; table++) {
        for (size_t i = 0; i < image->relocations[table].count; i++) {
            const Elf64_Rela *row = &image->relocations[table].rows[i];
            int type = (int)ELF64_R_TYPE(row->r_info);
            if (type != CALL_SLOT && type != ADDRESS_SLOT && type != VARIABLE)
                continue;
            const Elf64_Sym *symbol = &image->symbols[ELF64_R_SYM(row->r_info)];
            if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
                continue;
            const hp_import *import = import_named(image->strings + symbol->st_name);
            if (!import || row->r_offset % sizeof(void *) || !is_in_writable_segment(job->library, row->r_offset))
                continue;
            _Atomic(void *) *slot = (void *)(image->bias + row->r_offset);
            /* Until its first call, a lazily bound slot leads to a stub in the library itself. */
            uintptr_t target = (uintptr_t)*slot;
            bool is_own_definition = symbol->st_shndx != SHN_UNDEF && target == image->bias + symbol->st_value;
            visit(job, import, slot, type == CALL_SLOT && hp_range_has(job->range, target) && !is_own_definition);
        }
    }
}

static void replace(patching *job, _Atomic(void *) *slot, void *expected, void *wanted)
{
    hp_range pages = job->read_only;
    if (hp_range_has(pages, (uintptr_t)slot) && !job->is_unprotected) {
        job->is_unprotected = mprotect((void *)pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE) == 0;
        if (!job->is_unprotected) {
            hp_count(&unpatched, 1);
            return;
        }
    }
    atomic_compare_exchange_strong(slot, &expected, wanted); /* the library may assign to a variable */
}

/* RTLD_DEEPBIND binds a library to libc's malloc in spite of a preloaded one. Its slots that are
 * still unbound will go the same way, so they must not be led to the other allocator. */
static void spare_if_bound_to_libc(patching *job, const hp_import *import, _Atomic(void *) *slot,
                                   bool Py_UNUSED(is_unbound))
{
    if (import->family == HP_HEAP && *slot != *import->real && hp_range_has(libc, (uintptr_t)*slot))
        job->spared |= 1u << HP_HEAP | 1u << HP_CXX_HEAP;
}

static void patch_slot(patching *job, const hp_import *import, _Atomic(void *) *slot, bool is_unbound)
{
    void *target = *slot;
    if (job->spared >> import->family & 1) {
        if (target == import->hook)
            replace(job, slot, target, *import->real);
        return;
    }
    if (import->family == HP_FOREIGN_CALL) {
        /* There may be several copies of libffi, and the one that matters is that of ctypes. */
        if (is_unbound || !hp_image_function(&job->image, "PyInit__ctypes"))
            return;
        if (*import->real == NULL)
            *import->real = target;
    }
    bool wraps_libc = hp_range_has(job->range, (uintptr_t)*import->real) && job->range.start != libc.start;
    if (*import->real && !wraps_libc && (target == *import->real || is_unbound))
        replace(job, slot, target, import->hook);
}

static hp_range read_only_pages(const struct dl_phdr_info *library)
{
    uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            return (hp_range){start & page_mask, (start + segment->p_memsz) & page_mask};
    }
    return (hp_range){0};
}

static unsigned families_to_spare(const patching *job)
{
    if (hp_range_has(job->range, (uintptr_t)&libc) || hp_range_has(job->range, getauxval(AT_BASE)))
        return ~0u; /* hprof, and the loader */
    if (HP_HAS_THREAD_SANITIZER && job->range.start == libc.start)
        return ~0u; /* it allocates for a new thread before instrumented code may run there */
    /* An allocator's own mappings hold blocks that are counted already. It and the unwinder also
     * call out while they hold locks that taking a sample may need. */
    if (job->range.start == allocator.start && !hp_malloc_is_libc())
        return HP_MEMORY_FAMILIES;
    return strstr(job->image.path, "/libgcc_s") ? HP_MEMORY_FAMILIES : 0;
}

void hp_imports_patch(const struct dl_phdr_info *library, unsigned families)
{
    patching job = {.library = library, .range = hp_library_range(library), .read_only = read_only_pages(library)};
    if (!hp_image_of(&job.image, library) || (job.spared = families_to_spare(&job)) == ~0u)
        return;
    job.spared |= ~families;
    if (!hp_malloc_is_libc() && job.range.start != libc.start)
        each_slot(&job, spare_if_bound_to_libc);
    each_slot(&job, patch_slot);
    if (job.is_unprotected)
        mprotect((void *)job.read_only.start, job.read_only.end - job.read_only.start, PROT_READ);
}
