/* Searches the fields of holders, and the native blocks behind them, for the addresses of objects.
 *
 * What it writes are guesses: a word may be stale or borrowed, and the analysis checks each against the
 * reference counts. It goes breadth first from many holders at once, so that a block goes to the nearest,
 * and so that a block of unknown size is seen to end where a neighbour's begins. */
#include "walk/hidden.h"

#include "base/pages.h"
#include "base/sanitizers.h"

#define MAX_LEADS (64 * HP_HOLDERS_AT_ONCE)
#define MAX_DEPTH 8       /* blocks between a holder and an object */
#define MAX_SHARERS 4     /* holders at the same distance from a block, as with copies of a shared_ptr */
#define LONGEST_GAP 64    /* after so many words without a pointer, the rest of a block is taken for data */
#define LONGEST_BLIND 24  /* after so many without an object, a block of unknown size is taken to have ended */
/* Each object that few others refer to earns the search more words. So it gets through a long list of
 * callbacks, but soon leaves a library's own vast structures, which point to classes and names. */
#define FEW_REFERENCES 4
#define WORDS_PER_FIND 32
#define WORDS_PER_UNKNOWN 8 /* what it costs to learn that no allocator knows of a block */
/* Stale pointers may lead each search to the same vast array. These bound the table whatever they lead to.
 * The rows of only one word in so many are counted, which takes little memory. */
#define COUNTED_WORDS 16
#define MAX_ROWS_PER_WORD 4
#define LONGEST_DOUBTFUL_BLOCK 4096
#define MAX_ROWS_PER_OBJECT 4
/* The room that a search must see to be free, for its own tables. It gives all of it back. */
#define ROOM_PER_LEAD 128
#define LEAST_LEADS (MAX_LEADS / 8)

typedef struct {
    hp_span block;
    uint32_t route;  /* a hash of the offsets that led here */
    uint16_t holder; /* an index */
    uint8_t depth;
    bool is_blind;   /* the block's end is not known */
    uint32_t doubt;  /* how far into such blocks the way here has gone, in words */
} lead;

typedef union {
    struct {
        uint16_t holder;
        uint8_t depth, count;
        uint32_t is_open; /* to holders at any distance */
    };
    uint64_t packed;
} visits;

static struct {
    PyObject *const *holders;
    lead *leads;
    size_t added, taken, capacity;
    int64_t words_left;
    uint64_t finds;
    hp_map visits; /* by a block's start */
    hp_map rows;   /* by a word's address, over all searches so far */
} search;

static void end_search(void)
{
    hp_map_free(&search.visits);
    hp_pages_unmap(search.leads, search.capacity * sizeof *search.leads);
    search.leads = NULL;
}

void hp_forget_searches(void)
{
    end_search();
    hp_map_free(&search.rows);
}

static void add_lead(lead next)
{
    if (next.depth > MAX_DEPTH || search.added == search.capacity)
        return;
    uint64_t *slot = hp_map_slot(&search.visits, next.block.start);
    visits so_far = {.packed = *slot};
    if (so_far.depth > 0 && so_far.holder == next.holder)
        return;
    if (so_far.count > 0 && ((so_far.depth != next.depth && !so_far.is_open) || so_far.count == MAX_SHARERS))
        return;
    so_far.holder = next.holder, so_far.depth = next.depth, so_far.count++;
    *slot = so_far.packed;
    search.leads[search.added++] = next;
}

/* False if the word has all the rows that it may have. */
HP_READS_ANY_MEMORY
static bool write_guess(const lead *way, const void *place, PyObject *target)
{
    bool is_counted = ((uintptr_t)place * UINT64_C(0x9E3779B97F4A7C15) >> 40) % COUNTED_WORDS == 0;
    if (is_counted && ++*hp_map_slot(&search.rows, (uintptr_t)place) > MAX_ROWS_PER_WORD) {
        search.words_left -= 2 * COUNTED_WORDS * WORDS_PER_FIND; /* more than its likes have earned */
        return false;
    }
    if (hp_walk.hidden.rows > hp_walk.objects.rows * MAX_ROWS_PER_OBJECT)
        return false;
    PyObject *holder = search.holders[way->holder];
    hp_name library = hp_name_of(hp_type_of(holder)->hidden.library);
    hp_table *table = &hp_walk.hidden;
    hp_table_put_address(table, 0, holder);
    hp_table_put_address(table, 1, target);
    hp_table_put_address(table, 2, place);
    hp_table_put(table, 3, way->route >> 11);
    hp_table_put(table, 4, way->depth);
    hp_table_put(table, 5, way->doubt);
    hp_table_put(table, 6, library);
    hp_table_end_row(table);
    hp_reach(target);
    if (hp_refcount(target) <= FEW_REFERENCES) {
        search.finds++;
        search.words_left += WORDS_PER_FIND;
    }
    return true;
}

/* A block that points back to its wrapper may keep that alive for others who reach it, as PyTorch's do. */
static void open_to_others(const lead *from)
{
    if (from->depth > 0)
        *hp_map_slot(&search.visits, from->block.start) = (visits){{from->holder, from->depth, 0, true}}.packed;
}

/* A holder's list of weak references holds none of them. */
HP_READS_ANY_MEMORY
static bool may_be_held(const lead *from, const void *place, PyObject *target)
{
    PyObject *holder = search.holders[from->holder];
    return !hp_is_immortal(target) && place != (char *)holder + Py_TYPE(holder)->tp_weaklistoffset &&
           !hp_is_marked(&hp_walk.own, target);
}

HP_READS_ANY_MEMORY
static void follow(const lead *from)
{
    const uintptr_t *words = (const uintptr_t *)from->block.start;
    size_t count = (from->block.end - from->block.start) / 8;
    count = from->doubt > 0 ? Py_MIN(count, LONGEST_DOUBTFUL_BLOCK) : count;
    size_t longest_gap = from->depth == 0 ? count : from->is_blind ? LONGEST_BLIND : LONGEST_GAP;
    for (size_t i = 0, gap = 0; i < count && gap++ < longest_gap; i++, hp_heartbeat++) {
        if (from->depth > 0 && search.words_left-- <= 0)
            return;
        if (from->is_blind && i > 0 && hp_map_get(&search.visits, (uintptr_t)(words + i)) != 0)
            return;
        if (!hp_is_address((void *)words[i]))
            continue;
        lead next = *from;
        next.route = (from->route ^ (uint32_t)(i + 1)) * UINT32_C(0x9E3779B1);
        hp_pointee kind = hp_pointee_of(words[i], &next.block);
        /* The end of a vector may be the start of a neighbour's, whose own pointer to it comes earlier. */
        next.doubt += from->is_blind || kind == HP_TO_UNKNOWN ? (uint32_t)i + 1 : 0;
        if (words[i] == (uintptr_t)search.holders[from->holder])
            open_to_others(from);
        else if (kind == HP_TO_OBJECT && may_be_held(from, words + i, (PyObject *)words[i])) {
            if (!write_guess(&next, words + i, (PyObject *)words[i]) && from->depth > 0)
                return;
        } else if (kind == HP_TO_BLOCK || kind == HP_TO_UNKNOWN) {
            next.depth++;
            next.is_blind = kind == HP_TO_UNKNOWN;
            search.words_left -= next.is_blind ? WORDS_PER_UNKNOWN : 0;
            add_lead(next);
        }
        if (kind == HP_TO_OBJECT || (kind != HP_TO_NOTHING && !from->is_blind))
            gap = 0;
    }
}

static void follow_leads(void *Py_UNUSED(context))
{
    while (search.taken < search.added)
        follow(&search.leads[search.taken++]);
}

/* When memory has run out, a search is shallower, or is left out. */
static bool make_room(void)
{
    for (search.capacity = MAX_LEADS; search.capacity >= LEAST_LEADS; search.capacity /= 2) {
        void *room = hp_pages_map(search.capacity * ROOM_PER_LEAD);
        if (room != NULL) {
            hp_pages_unmap(room, search.capacity * ROOM_PER_LEAD);
            return (search.leads = hp_pages_map(search.capacity * sizeof *search.leads)) != NULL;
        }
    }
    return false;
}

uint64_t hp_search_from(PyObject *const *holders, size_t count, uint64_t words)
{
    if (!make_room())
        return 0;
    search.holders = holders;
    search.taken = search.finds = 0;
    search.words_left = (int64_t)words;
    for (search.added = 0; search.added < count; search.added++) {
        uintptr_t holder = (uintptr_t)holders[search.added];
        const hp_type *type = hp_type_of(holders[search.added]);
        search.leads[search.added] = (lead){
            .block = {holder + type->hidden.from, holder + type->hidden.to}, .holder = (uint16_t)search.added};
    }
    /* A fault costs the rest of one block. */
    while (!hp_attempt(follow_leads, NULL) && hp_walk.writer->error == 0)
        continue;
    end_search();
    return search.finds;
}
