/* The constants of an IN list, as sort keys. */
#ifndef UPW_EXPR_KEY_SET_H
#define UPW_EXPR_KEY_SET_H

#include "base/hash.h"
#include "expr/scratch.h"
#include "expr/sort_key.h"

/* Up to this many keys are tried in turn, and have no hash table. */
enum { FEW_KEYS = 8 };

typedef struct key_set {
    datum *keys; /* Distinct and rising. */
    size_t count;
    bool by_bytes;
    bool has_null;   /* Then a value that is not among the keys gives NULL rather than FALSE. */
    uint32_t *slots; /* Linear probing: 1 + a position in `keys`, or 0. At most a quarter full. */
    size_t slot_mask;
} key_set;

/* Adds the key of type `f` that equals a value, if there is one; `keys` must have room. False if
 * several do, as when a float meets a long decimal. */
bool key_set_add(key_set *set, const field *f, const field *value_type, const datum *value);
/* Finishes a set whose first four members are filled in, with keys in any order and repeated. */
STATUS key_set_finish(key_set *set, scratch *memory, upw_error *err);

static inline uint64_t key_hash(bool by_bytes, const datum *key) {
    if (by_bytes) return hash_bytes(key->text.data, key->text.size, 0);
    return hash_u64((uint64_t)key->exact + 3 * (uint64_t)(key->exact >> 64));
}

static inline bool keys_equal(bool by_bytes, const datum *a, const datum *b) {
    return by_bytes ? slice_equal(a->text, b->text) : a->exact == b->exact;
}

static inline bool key_set_has(const key_set *set, const datum *key) {
    if (!set->slots) {
        for (size_t i = 0; i < set->count; i++)
            if (keys_equal(set->by_bytes, &set->keys[i], key)) return true;
        return false;
    }
    for (size_t at = key_hash(set->by_bytes, key);; at++) {
        uint32_t slot = set->slots[at & set->slot_mask];
        if (!slot) return false;
        if (keys_equal(set->by_bytes, &set->keys[slot - 1], key)) return true;
    }
}

#endif
