#include "walk/duplicates.h"

#define MOST_SAMPLES 4096
#define SLOTS (2 * MOST_SAMPLES)
#define END_BYTES 96 /* are hashed at each end of a long value, and as many in between */
/* Long values are compared in full until that has taken so many bytes, and one in so many of the heap's. */
#define COMPARED_BYTES (8 << 20)
#define COMPARED_SHARE 64
#define LONGEST_COMPARED (64 << 20)

/* The column `doubt`, as in docs/internals/dump-format.md. */
typedef enum { CERTAIN, UNCHECKED, REFUTED } doubt;

typedef struct {
    PyObject *object;
    uint32_t row, twin; /* counted from 1 */
    uint32_t size, hash;
    uint32_t value; /* the same for samples that are equal */
    uint16_t fingerprint; /* is kept, so that nothing can fault while the samples are being changed */
    uint8_t doubt;
} sample;

_Static_assert(HP_FILTER_BITS <= 16, "a fingerprint must fit in a sample");

struct hp_duplicates hp_duplicates;

static sample samples[MOST_SAMPLES];
/* For each hash, the place of the latest sample plus one. Earlier ones with that hash no longer wait. */
static uint16_t slots[SLOTS];
static struct {
    size_t count;
    uint64_t interval, random, compared_bytes;
    uint32_t values;
} state;

static uint64_t mix(uint64_t a, uint64_t b)
{
    a = (a ^ b) * UINT64_C(0x9E3779B97F4A7C15);
    return a ^ a >> 32;
}

uint64_t hp_hash_of_value(const char *data, size_t size)
{
    uint64_t hash = size * UINT64_C(0xC2B2AE3D27D4EB4F), word = 0;
    if (size < 8) {
        for (size_t i = 0; i < size; i++)
            word = word << 8 | (uint8_t)data[i];
        return mix(mix(hash, word), 0);
    }
    size_t tail = 0;
    if (size > HP_LONGEST_HASHED) {
        for (size_t i = 0; i < END_BYTES; i += 8)
            hash = mix(mix(hash, hp_word_at(data + i)), hp_word_at(data + (size - 8) / END_BYTES * (i + 4)));
        tail = size - END_BYTES;
    }
    for (size_t i = tail; i < size - 8; i += 8)
        hash = mix(hash, hp_word_at(data + i));
    return mix(mix(hash, hp_word_at(data + size - 8)), 0);
}

static hp_buffer value_of(PyObject *object)
{
    if (PyBytes_CheckExact(object))
        return (hp_buffer){PyBytes_AS_STRING(object), (size_t)Py_SIZE(object)};
    return (hp_buffer){PyUnicode_DATA(object), (size_t)PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object)};
}

/* A count that has reached its top stays there. */
static void count_in_filter(const sample *each, int change)
{
    uint8_t *count = &hp_duplicates.filter[each->fingerprint];
    if (*count != UINT8_MAX)
        *count = (uint8_t)(*count + change);
}

static bool waits(const sample *each)
{
    return each->twin == 0 && each->doubt == CERTAIN;
}

static uint16_t *slot_of(uint32_t hash)
{
    size_t i = hash % SLOTS;
    while (slots[i] != 0 && samples[slots[i] - 1].hash != hash)
        i = (i + 1) % SLOTS;
    return &slots[i];
}

static int64_t next_gap(void)
{
    return (int64_t)(state.interval / 2 + hp_next_random(&state.random) * (state.interval >> 10) / (1 << 22));
}

void hp_duplicates_begin(void)
{
    if (state.count > 0) { /* else their pages need not be touched */
        memset(slots, 0, sizeof slots);
        memset(hp_duplicates.filter, 0, sizeof hp_duplicates.filter);
    }
    memset(&state, 0, sizeof state);
    state.interval = HP_FIRST_INTERVAL;
    hp_duplicates.countdown = next_gap();
}

/* Doubles the interval, and keeps the samples that it would have taken. */
static void thin_out(void)
{
    uint64_t old_interval = state.interval;
    state.interval *= 2;
    memset(slots, 0, sizeof slots);
    size_t kept = 0;
    int64_t countdown = next_gap();
    for (const sample *each = samples; each < samples + state.count; each++) {
        if (each->size < state.interval) {
            if ((countdown -= (int64_t)Py_MAX(each->size, old_interval)) >= 0) {
                if (waits(each))
                    count_in_filter(each, -1);
                continue;
            }
            countdown += next_gap();
        }
        samples[kept] = *each;
        *slot_of(each->hash) = (uint16_t)(kept + 1);
        kept++;
    }
    state.count = kept;
}

/* For two objects with the same hash. */
static doubt compare(PyObject *one, PyObject *other)
{
    hp_buffer a = value_of(one), b = value_of(other);
    if (Py_TYPE(one) != Py_TYPE(other) || a.size != b.size ||
        (PyUnicode_CheckExact(one) && PyUnicode_KIND(one) != PyUnicode_KIND(other)))
        return REFUTED;
    if (a.size > HP_LONGEST_HASHED) {
        if (a.size > LONGEST_COMPARED ||
            state.compared_bytes > COMPARED_BYTES + hp_walk.described_bytes / COMPARED_SHARE)
            return UNCHECKED;
        state.compared_bytes += a.size;
    }
    return memcmp(a.start, b.start, a.size) == 0 ? CERTAIN : REFUTED;
}

/* One that is as large as the interval is always sampled, and leaves the countdown as it was. */
static bool takes_sample(void)
{
    if (hp_walk.row.size >= state.interval) {
        hp_duplicates.countdown += (int64_t)hp_walk.row.size;
        return true;
    }
    if (hp_duplicates.countdown >= 0)
        return false;
    hp_duplicates.countdown += next_gap();
    return true;
}

/* Reading a long value would bring it back from swap. And pages of zeros may never have been touched, so that
 * reading them would make them look resident. */
static bool may_be_absent(const char *data, size_t size)
{
    static const char zeros[64];
    return size > 4096 && (hp_walk.request->is_partly_in_swap || memcmp(data, zeros, sizeof zeros) == 0);
}

void hp_compare_with_samples(PyObject *object, const char *data, size_t size)
{
    bool is_sampled = takes_sample();
    if (hp_walk.row.size > UINT32_MAX || hp_walk.row.flags & (HP_IS_OWN | HP_IS_SAMPLED) ||
        may_be_absent(data, size))
        return;
    uint32_t row = (uint32_t)hp_walk.objects.rows + 1, value = 0;
    uint32_t hash = (uint32_t)hp_hash_of_value(data, size) + PyBytes_CheckExact(object);
    uint16_t *slot = slot_of(hash);
    sample *latest = *slot ? &samples[*slot - 1] : NULL;
    if (latest != NULL && (is_sampled || waits(latest))) {
        doubt found = compare(latest->object, object);
        if (waits(latest)) {
            count_in_filter(latest, -1);
            latest->doubt = (uint8_t)found;
            latest->twin = found == REFUTED ? 0 : row;
        }
        value = found == REFUTED ? 0 : latest->value;
    }
    if (!is_sampled)
        return;
    uint16_t fingerprint = (uint16_t)hp_fingerprint(data, size);
    sample *taken = &samples[state.count++];
    *taken = (sample){object, row, 0, (uint32_t)hp_walk.row.size, hash, value ? value : ++state.values,
                      fingerprint, CERTAIN};
    *slot = (uint16_t)state.count;
    count_in_filter(taken, 1);
    while (state.count == MOST_SAMPLES)
        thin_out();
}

/* A dump does without these tables, rather than fail for them. */
bool hp_open_if_room(hp_table *table, const char *name, const hp_column *columns, int count)
{
    if (hp_walk.writer->error != 0)
        return false;
    bool is_open = hp_table_open(table, hp_walk.writer, name, columns, count);
    hp_walk.writer->error = 0;
    return is_open;
}

uint64_t hp_most_bytes_of_duplicates(void)
{
    return 512 + 24 * state.count;
}

void hp_write_duplicates(void)
{
    static const hp_column columns[] = {
        {"node", HP_DELTA}, {"bytes", HP_VARINT}, {"value", HP_VARINT}, {"twin", HP_VARINT}, {"doubt", HP_VARINT},
    };
    static hp_table table;
    if (state.count == 0 || !hp_open_if_room(&table, "duplicates", columns, Py_ARRAY_LENGTH(columns)))
        return;
    for (const sample *each = samples; each < samples + state.count; each++) {
        hp_table_put_delta(&table, 0, each->row);
        hp_table_put(&table, 1, Py_MAX(each->size, state.interval));
        hp_table_put(&table, 2, each->value);
        hp_table_put(&table, 3, each->twin);
        hp_table_put(&table, 4, each->doubt);
        hp_table_end_row(&table);
    }
    hp_table_close(&table);
}
