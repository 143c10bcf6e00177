/* Knows the threads that plugins start, and those that these start in turn. They are not the program's. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

typedef int hp_thread_maker(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* Calls `make`, which is pthread_create. For the program's own code it does nothing else. */
int hp_make_thread(hp_thread_maker *make, pthread_t *handle, const pthread_attr_t *attributes,
                   void *(*function)(void *), void *argument);

/* Whether the caller is one of them, or is running hprof's code or a plugin's. */
bool hp_caller_works_for_hprof(void);

/* Whether `test` holds for the kernel's id of any of them. No lock. */
bool hp_any_plugin_thread(bool (*test)(pid_t id, void *context), void *context);

/* In a forked child, whose one thread is the program's from then on. */
void hp_plugin_threads_forget(void);
