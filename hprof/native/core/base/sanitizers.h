/* What the sanitizers have to be told. In other builds all of this does nothing. */
#pragma once

#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HP_HAS_SANITIZER 1
/* For a function that looks at memory which is not its own, such as an allocator's headers. */
#define HP_READS_ANY_MEMORY __attribute__((no_sanitize("address", "thread")))
#else
#define HP_HAS_SANITIZER 0
#define HP_READS_ANY_MEMORY
#endif

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

#define HP_FORBID(start, size) ASAN_POISON_MEMORY_REGION(start, size)
#define HP_ALLOW(start, size) ASAN_UNPOISON_MEMORY_REGION(start, size)
#define HP_IS_FORBIDDEN(address) __asan_address_is_poisoned(address)
#else
#define HP_FORBID(start, size) ((void)(start), (void)(size))
#define HP_ALLOW(start, size) ((void)(start), (void)(size))
#define HP_IS_FORBIDDEN(address) 0
#endif

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

#define HP_HAS_THREAD_SANITIZER 1
/* For a lock whose code is the interpreter's, which TSan does not watch. */
#define HP_TELL_OF_LOCKING(lock) __tsan_acquire(lock)
#define HP_TELL_OF_UNLOCKING(lock) __tsan_release(lock)
#else
#define HP_HAS_THREAD_SANITIZER 0
#define HP_TELL_OF_LOCKING(lock) ((void)0)
#define HP_TELL_OF_UNLOCKING(lock) ((void)0)
#endif

/* A snapshot's child has a stack of its own, and no other thread to race with. */
static inline void hp_tell_sanitizer_of_child(void *stack, size_t size)
{
    (void)stack, (void)size;
#if defined(__SANITIZE_ADDRESS__)
    __sanitizer_start_switch_fiber(&(void *){0}, stack, size);
    __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
#elif defined(__SANITIZE_THREAD__)
    void __tsan_ignore_thread_begin(void);
    __tsan_ignore_thread_begin();
#endif
}
