"""Puts a seccomp filter on the calling thread. As a script, runs a command that may make ORDINARY calls."""

import ctypes
import os
import re
import struct
import subprocess
import sys

KILL_PROCESS, KILL_THREAD, TRAP, REFUSE, ALLOW = 0x80000000, 0, 0x30000, 0x50001, 0x7FFF0000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _ANSWER = 0x20, 0x15, 0x45, 0x06
_CLONE_THREAD = 0x10000

# The calls of systemd's @system-service, less those that other common profiles refuse.
ORDINARY = """
    accept accept4 access alarm arch_prctl bind brk capget capset chdir chmod chown clock_getres
    clock_gettime clock_nanosleep clone clone3 close close_range connect copy_file_range creat dup dup2 dup3
    epoll_create epoll_create1 epoll_ctl epoll_ctl_old epoll_pwait epoll_pwait2 epoll_wait epoll_wait_old
    eventfd eventfd2 execve execveat exit exit_group faccessat faccessat2 fadvise64 fallocate fchdir fchmod
    fchmodat fchown fchownat fcntl fdatasync fgetxattr flistxattr flock fork fremovexattr fsetxattr fstat
    fstatfs fsync ftruncate futex futex_waitv futimesat get_robust_list get_thread_area getcpu getcwd
    getdents getdents64 getegid geteuid getgid getgroups getitimer getpeername getpgid getpgrp getpid
    getppid getpriority getrandom getresgid getresuid getrlimit getrusage getsid getsockname getsockopt
    gettid gettimeofday getuid getxattr inotify_add_watch inotify_init inotify_init1 inotify_rm_watch
    io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit ioctl ioprio_get ioprio_set kill
    lchown lgetxattr link linkat listen listxattr llistxattr lremovexattr lseek lsetxattr lstat madvise
    mbind memfd_create mkdir mkdirat mknod mknodat mlock mlock2 mlockall mmap mprotect mq_getsetattr
    mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink mremap msgctl msgget msgrcv msgsnd msync
    munlock munlockall munmap nanosleep newfstatat open openat openat2 pause pipe pipe2 poll ppoll prctl
    pread64 preadv preadv2 prlimit64 pselect6 pwrite64 pwritev pwritev2 read readahead readlink readlinkat
    readv recvfrom recvmmsg recvmsg remap_file_pages removexattr rename renameat renameat2 restart_syscall
    rmdir rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend
    rt_sigtimedwait rt_tgsigqueueinfo sched_get_priority_max sched_get_priority_min sched_getaffinity
    sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr
    sched_setparam sched_setscheduler sched_yield select semctl semget semop semtimedop sendfile sendmmsg
    sendmsg sendto set_robust_list set_thread_area set_tid_address setfsgid setfsuid setgid setgroups
    setitimer setpgid setpriority setregid setresgid setresuid setreuid setrlimit setsid setsockopt setuid
    setxattr shmat shmctl shmdt shmget shutdown sigaltstack signalfd signalfd4 socket socketpair splice stat
    statfs statx symlink symlinkat sync sync_file_range syncfs sysinfo tee tgkill time timer_create
    timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime
    times tkill truncate umask uname unlink unlinkat utime utimensat utimes vfork vmsplice wait4 waitid
    write writev
"""


def _numbers():
    command = [os.environ.get("CC", "cc"), "-E", "-dM", "-include", "sys/syscall.h", "-"]
    macros = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
    return {name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", macros)}


NUMBERS = _numbers()


def _install(rules):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    no_new_privileges, seccomp = 38, 22
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(seccomp, word(2), program, word(0), word(0)) == 0


def answer(names, action, otherwise=ALLOW):
    rules = [(_LOAD, 0, 0, 0)]
    for name in names:
        rules += [(_IF_EQUAL, 0, 1, NUMBERS[name]), (_ANSWER, 0, 0, action)]
    _install([*rules, (_ANSWER, 0, 0, otherwise)])


def answer_forks(action):
    """Threads may still be started."""
    is_fork = [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 3, NUMBERS["clone"]), (_LOAD, 0, 0, 16)]
    is_fork += [(_IF_ANY_BIT, 1, 0, _CLONE_THREAD)]
    _install([*is_fork, (_ANSWER, 0, 0, action), (_ANSWER, 0, 0, ALLOW)])


if __name__ == "__main__":
    answer([name for name in ORDINARY.split() if name in NUMBERS], ALLOW, otherwise=KILL_PROCESS)
    os.execv(sys.argv[1], sys.argv[1:])
