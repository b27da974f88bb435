/* Memory-mapped files that may be cut short while they are in use.
 *
 * Say that a data file is truncated while a table has it mapped. The pages beyond its new end raise
 * SIGBUS when they are read, and the rest of its last page turns to zeros without any signal. Both
 * are found here:
 *
 * M1. A handler for SIGBUS puts zero pages in the place of the lost ones, so the thread goes on.
 *     A signal that is not about one of these mappings goes to the handler that was there before.
 * M2. Each mapping has a witness: 8 bytes near its end, whose value is remembered. If they are
 *     unchanged after some reads, the file was whole during those reads.
 * M3. A loss marks the whole set of mappings, which is that of one opening of a store, for good.
 *     Dead rows, indexes and cached pages may have been worked out from the zeros by then.
 *
 * So code that reads a mapping must survive its turning to zeros at any moment, and whoever returns
 * or stores a result checks the set first. Every call is thread-safe. */
#ifndef UPW_STORE_MAPPING_H
#define UPW_STORE_MAPPING_H

#include "base/buffer.h"

typedef struct mapping mapping;

typedef struct mapping_set {
    refcount refs;
    _Atomic(mapping *) lost; /* The first that was, or NULL. It stays allocated, for its name. */
    atomic_size_t count;
    /* Guarded by the lock in mapping.c. The set is listed there while it has members. */
    VEC(mapping *) members;
    struct mapping_set *next, **link;
} mapping_set;

struct mapping {
    _Atomic(const uint8_t *) witness; /* NULL until one is chosen. */
    uint64_t witnessed;
    atomic_bool has_witness;
    uint8_t *data;
    size_t size;
    mapping_set *set;
    size_t position; /* Among the set's members. */
    char name[];
};

STATUS mapping_set_new(mapping_set **out, upw_error *err);
mapping_set *mapping_set_ref(mapping_set *set);
/* Accepts NULL. */
void mapping_set_unref(mapping_set *set);

/* Takes ownership of addresses that mmap gave, whatever the outcome. Messages name
 * directory/file. */
STATUS mapping_register(mapping_set *set, void *data, size_t size, const char *directory,
                        const char *file, mapping **out, upw_error *err);
/* The 8 bytes there lie after all that will be read, and never change. The first call counts. */
void mapping_choose_witness(mapping *m, size_t offset);
/* Unmaps it. Accepts NULL. */
void mapping_free(mapping *m);

void mapping_mark_lost(const mapping *m);

/* Looks at the witness, and marks the set if it has changed. Accepts NULL. */
static inline void mapping_recheck(const mapping *m) {
    const uint8_t *witness = m ? atomic_load_explicit(&m->witness, memory_order_acquire) : NULL;
    atomic_signal_fence(memory_order_seq_cst); /* The caller's reads come first. */
    if (witness && UNLIKELY(load_u64(witness) != m->witnessed)) mapping_mark_lost(m);
}

STATUS mapping_fail(const mapping *lost, upw_error *err);

/* UPW_CORRUPT if a loss has been noticed. It costs one load. Both accept NULL. */
static inline STATUS mappings_check(mapping_set *set, upw_error *err) {
    const mapping *lost = set ? atomic_load(&set->lost) : NULL;
    return UNLIKELY(lost) ? mapping_fail(lost, err) : UPW_OK;
}
/* The same, after a look at every member. */
STATUS mappings_recheck(mapping_set *set, upw_error *err);

#endif
