/* The interpreter keeps some dead floats, tuples, lists, dicts and the like for reuse, unseen by any
 * allocator. While tracking that is turned off in the main interpreter, so that each object has a block,
 * and so an id, of its own. Both calls need its GIL, and may be repeated. */
#pragma once

void hp_free_lists_disable(void);
void hp_free_lists_enable(void);
