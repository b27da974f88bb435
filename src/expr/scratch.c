#include "expr/scratch.h"

#include "base/buffer.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

/* The first block is small enough for malloc's per-thread cache. */
enum { ALIGNMENT = 16, FIRST_BLOCK_BYTES = 1008, LARGEST_BLOCK_BYTES = 256 << 10 };

typedef struct scratch_block {
    struct scratch_block *previous;
    _Alignas(ALIGNMENT) uint8_t bytes[];
} scratch_block;

typedef struct scratch_cleanup {
    struct scratch_cleanup *previous;
    void (*release)(void *);
    void *thing;
} scratch_cleanup;

static upw_status fail_limit(upw_error *err) {
    return FAIL(err, UPW_LIMIT, "the expression needs more than %d MiB of working memory",
                SCRATCH_MOST_BYTES >> 20);
}

upw_status scratch_check_room(const scratch *s, size_t size, upw_error *err) {
    return size <= SCRATCH_MOST_BYTES - s->held_bytes ? UPW_OK : fail_limit(err);
}

static upw_status charge(scratch *s, size_t size, upw_error *err) {
    TRY(scratch_check_room(s, size, err));
    s->held_bytes += size;
    return UPW_OK;
}

static upw_status add_block(scratch *s, size_t needed, upw_error *err) {
    size_t usual = MIN(MAX(s->held_bytes, FIRST_BLOCK_BYTES), LARGEST_BLOCK_BYTES);
    size_t size = MAX(needed, usual);
    TRY(charge(s, size, err));
    scratch_block *block = mem_alloc(1, sizeof *block + size);
    if (!block) return FAIL_MEMORY(err);
    ASAN_POISON_MEMORY_REGION(block->bytes, size);
    block->previous = s->blocks;
    s->blocks = block;
    s->next = block->bytes;
    s->room = size;
    return UPW_OK;
}

upw_status scratch_take(scratch *s, size_t count, size_t size, void *pointer, upw_error *err) {
    size_t exact;
    if (__builtin_mul_overflow(count, size, &exact) || exact > SCRATCH_MOST_BYTES)
        return fail_limit(err);
    size_t padded = round_up(exact, ALIGNMENT);
    if (!s->next || padded > s->room) TRY(add_block(s, padded, err));
    ASAN_UNPOISON_MEMORY_REGION(s->next, exact);
    memcpy(pointer, &s->next, sizeof s->next);
    s->next += padded;
    s->room -= padded;
    return UPW_OK;
}

upw_status scratch_own(scratch *s, void (*release)(void *), void *thing, size_t size,
                       upw_error *err) {
    scratch_cleanup *cleanup;
    upw_status rc = charge(s, size, err);
    if (rc == UPW_OK) rc = TAKE(s, cleanup, 1, err);
    if (rc != UPW_OK) {
        release(thing);
        return rc;
    }
    *cleanup = (scratch_cleanup){s->cleanups, release, thing};
    s->cleanups = cleanup;
    return UPW_OK;
}

void scratch_free(scratch *s) {
    for (scratch_cleanup *cleanup = s->cleanups; cleanup; cleanup = cleanup->previous)
        cleanup->release(cleanup->thing);
    for (scratch_block *block = s->blocks, *previous; block; block = previous) {
        previous = block->previous;
        mem_free(block);
    }
    *s = (scratch){0};
}
