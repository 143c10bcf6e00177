/* Follows the main interpreter's collections. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Follows them while a plugin takes their events or tracking is on, and not otherwise: being called
 * for each one costs an allocation-heavy program over 1%. While only sampling is on, the collector's totals
 * are polled instead. Needs the GIL; -1 with an exception set. */
int hp_collections_settle(void);

/* If they are polled, lists those since the last poll as one, without a duration. Under the tables' lock. */
void hp_collections_poll(void);

/* For an embedder's heap too. The epilogue is given what the prologue returned. */
uint64_t hp_note_gc_prologue(uint16_t heap, uint64_t generation);
void hp_note_gc_epilogue(uint16_t heap, uint64_t generation, uint64_t collected, uint64_t began);
