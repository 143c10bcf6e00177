#include "guard/meter.h"

#include <stddef.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "guard/cgroup_meter.h"
#include "os/cgroup.h"
#include "os/memory.h"
#include "os/self_files.h"

#define VAST_RLIMIT (UINT64_C(1) << 62) /* as good as none */

static hp_kernel_file machine_file, membership_file;
static hp_measurement reading;
static uint64_t rss_at_last_costly_read;

static uint64_t soft_rlimit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < VAST_RLIMIT ? limit.rlim_cur : 0;
}

/* It fades slowly, since a process that has just been kept off the CPU grows no less fast. */
static void follow_growth(void)
{
    static uint64_t rss_before, then;
    uint64_t now = hp_monotonic_ns();
    if (now - then < HP_MILLISECOND)
        return;
    uint64_t speed = hp_excess(reading.rss, rss_before) * HP_MILLISECOND / (now - then);
    reading.rss_per_ms = MAX(speed, reading.rss_per_ms * 9 / 10);
    rss_before = reading.rss;
    then = now;
}

static void read_process(void)
{
    hp_process_memory memory;
    if (hp_read_process_memory(&memory)) {
        reading.rss = reading.of[HP_LIMIT_CONFIG].used = memory.resident;
        reading.of[HP_LIMIT_ADDRESS_SPACE].used = memory.address_space;
        reading.of[HP_LIMIT_DATA].used = memory.data;
        follow_growth();
    }
    reading.of[HP_LIMIT_ADDRESS_SPACE].limit = soft_rlimit(RLIMIT_AS);
    reading.of[HP_LIMIT_DATA].limit = soft_rlimit(RLIMIT_DATA);
}

static void read_machine(void)
{
    reading.of[HP_LIMIT_MACHINE].limit = 0;
    if (reading.of[HP_LIMIT_CONFIG].limit == 0)
        hp_read_machine_memory(&machine_file, &reading.of[HP_LIMIT_MACHINE].limit, &reading.of[HP_LIMIT_MACHINE].used);
}

const hp_measurement *hp_meter_read(bool thorough)
{
    if (thorough)
        hp_self_files_keep();
    read_process();
    /* A cgroup that is full of cache keeps the same charge while the heap displaces the cache. */
    bool is_stale = thorough || hp_is_notable_change(rss_at_last_costly_read, reading.rss);
    if (is_stale) {
        rss_at_last_costly_read = reading.rss;
        read_machine();
    }
    hp_meter_read_cgroups(&reading, thorough, is_stale);
    return &reading;
}

int hp_tightest_limit(const hp_measurement *measured)
{
    int tightest = -1;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < HP_LIMITS; i++) {
        uint64_t room = hp_excess(measured->of[i].limit, measured->of[i].used);
        if (measured->of[i].limit && room < least) {
            least = room;
            tightest = i;
        }
    }
    return tightest;
}

hp_usage hp_usage_of(const hp_measurement *measured, int index)
{
    static const char *const kinds[] = {"config", "address_space", "data", "machine", "cgroup"};
    if (index < 0)
        return (hp_usage){measured->rss, measured->rss, 0, NULL};
    return (hp_usage){measured->rss, measured->of[index].used, measured->of[index].limit,
                      kinds[index < HP_LIMIT_CGROUP ? index : HP_LIMIT_CGROUP]};
}

bool hp_meter_has_moved(void)
{
    static uint64_t last_hash;
    uint64_t before = last_hash;
    return hp_read_cgroup_membership(&membership_file, &last_hash) && before != 0 && before != last_hash;
}

void hp_meter_set_soft_limit(uint64_t bytes)
{
    reading.of[HP_LIMIT_CONFIG].limit = bytes;
}

void hp_meter_close_own(void)
{
    hp_self_files_close();
    hp_kernel_file_close(&membership_file);
}

void hp_meter_close(void)
{
    hp_meter_close_own();
    hp_kernel_file_close(&machine_file);
    hp_meter_close_cgroups();
}
