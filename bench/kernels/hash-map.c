// The C twin of hash-map.flan: one flat array, linear probing, no tombstones, and at least half of it empty.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 20000 };

// A slot holds its key plus one, so that zeroed memory is empty.
typedef struct { int64_t key, value; } Slot;
typedef struct { Slot *slots; int64_t mask, shift, count; } Table;

static uint64_t seed = 88172645463325252;

static int64_t random_key(int64_t range) {
    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    return ((int64_t)(seed >> 32) * range >> 32) * 7919;
}

static inline int64_t home(const Table *t, int64_t stored) {
    uint64_t h = (uint64_t)stored * 0x9e3779b97f4a7c15;
    return (h ^ h >> 32) * 0xd6e8feb86659fd93 >> t->shift;
}

static inline Slot *search(const Table *t, int64_t stored) {
    int64_t i = home(t, stored);
    while (t->slots[i].key != 0 && t->slots[i].key != stored)
        i = (i + 1) & t->mask;
    return &t->slots[i];
}

static void grow(Table *t) {
    Table old = *t;
    t->mask = 2 * old.mask + 1;
    t->shift--;
    t->slots = calloc(t->mask + 1, sizeof(Slot));
    for (int64_t i = 0; i <= old.mask; i++)
        if (old.slots[i].key != 0)
            *search(t, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

static inline int64_t *entry(Table *t, int64_t key) {
    Slot *slot = search(t, key + 1);
    if (slot->key == 0) {
        if (2 * t->count > t->mask) {
            grow(t);
            slot = search(t, key + 1);
        }
        *slot = (Slot){key + 1, 0};
        t->count++;
    }
    return &slot->value;
}

static inline void remove_key(Table *t, int64_t key) {
    int64_t gap = search(t, key + 1) - t->slots;
    if (t->slots[gap].key == 0)
        return;
    for (int64_t i = (gap + 1) & t->mask; t->slots[i].key != 0; i = (i + 1) & t->mask)
        if (((i - home(t, t->slots[i].key)) & t->mask) >= ((i - gap) & t->mask)) {
            t->slots[gap] = t->slots[i];
            gap = i;
        }
    t->slots[gap].key = 0;
    t->count--;
}

static void exercise(int64_t n, int64_t range) {
    Table table = {calloc(8, sizeof(Slot)), 7, 61, 0};
    int64_t found = 0, total = 0;
    for (int64_t i = 0; i < n; i++)
        if ((i & 3) == 3)
            remove_key(&table, random_key(range));
        else
            *entry(&table, random_key(range)) = i;
    for (int64_t i = 0; i < n; i++) {
        const Slot *slot = search(&table, random_key(range) + 1);
        if (slot->key != 0)
            found += slot->value;
    }
    for (int64_t i = 0; i < n; i++)
        ++*entry(&table, random_key(range));
    for (int64_t i = 0; i <= table.mask; i++)
        if (table.slots[i].key != 0)
            total += (table.slots[i].key - 1) ^ table.slots[i].value;
    int64_t largest = table.count;
    for (int64_t i = 0; i < n; i++)
        remove_key(&table, random_key(range));
    printf("range %" PRId64 ": %" PRId64 " keys, found %" PRId64 ", total %" PRId64 ", %" PRId64 " left\n",
           range, largest, found, total, table.count);
    free(table.slots);
}

int main(int argc, char **argv) {
    int64_t n = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE;
    exercise(n, 1000);
    exercise(n, 50000);
    exercise(n, n);
    return 0;
}
