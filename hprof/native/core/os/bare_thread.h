/* A thread for a snapshot's child, where libc can't start one: the fork has left its locks as they were.
 *
 * It shares its starter's thread-local variables, errno among them, so it may call nothing but what is below. It has
 * every signal but SIGSYS blocked, and ends with its process. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool hp_has_second_core(void);

/* Once in a process. False if it is refused, under a sanitizer, and on other machines than x86-64 and ARM. */
bool hp_start_bare_thread(int (*run)(void *unused));

/* Returns the bytes written, or a negated errno. */
long hp_bare_write(int fd, const void *bytes, size_t size);

/* Sleeps if `word` is `expected`, until it is woken. It may return early. A seccomp filter may kill just one of the
 * two threads: then this ends the process, with the status ENOSYS. */
void hp_bare_wait(_Atomic uint32_t *word, uint32_t expected);
void hp_bare_wake(_Atomic uint32_t *word);
