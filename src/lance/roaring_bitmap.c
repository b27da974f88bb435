/* The CRoaring of Debian 12 (0.2.66) needs three precautions with bytes from a file. It takes the
 * number of containers as signed; it prints when the input is cut short, unless that has been ruled
 * out first; and it never checks that members rise, so overlapping runs could make a walk endless.
 */
#include "lance/roaring_bitmap.h"

#include <inttypes.h>
#include <roaring/roaring.h>

#include "base/bits.h"

enum { PLAIN_COOKIE = 12346, MAX_BITMAP_CONTAINERS = 1 << 16, ROWS_AT_ONCE = 4096 };

/* The bytes of the bitmap that `data` starts with, or 0 if there is no whole one. */
static size_t measure(slice data) {
    if (data.size < 2 * sizeof(uint32_t)) return 0;
    if (load_u32(data.data) == PLAIN_COOKIE && load_u32(data.data + 4) > MAX_BITMAP_CONTAINERS)
        return 0;
    return roaring_bitmap_portable_deserialize_size((const char *)data.data, data.size);
}

typedef struct decoding {
    uint64_t *words;
    uint64_t next, end; /* The range that the next member must lie in. */
} decoding;

static bool take_member(uint32_t member, void *context) {
    decoding *d = context;
    if (member < d->next || member >= d->end) return false;
    bit_set(d->words, member);
    d->next = (uint64_t)member + 1;
    return true;
}

upw_status bitmap_decode(slice data, uint64_t *words, uint64_t bits, size_t *used, upw_error *err) {
    *used = measure(data);
    if (!*used) return FAIL(err, UPW_CORRUPT, "it is not a Roaring bitmap, or is cut short");
    roaring_bitmap_t *set =
        roaring_bitmap_portable_deserialize_safe((const char *)data.data, *used);
    if (!set) return FAIL_MEMORY(err);
    decoding d = {.end = bits};
    d.words = words;
    bool intact = roaring_iterate(set, take_member, &d);
    roaring_bitmap_free(set);
    if (intact) return UPW_OK;
    return FAIL(err, UPW_CORRUPT, "the bitmap is out of order, or goes beyond %" PRIu64 " rows",
                bits);
}

bool bitmap_may_contain(slice data, uint32_t value) {
    size_t size = measure(data);
    roaring_bitmap_t *set =
        size ? roaring_bitmap_portable_deserialize_safe((const char *)data.data, size) : NULL;
    if (!set) return true;
    bool contained = roaring_bitmap_contains(set, value);
    roaring_bitmap_free(set);
    return contained;
}

/* No runs are made, since early Lance releases cannot read them. */
upw_status bitmap_encode(const uint64_t *words, uint64_t bits, bytes *out, upw_error *err) {
    roaring_bitmap_t *set = roaring_bitmap_create();
    if (!set) return FAIL_MEMORY(err);
    uint32_t rows[ROWS_AT_ONCE];
    for (uint64_t first = 0; first < bits; first += ROWS_AT_ONCE) {
        size_t count = bits_to_rows(words + first / 64, MIN(bits - first, ROWS_AT_ONCE),
                                    (uint32_t)first, rows);
        roaring_bitmap_add_many(set, count, rows);
    }
    upw_status rc = bytes_reserve(out, roaring_bitmap_portable_size_in_bytes(set), err);
    if (rc == UPW_OK)
        out->size += roaring_bitmap_portable_serialize(set, (char *)out->data + out->size);
    roaring_bitmap_free(set);
    return rc;
}
