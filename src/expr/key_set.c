#include "expr/key_set.h"

#include "base/interrupt.h"
#include "base/sort.h"

enum { KEYS_BETWEEN_CHECKS = 1 << 14 };

bool key_set_add(key_set *set, const field *f, const field *value_type, const datum *value) {
    key_range equal = keys_equal_to(f, value_type, value);
    if (equal.high.side != CUT_AFTER) return true;
    if (!keys_equal(set->by_bytes, &equal.low.key, &equal.high.key)) return false;
    set->keys[set->count++] = equal.low.key;
    return true;
}

static int compare_bytes(const void *a, const void *b) {
    return sort_key_compare(true, a, b);
}

static int compare_ordinals(const void *a, const void *b) {
    return sort_key_compare(false, a, b);
}

static upw_status sort_distinct(key_set *set, upw_error *err) {
    if (set->count < 2) return UPW_OK;
    TRY(sort_interruptibly(set->keys, set->count, sizeof *set->keys,
                           set->by_bytes ? compare_bytes : compare_ordinals, err));
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++)
        if (!keys_equal(set->by_bytes, &set->keys[kept - 1], &set->keys[i]))
            set->keys[kept++] = set->keys[i];
    set->count = kept;
    return UPW_OK;
}

upw_status key_set_finish(key_set *set, scratch *memory, upw_error *err) {
    TRY(sort_distinct(set, err));
    if (set->count <= FEW_KEYS) return UPW_OK;

    /* A sparse table makes misses predictable, and small ones can afford to be very sparse. */
    size_t slots = 1024;
    while (slots < 4 * set->count) slots *= 2;
    TRY(TAKE(memory, set->slots, slots, err));
    memset(set->slots, 0, slots * sizeof *set->slots);
    set->slot_mask = slots - 1;
    for (size_t i = 0; i < set->count; i++) {
        if (i % KEYS_BETWEEN_CHECKS == KEYS_BETWEEN_CHECKS - 1) TRY(interrupt_check(err));
        size_t at = key_hash(set->by_bytes, &set->keys[i]);
        while (set->slots[at & set->slot_mask]) at++;
        set->slots[at & set->slot_mask] = (uint32_t)i + 1;
    }
    return UPW_OK;
}
