#include "code/reported.h"

#include <stdint.h>

#include "base/pages.h"

static const void **slots; /* owned; open addressing, at most half full */
static size_t capacity, count;

static const void **slot_of(const void *code)
{
    size_t index = (uintptr_t)code * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    while (slots[index & (capacity - 1)] && slots[index & (capacity - 1)] != code)
        index++;
    return &slots[index & (capacity - 1)];
}

static bool grow(void)
{
    size_t old_capacity = capacity, wanted = capacity ? 2 * capacity : 4096;
    const void **old = slots, **larger = hp_pages_map(wanted * sizeof *slots);
    if (larger == NULL)
        return false;
    slots = larger;
    capacity = wanted;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i] != NULL)
            *slot_of(old[i]) = old[i];
    hp_pages_unmap(old, old_capacity * sizeof *slots);
    return true;
}

bool hp_reported_add(const void *code)
{
    if (count > 0 && *slot_of(code) != NULL)
        return false;
    if (count < capacity / 2 || grow()) {
        *slot_of(code) = code;
        count++;
    }
    return true;
}

bool hp_reported_remove(const void *code)
{
    if (count == 0 || *slot_of(code) == NULL)
        return false;
    size_t index = (size_t)(slot_of(code) - slots);
    slots[index] = NULL;
    count--;
    /* Those that follow may have been pushed past this slot. */
    for (const void *next; (next = slots[++index & (capacity - 1)]) != NULL;) {
        slots[index & (capacity - 1)] = NULL;
        *slot_of(next) = next;
    }
    return true;
}

void hp_reported_clear(void)
{
    hp_pages_unmap(slots, capacity * sizeof *slots);
    slots = NULL;
    capacity = count = 0;
}
