/* An arena: memory that is released all at once, such as an expression's terms, or the text made
 * for some rows. Zeroed is empty. */
#ifndef UPW_EXPR_SCRATCH_H
#define UPW_EXPR_SCRATCH_H

#include "base/mem.h"

/* Keeps nested calls of repeat() or replace() from exhausting the machine. */
enum { SCRATCH_MOST_BYTES = 512 << 20 };

typedef struct scratch {
    uint8_t *next;
    size_t room, held_bytes;
    struct scratch_block *blocks;
    struct scratch_cleanup *cleanups;
} scratch;

/* Uninitialised and aligned to 16. UPW_LIMIT beyond SCRATCH_MOST_BYTES in all. */
STATUS scratch_take(scratch *s, size_t count, size_t size, void *pointer, upw_error *err);
#define TAKE(s, pointer, count, err) scratch_take(s, count, sizeof *(pointer), &(pointer), err)

/* Calls release(thing) when the scratch is freed, or at once if this fails. The thing's `size`
 * counts towards the limit. */
STATUS scratch_own(scratch *s, void (*release)(void *), void *thing, size_t size, upw_error *err);
/* UPW_LIMIT if it could not own something of that size. */
STATUS scratch_check_room(const scratch *s, size_t size, upw_error *err);
/* Leaves it empty and usable. */
void scratch_free(scratch *s);

#endif
