/* Hooks on the dynamic loader, to patch new libraries and to hand out hooks in place of real functions.
 *
 * dlopen and dlsym look at their return address: it picks the RUNPATH, $ORIGIN and where RTLD_NEXT
 * starts. So their hooks only choose a function, and jump to it with the caller's frame untouched. */
#include <dlfcn.h>
#include <string.h>

#include "base/self.h"
#include "interpose/imports.h"
#include "interpose/libraries.h"

static void *(*real_dlopen)(const char *, int);
static int (*real_dlclose)(void *);
static void *(*real_dlsym)(void *, const char *);
static void (*real_ffi_call)(void *, void *, void *, void **);

static HP_THREAD_LOCAL bool has_searched; /* for a library, since its last dlsym */

#if defined(__x86_64__)
#define JUMP_TO_CHOICE(choose)                                                                               \
    "endbr64\n push %rdi\n .cfi_adjust_cfa_offset 8\n push %rsi\n .cfi_adjust_cfa_offset 8\n"                \
    "push %rax\n .cfi_adjust_cfa_offset 8\n call " choose "\n pop %rsi\n .cfi_adjust_cfa_offset -8\n"        \
    "pop %rsi\n .cfi_adjust_cfa_offset -8\n pop %rdi\n .cfi_adjust_cfa_offset -8\n jmp *%rax\n"
#elif defined(__aarch64__)
#define JUMP_TO_CHOICE(choose)                                                                               \
    "hint 34\n stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n .cfi_offset 29, -32\n"                    \
    ".cfi_offset 30, -24\n stp x0, x1, [sp, 16]\n bl " choose "\n mov x16, x0\n ldp x0, x1, [sp, 16]\n"      \
    "ldp x29, x30, [sp], 32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n br x16\n"
#else
#define JUMP_TO_CHOICE(choose) "" /* never installed */
#endif

/* Defines hook_NAME, which passes its two arguments to choose_NAME and then to the function that returns. */
#define CHOOSING_HOOK(name)                                                                                  \
    __attribute__((visibility("hidden"))) void hook_##name(void);                                            \
    __asm__(".pushsection .text\n .p2align 4\n .globl hook_" #name "\n .hidden hook_" #name "\n"             \
            ".type hook_" #name ", %function\n hook_" #name ":\n .cfi_startproc\n"                           \
            JUMP_TO_CHOICE("hp_choose_" #name) ".cfi_endproc\n .size hook_" #name ", .-hook_" #name "\n .popsection")

static void *open_and_patch(const char *path, int mode)
{
    void *handle = real_dlopen(path, mode);
    hp_libraries_catch_up();
    return handle;
}

/* A library that is searched for is patched later: at the next dlsym, or by the watcher. */
__attribute__((used)) void *hp_choose_dlopen(const char *path)
{
    bool is_same_for_any_caller = path && strchr(path, '/') && !strchr(path, '$');
    has_searched |= path && !is_same_for_any_caller;
    return is_same_for_any_caller ? (void *)open_and_patch : (void *)real_dlopen;
}
CHOOSING_HOOK(dlopen);

static void *find_hook(void *handle, const char *name)
{
    return hp_hook_for(real_dlsym(handle, name), hp_patched_families());
}

__attribute__((used)) void *hp_choose_dlsym(void *handle, const char *name)
{
    /* Wrappers ask for RTLD_NEXT from inside their malloc, where nothing else is safe. */
    if (handle == RTLD_NEXT)
        return (void *)real_dlsym;
    if (has_searched) {
        has_searched = false;
        hp_libraries_catch_up();
    }
    /* With two allocators, which of them RTLD_DEFAULT finds depends on the caller. */
    bool is_same_for_any_caller = handle != RTLD_DEFAULT || hp_malloc_is_libc();
    bool wants_hook = is_same_for_any_caller && name && hp_is_hooked_name(name, hp_patched_families());
    return wants_hook ? (void *)find_hook : (void *)real_dlsym;
}
CHOOSING_HOOK(dlsym);

static int hook_dlclose(void *handle)
{
    int result = real_dlclose(handle);
    hp_libraries_catch_up();
    return result;
}

/* ctypes keeps the functions that it looked up before profiling began. */
static void hook_ffi_call(void *signature, void *function, void *result, void **arguments)
{
    real_ffi_call(signature, hp_hook_for(function, hp_patched_families()), result, arguments);
}

const hp_import hp_loader_imports[] = {
    HP_IMPORT("dlopen", HP_LOADER, dlopen),
    HP_IMPORT("dlsym", HP_LOADER, dlsym),
    HP_IMPORT("dlclose", HP_LOADER, dlclose),
    HP_IMPORT("ffi_call", HP_FFI_CALL, ffi_call),
    {0},
};
