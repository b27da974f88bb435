#include "lance/file/page_dictionary.h"

#include "base/hash.h"
#include "lance/file/codec.h"

/* A value of up to 16 bytes is all in its digest, so most are compared without a call. */
typedef struct digest {
    uint64_t head; /* The first 8 bytes, or all and then zeros. */
    uint64_t tail; /* The next 8 likewise; or, of a longer value, a hash. */
    size_t size;
} digest;

typedef struct finder {
    const array *values;
    dictionary_limits left;
    const uint8_t *end; /* Of the values' bytes. */
    uint16_t *slots;    /* Open addressing: an entry's number plus 1, or 0. */
    unsigned slot_bits;
    digest *digests; /* For each entry, */
    uint32_t *rows;  /* and the first row that has it. */
    size_t count;
} finder;

static inline uint64_t first_bytes(uint64_t word, size_t count) {
    return word & ~(UINT64_MAX << 4 * count << 4 * count);
}

static inline digest digest_of(slice v, const uint8_t *end) {
    if (v.size > 16) return (digest){load_u64(v.data), hash_bytes(v.data, v.size, 0), v.size};
    uint8_t padded[16] = {0};
    if (UNLIKELY(end - v.data < 16)) v.data = memcpy(padded, v.data, v.size);
    size_t in_head = MIN(v.size, 8);
    return (digest){first_bytes(load_u64(v.data), in_head),
                    first_bytes(load_u64(v.data + 8), v.size - in_head), v.size};
}

static inline size_t slot_of(digest d, unsigned slot_bits) {
    uint64_t mixed = d.head + (d.tail + d.size) * UINT64_C(0xbf58476d1ce4e5b9);
    return (mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - slot_bits);
}

static bool add_entry(finder *f, size_t slot, digest d, size_t row) {
    size_t cost = d.size + (!f->values->offsets ? 0 : type_is_large(f->values->type) ? 8 : 4);
    if (f->count == f->left.entries || cost > f->left.bytes) return false;
    f->left.bytes -= cost;
    f->digests[f->count] = d;
    f->rows[f->count] = (uint32_t)row;
    f->slots[slot] = (uint16_t)++f->count;
    return true;
}

/* `width` is that of every value, or 0 for any others than those with a loop of their own. */
static inline __attribute__((always_inline)) bool number_rows(finder *f, size_t width,
                                                              uint16_t *indices) {
    const array *a = f->values;
    const uint8_t *validity = a->validity;
    size_t mask = ((size_t)1 << f->slot_bits) - 1, number = 1;
    for (size_t row = 0; row < a->length; indices[row++] = (uint16_t)(number - 1)) {
        if (validity && !bit_get(validity, row)) continue;
        slice v =
            width ? slice_of((const uint8_t *)a->values + row * width, width) : array_value(a, row);
        digest d = width == 8   ? (digest){load_u64(v.data), 0, 8}
                   : width == 4 ? (digest){load_u32(v.data), 0, 4}
                                : digest_of(v, f->end);
        size_t slot = slot_of(d, f->slot_bits);
        for (; (number = f->slots[slot]); slot = (slot + 1) & mask) {
            const digest *e = &f->digests[number - 1];
            if (width ? e->head == d.head
                      : !((e->head ^ d.head) | (e->tail ^ d.tail) | (e->size ^ d.size)) &&
                            (d.size <= 16 || slice_equal(v, array_value(a, f->rows[number - 1]))))
                break;
        }
        if (LIKELY(number)) continue;
        if (!add_entry(f, slot, d, row)) return false;
        number = f->count;
    }
    return f->count > 0;
}

static bool number_all(finder *f, uint16_t *indices) {
    switch (f->values->width) {
    case 4: return number_rows(f, 4, indices);
    case 8: return number_rows(f, 8, indices);
    default: return number_rows(f, 0, indices);
    }
}

static upw_status make_indices(buffer *wide, size_t count, size_t entries, array **out,
                               upw_error *err) {
    unsigned bits = entries <= 256 ? 8 : 16;
    TRY(array_new(unsigned_field(bits), count, out, err));
    uint8_t *data = wide->data;
    for (size_t i = 0; bits == 8 && i < count; i++) data[i] = data[2 * i];
    (*out)->values = data;
    (*out)->owners[OWNER_VALUES] = buffer_ref(wide);
    return UPW_OK;
}

upw_status page_dictionary_build(const array *values, dictionary_limits most, array **indices,
                                 array **entries, upw_error *err) {
    *indices = *entries = NULL;
    most.entries = MIN(most.entries, MIN(values->length, (size_t)MAX_DICTIONARY_ENTRIES));
    most.entries = MIN(most.entries, most.bytes / (values->offsets ? 4 : MAX(values->width, 1)));
    if (!most.entries || array_is_all_null(values)) return UPW_OK;
    slice last = array_value(values, values->length - 1);
    finder f = {values, most, last.data + last.size, .slot_bits = 8};
    while ((size_t)1 << f.slot_bits < 4 * most.entries) f.slot_bits++;
    const field type = {.name = "", .type = values->type, .size = (int32_t)values->width};
    buffer *numbers = NULL;
    upw_status rc;
    CHECK(NEW(f.slots, (size_t)1 << f.slot_bits, err));
    CHECK(ALLOC(f.digests, most.entries, err));
    CHECK(ALLOC(f.rows, most.entries, err));
    CHECK(buffer_new(values->length * sizeof(uint16_t), &numbers, err));
    if (!number_all(&f, (uint16_t *)numbers->data)) goto done;
    CHECK(make_indices(numbers, values->length, f.count, indices, err));
    if ((rc = array_take(&type, values, f.rows, f.count, entries, err)) != UPW_OK) {
        array_unref(*indices);
        *indices = NULL;
    }
done:
    buffer_unref(numbers);
    mem_free(f.slots);
    mem_free(f.digests);
    mem_free(f.rows);
    return rc;
}
