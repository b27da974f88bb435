/* Reference counts, for immutable things that threads share. */
#ifndef UPW_BASE_REFS_H
#define UPW_BASE_REFS_H

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_uint refcount;

static inline void refs_init(refcount *refs) {
    atomic_init(refs, 1);
}

/* For something that no other thread has yet. */
static inline void refs_init_to(refcount *refs, unsigned count) {
    atomic_init(refs, count);
}

static inline void refs_add(refcount *refs) {
    atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* True when the caller holds the only reference. */
static inline bool refs_sole(refcount *refs) {
    return atomic_load_explicit(refs, memory_order_acquire) == 1;
}

/* True when that was the last reference. */
static inline bool refs_drop(refcount *refs) {
    return refs_sole(refs) || atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

#endif
