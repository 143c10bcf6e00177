/* Installs and removes sets of hooks. The GIL guards all of it. */
#include "sampler/sampler.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/ordering.h"
#include "compat/control_lock.h"
#include "sampler/blocks.h"
#include "sampler/control.h"
#include "sampler/hooks.h"
#include "sampler/lock.h"
#include "sampler/peak.h"
#include "service/service.h"

#define ALL_DOMAINS ((1u << HP_DOMAINS) - 1)

HP_COUNTER(removed, "hooks.removed_by_another_tool")
HP_COUNTER(failed, "hooks.not_installed")

static unsigned users;

/* The sets that were in the allocators' chains at the last check, and what was on top then. */
static bool is_in_use[HP_HOOK_SETS];
static PyMemAllocatorEx top[HP_DOMAINS];

/* Whether what is on top differs from the last check. */
static bool reread_top(void)
{
    bool has_changed = false;
    for (int domain = 0; domain < HP_DOMAINS; domain++) {
        PyMemAllocatorEx now;
        PyMem_GetAllocator(domain, &now);
        has_changed |= memcmp(&now, &top[domain], sizeof now) != 0;
        top[domain] = now;
    }
    return has_changed;
}

static PyMemAllocatorEx hooks_of(int number, int domain)
{
    const hp_hook_set *set = &hp_hook_sets[number];
    bool is_lean = set->is_lean && domain != PYMEM_DOMAIN_RAW;
    PyMemAllocatorEx hooks = is_lean ? hp_lean_hooks[domain] : hp_full_hooks[number][domain];
    hooks.ctx = set->beneath[domain].ctx;
    hooks.free = is_lean ? set->beneath[domain].free : hooks.free;
    return hooks;
}

static void put_on_top(int number)
{
    hp_order_stores(); /* a thread without the GIL may call a hook at once, which needs what is beneath it */
    hp_stop_other_threads();
    for (int domain = 0; domain < HP_DOMAINS; domain++) {
        top[domain] = hooks_of(number, domain);
        PyMem_SetAllocator(domain, &top[domain]);
    }
    hp_resume_other_threads();
}

/* The set that is on top in every domain, or -1. */
static int set_on_top(void)
{
    for (int number = 0; number < HP_HOOK_SETS; number++) {
        bool is_on_top = true;
        for (int domain = 0; domain < HP_DOMAINS; domain++)
            is_on_top &= top[domain].malloc == hooks_of(number, domain).malloc;
        if (is_on_top)
            return number;
    }
    return -1;
}

/* Sets `is_in_use`, and returns a bit for each set that requests of all three domains reach. */
static unsigned find_sets(void)
{
    unsigned reached = 0, whole = 0;
    for (int domain = 0; domain < HP_DOMAINS; domain++)
        reached |= hp_probe(&top[domain], HP_SMALL_BLOCK + 1);
    if (reached == HP_PROBE_FAILED)
        return reached;
    for (int number = 0; number < HP_HOOK_SETS; number++) {
        unsigned domains = reached >> number * HP_DOMAINS & ALL_DOMAINS;
        is_in_use[number] = domains != 0;
        whole |= (unsigned)(domains == ALL_DOMAINS) << number;
    }
    return whole;
}

/* Told by behaviour: it has no context, and asks the raw allocator for large blocks and for no others. */
static bool is_pymalloc(const PyMemAllocatorEx *allocator)
{
    hp_probe(allocator, HP_SMALL_BLOCK); /* a new arena would ask for its own books */
    return allocator->ctx == NULL && hp_probe(allocator, HP_SMALL_BLOCK) == 0 &&
           hp_probe(allocator, HP_SMALL_BLOCK + 1) == 1u << PYMEM_DOMAIN_RAW;
}

static int add_set(void)
{
    int number = 0;
    while (number < HP_HOOK_SETS && is_in_use[number])
        number++;
    if (number == HP_HOOK_SETS)
        return -1;
    hp_hook_set *set = &hp_hook_sets[number];
    if (memcmp(set->beneath, top, sizeof top) != 0) /* a thread may still be in the hooks of an earlier start */
        memcpy(set->beneath, top, sizeof top);
    set->is_on_pymalloc = set->is_lean = false;
    is_in_use[number] = true;
    hp_hook_arenas();
    put_on_top(number);
    set->is_on_pymalloc = number == 0 && is_pymalloc(&set->beneath[PYMEM_DOMAIN_MEM]) &&
                            is_pymalloc(&set->beneath[PYMEM_DOMAIN_OBJ]);
    return number;
}

static void remove_sets_on_top(void)
{
    for (int number; (number = set_on_top()) >= 0; is_in_use[number] = false)
        for (int domain = HP_DOMAINS - 1; domain >= 0; domain--) {
            top[domain] = hp_hook_sets[number].beneath[domain];
            PyMem_SetAllocator(domain, &top[domain]);
        }
}

static bool needs_every_free(void)
{
    hp_lock_tables();
    bool has_small_blocks = hp_live_blocks.needing_free_hook != 0;
    hp_unlock_tables();
    return users & HP_FOR_TRACKING || has_small_blocks ||
           (hp_sampling.interval != 0 && hp_sampling.interval < HP_LEAST_LEAN_INTERVAL);
}

/* The pump's round calls hp_hooks_settle. */
static uint64_t ask_for_a_check(void)
{
    hp_pump_wake();
    return 100 * HP_MILLISECOND;
}

/* A tool beneath takes our hooks away when it puts back what it found. Its hooks have a context. */
static void watch_if_removable(int number)
{
    static bool is_watching;
    bool is_removable = number >= 0 && hp_hook_sets[number].beneath[PYMEM_DOMAIN_OBJ].ctx != NULL;
    if (is_removable != is_watching) {
        is_watching = is_removable;
        (is_removable ? hp_watcher_add : hp_watcher_remove)(ask_for_a_check);
    }
}

/* The set that does the work now, given the one that did. -1 if there is none. */
static int choose_set(int working)
{
    if (users == 0) {
        remove_sets_on_top();
        hp_tables_drop_followed();
        return -1;
    }
    int number = set_on_top();
    if (number < 0 && working >= 0 && !(hp_hook_sets[working].is_lean && needs_every_free()))
        return working;
    if (number < 0 && (number = add_set()) < 0)
        return -1;
    bool is_lean = hp_hook_sets[number].is_on_pymalloc && !needs_every_free();
    if (is_lean != hp_hook_sets[number].is_lean) {
        hp_hook_sets[number].is_lean = is_lean;
        put_on_top(number);
    }
    return number;
}

bool hp_hooks_settle(void)
{
    static int working = -1;
    if (reread_top()) {
        unsigned whole = find_sets();
        if (working >= 0 && !(whole >> working & 1)) {
            hp_count(&removed, 1);
            HP_LOSING_SAMPLES(hp_tables_drop_python_blocks());
            working = -1;
        }
    }
    int number = working = choose_set(working);
    if (users != 0 && number < 0)
        hp_count(&failed, 1);
    watch_if_removable(number);
    return users == 0 || number >= 0;
}

void hp_hooks_want(hp_hook_user user, bool wanted)
{
    users = wanted ? users | user : users & ~(unsigned)user;
    hp_hooks_settle();
}
