/* The two clocks. Both are safe in hooks, signal handlers and the snapshot child. */
#pragma once

#include <stdint.h>
#include <time.h>

#define HP_MILLISECOND UINT64_C(1000000)
#define HP_SECOND UINT64_C(1000000000)

static inline uint64_t hp_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * HP_SECOND + (uint64_t)now.tv_nsec;
}

/* For every time that leaves the process: comparable with time.time_ns(). */
static inline uint64_t hp_unix_ns(void)
{
    return hp_read_clock(CLOCK_REALTIME);
}

/* For deadlines and durations. */
static inline uint64_t hp_monotonic_ns(void)
{
    return hp_read_clock(CLOCK_MONOTONIC);
}
