#include "sampler/followed.h"

#include "base/clock.h"
#include "sampler/array.h"

#define CAPACITY 2048
#define CANDIDATES 8

/* Entry 0 ends a chain. An unused entry has no address, and is in the chain `unused`. */
static struct {
    uint16_t heads[1024];
    uint16_t unused, highest, hand;
    hp_followed at[CAPACITY + 1];
} *all;

static uint16_t *link_to(uintptr_t address)
{
    uint16_t *link = &all->heads[hp_hash(address) % Py_ARRAY_LENGTH(all->heads)];
    while (*link != 0 && all->at[*link].address != address)
        link = &all->at[*link].next;
    return link;
}

hp_followed *hp_followed_at(uintptr_t address)
{
    uint16_t index = all ? *link_to(address) : 0;
    return index ? &all->at[index] : NULL;
}

static void take_out(hp_followed *table)
{
    *link_to(table->address) = table->next;
    hp_filter_count(table->address, -1);
}

static void put_in(hp_followed *table, uintptr_t address)
{
    hp_followed *stale = hp_followed_at(address);
    if (stale != NULL)
        hp_unfollow(stale);
    table->address = address;
    table->next = 0;
    *link_to(address) = (uint16_t)(table - all->at);
    hp_filter_count(address, 1);
}

void hp_unfollow(hp_followed *table)
{
    take_out(table);
    table->address = 0;
    table->next = all->unused;
    all->unused = (uint16_t)(table - all->at);
}

void hp_followed_move(hp_followed *table, uintptr_t address)
{
    take_out(table);
    put_in(table, address);
}

/* A slow leak's table is idle for days, so its size must count for more than that. */
static double worth(const hp_followed *table, uint64_t now_ns)
{
    uint64_t idle_ns = now_ns - Py_MIN(table->changed_ns, now_ns) + HP_SECOND;
    return (double)table->size * (double)table->size * (table->count + 1) / (double)idle_ns;
}

static void make_room(uint64_t now_ns)
{
    hp_followed *least = &all->at[all->hand + 1], *end = least + CANDIDATES;
    for (hp_followed *each = least + 1; each < end; each++)
        if (worth(each, now_ns) < worth(least, now_ns))
            least = each;
    all->hand = (all->hand + CANDIDATES) % CAPACITY;
    hp_unfollow(least);
}

hp_followed *hp_follow(uintptr_t address, size_t size, uint64_t now_ns)
{
    if (all == NULL && (all = hp_pages_map(sizeof *all)) == NULL)
        return NULL;
    if (all->unused == 0 && all->highest == CAPACITY)
        make_room(now_ns);
    hp_followed *table = &all->at[all->unused ? all->unused : ++all->highest];
    all->unused = table->next;
    *table = (hp_followed){.size = size, .changed_ns = now_ns};
    put_in(table, address);
    return table;
}

void hp_followed_clear(void)
{
    for (size_t i = 1; all != NULL && i <= all->highest; i++)
        if (all->at[i].address != 0)
            hp_filter_count(all->at[i].address, -1);
    hp_followed_abandon();
}

void hp_followed_abandon(void)
{
    hp_pages_unmap(all, all ? sizeof *all : 0);
    all = NULL;
}
