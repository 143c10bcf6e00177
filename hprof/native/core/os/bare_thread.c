#include "os/bare_thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/sanitizers.h"

#define AS_A_THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM)

#define LONGEST_WAIT_NS 200000000

/* The kernel clears each when its thread ends. */
static _Atomic pid_t starter_lives = 1, thread_lives = 1;

/* A system call that leaves errno alone. */
static long call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    (void)number, (void)first, (void)second, (void)third, (void)fourth;
    return -ENOSYS;
#endif
}

bool hp_has_second_core(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) > 1 : errno == EINVAL; /* too many */
}

bool hp_start_bare_thread(int (*run)(void *unused))
{
    static _Alignas(16) char stack[16 * 1024];
    if (HP_HAS_SANITIZER || call(SYS_futex, (long)&thread_lives, FUTEX_WAKE_PRIVATE, 1, 0) < 0 ||
        call(SYS_set_tid_address, (long)&starter_lives, 0, 0, 0) < 0)
        return false;
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSYS); /* blocked, a seccomp filter's refusal would end the process */
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool has_started =
        clone(run, stack + sizeof stack, AS_A_THREAD | CLONE_CHILD_CLEARTID, NULL, NULL, NULL, &thread_lives) > 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

long hp_bare_write(int fd, const void *bytes, size_t size)
{
    return call(SYS_write, fd, (long)bytes, (long)size, 0);
}

void hp_bare_wait(_Atomic uint32_t *word, uint32_t expected)
{
    static const struct timespec longest = {.tv_nsec = LONGEST_WAIT_NS};
    call(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, expected, (long)&longest);
    if (starter_lives == 0 || thread_lives == 0)
        call(SYS_exit_group, ENOSYS, 0, 0, 0);
}

void hp_bare_wake(_Atomic uint32_t *word)
{
    call(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, 1, 0);
}
