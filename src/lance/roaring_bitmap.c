/* A bitmap has a container for each high half of its members, in rising order:
 *
 *   u32 12346, u32 count      or, with runs:   u16 12347, u16 count - 1, a bit for each container
 *   count x (u16 high half, u16 members - 1)                             that is made of runs
 *   count x u32 offset        absent with runs and fewer than 4 containers
 *   the containers: runs      u16 n, n x (u16 first, u16 length - 1)
 *                   array     sorted u16, for up to 4096 members
 *                   bits      8192 bytes */
#include "lance/roaring_bitmap.h"

#include <inttypes.h>

#include "base/bits.h"

enum {
    COOKIE_PLAIN = 12346,
    COOKIE_RUNS = 12347,
    CONTAINER_BITS = 1 << 16,
    CONTAINER_BYTES = CONTAINER_BITS / 8,
    LARGEST_ARRAY = 4096,
};

typedef struct cursor {
    slice rest;
    const uint8_t *run_flags, *descriptions;
    uint32_t count;
} cursor;

typedef struct container {
    enum { RUNS, ARRAY, BITS } kind;
    uint64_t base;
    uint32_t members;
    uint32_t spans; /* Runs, or members of an array. */
    const uint8_t *data;
} container;

static const uint8_t *take(cursor *c, size_t size) {
    if (size > c->rest.size) return NULL;
    const uint8_t *start = c->rest.data;
    c->rest = slice_of(start + size, c->rest.size - size);
    return start;
}

static bool read_header(slice data, cursor *c) {
    *c = (cursor){.rest = data};
    const uint8_t *cookie = take(c, 4);
    if (cookie && load_u16(cookie) == COOKIE_RUNS) {
        c->count = load_u16(cookie + 2) + 1u;
        if (!(c->run_flags = take(c, bit_bytes(c->count)))) return false;
    } else {
        if (!cookie || load_u32(cookie) != COOKIE_PLAIN || !take(c, 4)) return false;
        c->count = load_u32(cookie + 4);
    }
    bool has_offsets = !c->run_flags || c->count >= 4;
    c->descriptions = take(c, (size_t)c->count * (has_offsets ? 8 : 4));
    return c->descriptions != NULL;
}

static bool read_container(cursor *c, uint32_t i, container *out) {
    const uint8_t *description = c->descriptions + (size_t)i * 4;
    if (i && load_u16(description) <= load_u16(description - 4)) return false;
    out->base = (uint64_t)load_u16(description) << 16;
    out->spans = out->members = load_u16(description + 2) + 1u;
    if (c->run_flags && bit_get(c->run_flags, i)) {
        const uint8_t *runs = take(c, 2);
        if (!runs) return false;
        out->kind = RUNS;
        out->spans = load_u16(runs);
        out->data = take(c, out->spans * 4);
    } else {
        out->kind = out->members <= LARGEST_ARRAY ? ARRAY : BITS;
        out->data = take(c, out->kind == ARRAY ? out->members * 2 : CONTAINER_BYTES);
    }
    return out->data != NULL;
}

/* A member of an array is a span of one. */
static void read_span(const container *k, uint32_t i, uint32_t *first, uint32_t *end) {
    *first = load_u16(k->data + i * (k->kind == RUNS ? 4 : 2));
    *end = *first + 1 + (k->kind == RUNS ? load_u16(k->data + i * 4 + 2) : 0);
}

static bool decode_container(const container *k, uint64_t *words, uint64_t bits) {
    if (k->base >= bits) return false;
    uint32_t limit = MIN(bits - k->base, CONTAINER_BITS), members = 0;
    words += k->base / 64;
    if (k->kind == BITS) {
        bits_copy(words, 0, k->data, 0, limit);
        members = bits_count(k->data, 0, limit);
        return members == k->members && !bits_count(k->data, limit, CONTAINER_BITS - limit);
    }
    for (uint32_t i = 0, first, end, floor = 0; i < k->spans; i++, floor = end) {
        read_span(k, i, &first, &end);
        if (first < floor || end > limit) return false;
        if (end - first == 1)
            bit_set(words, first);
        else
            bits_fill(words, first, end - first, true);
        members += end - first;
    }
    return members == k->members;
}

upw_status bitmap_decode(slice data, uint64_t *words, uint64_t bits, size_t *used, upw_error *err) {
    cursor c;
    if (!read_header(data, &c)) return FAIL(err, UPW_CORRUPT, "it is not a Roaring bitmap");
    for (uint32_t i = 0; i < c.count; i++) {
        container k;
        if (!read_container(&c, i, &k) || !decode_container(&k, words, bits))
            return FAIL(err, UPW_CORRUPT,
                        "container %u of the bitmap is malformed, or goes beyond %" PRIu64 " rows",
                        i, bits);
    }
    *used = data.size - c.rest.size;
    return UPW_OK;
}

bool bitmap_may_contain(slice data, uint32_t value) {
    cursor c;
    if (!read_header(data, &c)) return true;
    uint32_t low = value % CONTAINER_BITS;
    for (uint32_t i = 0; i < c.count; i++) {
        container k;
        if (!read_container(&c, i, &k)) return true;
        if (k.base != value - low) continue;
        if (k.kind == BITS) return bit_get(k.data, low);
        for (uint32_t span = 0, first, end; span < k.spans; span++) {
            read_span(&k, span, &first, &end);
            if (low >= first && low < end) return true;
        }
    }
    return false;
}

static uint32_t count_members(const uint64_t *words, uint64_t bits, uint64_t base) {
    return bits_count(words, base, MIN(bits - base, CONTAINER_BITS));
}

static upw_status encode_container(const uint64_t *words, uint32_t limit, uint32_t members,
                                   bytes *out, upw_error *err) {
    size_t start = out->size;
    TRY(bytes_append_zeros(out, members <= LARGEST_ARRAY ? members * 2 : CONTAINER_BYTES, err));
    uint8_t *to = out->data + start;
    if (members > LARGEST_ARRAY) {
        bits_copy(to, 0, words, 0, limit);
        return UPW_OK;
    }
    for (uint32_t w = 0; members; w++)
        for (uint64_t word = words[w]; word && members; word &= word - 1, members--, to += 2)
            store_u16(to, w * 64 + __builtin_ctzll(word));
    return UPW_OK;
}

/* No runs are written, since early Lance releases cannot read them. */
upw_status bitmap_encode(const uint64_t *words, uint64_t bits, bytes *out, upw_error *err) {
    uint32_t count = 0;
    for (uint64_t base = 0; base < bits; base += CONTAINER_BITS)
        count += count_members(words, bits, base) > 0;
    size_t start = out->size, description = start + 8;
    TRY(bytes_append_zeros(out, 8 + (size_t)count * 8, err));
    store_u32(out->data + start, COOKIE_PLAIN);
    store_u32(out->data + start + 4, count);
    for (uint64_t base = 0; base < bits; base += CONTAINER_BITS) {
        uint32_t members = count_members(words, bits, base);
        if (!members) continue;
        store_u16(out->data + description, base >> 16);
        store_u16(out->data + description + 2, members - 1);
        store_u32(out->data + description + (size_t)count * 4, out->size - start);
        description += 4;
        TRY(encode_container(words + base / 64, MIN(bits - base, CONTAINER_BITS), members, out,
                             err));
    }
    return UPW_OK;
}
