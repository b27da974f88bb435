/* Allocations would take much of a lookup's time. So the values that can be peeked at share one
 * buffer with their arrays, and with the batch. */
#include "query/one_row.h"

enum { OFFSETS_BYTES = 16 };

static const _Alignas(8) uint8_t zeros[32], one = 1;

typedef struct lodging {
    buffer *owner;
    uint8_t *next;
    unsigned references; /* Those given out, which the owner's count does not have yet. */
} lodging;

/* The bytes that go in the row's array. No data if the row has to be taken instead. */
static inline slice bytes_of(const field *f, stored_cell c) {
    if (LIKELY(c.kind == CELL_BYTES)) return c.bytes;
    type_layout layout = layout_of(f->type);
    if (c.kind == CELL_ENCODED) return (slice){0};
    if (layout == LAYOUT_BITS) return slice_of(c.kind == CELL_TRUE ? &one : zeros, 1);
    if (layout == LAYOUT_VARIABLE) return slice_of(zeros, 0);
    bool is_short = layout == LAYOUT_FIXED && field_width(f) <= sizeof zeros;
    return is_short ? slice_of(zeros, field_width(f)) : (slice){0};
}

static size_t room_for(const field *f, slice value) {
    size_t size = array_struct_bytes(0) + round_up(value.size, 8);
    return size + (f->type == TYPE_FIXED_LIST ? array_struct_bytes(1) : OFFSETS_BYTES);
}

static inline void *take_room(lodging *l, size_t size) {
    void *room = l->next;
    l->next += size;
    return room;
}

static inline array *lodge(lodging *l, type_id type, uint32_t width, size_t children,
                           size_t length) {
    array *a = take_room(l, array_struct_bytes(children));
    array_init(a, type, width, children, length);
    a->in_arena = true;
    a->owners[OWNER_VALUES] = l->owner;
    l->references++;
    return a;
}

static array *lodge_value(lodging *l, const field *f, slice value) {
    array *whole = lodge(l, f->type, field_width(f), f->child_count, 1), *a = whole;
    if (f->type == TYPE_FIXED_LIST) {
        a = lodge(l, f->children->type, field_width(f->children), 0, whole->width);
        whole->children[0] = a;
    } else if (layout_of(f->type) == LAYOUT_VARIABLE) {
        uint8_t *offsets = take_room(l, OFFSETS_BYTES);
        store_u64(offsets, 0);
        store_u64(offsets + (type_is_large(f->type) ? 8 : 4), value.size);
        a->offsets = offsets;
        a->owners[OWNER_OFFSETS] = l->owner;
        l->references++;
    }
    a->values = memcpy(take_room(l, round_up(value.size, 8)), value.data, value.size);
    return whole;
}

/* Fills in the columns last peeked at, which begin with `first`. The first makes the batch too. */
static upw_status add_columns(const row_peek *p, size_t first, array **batch, upw_error *err) {
    size_t count = MIN(p->count - first, PEEKED_COLUMNS), peeked = 0;
    size_t size = first ? 0 : array_struct_bytes(p->count);
    slice values[PEEKED_COLUMNS];
    for (size_t i = 0; i < count; i++) {
        values[i] = bytes_of(p->columns[i]->field, p->cells[i]);
        if (values[i].data) size += room_for(p->columns[i]->field, values[i]);
    }
    if (size) {
        lodging l = {0};
        TRY(buffer_new(size, &l.owner, err));
        l.next = l.owner->data;
        if (!first) *batch = lodge(&l, TYPE_STRUCT, 0, p->count, 1);
        for (size_t i = 0; i < count; i++) {
            if (!values[i].data) continue;
            array *a = (*batch)->children[first + i] =
                lodge_value(&l, p->columns[i]->field, values[i]);
            if (p->cells[i].kind == CELL_NULL) {
                a->null_count = 1;
                a->validity = zeros;
            }
            peeked++;
        }
        refs_init_to(&l.owner->refs, l.references);
    }
    for (size_t i = 0; peeked < count && i < count; i++)
        if (!values[i].data)
            TRY(column_gather(p->columns[i], &p->row, 1, &(*batch)->children[first + i], err));
    return UPW_OK;
}

upw_status row_fetch(const view *v, uint32_t row, row_peek *peek, array **out, upw_error *err) {
    upw_status rc;
    array *batch = NULL;
    if (peek->view != v || peek->row != row) TRY(row_peek_at(peek, v, row, 0, err));
    CHECK(add_columns(peek, 0, &batch, err));
    for (size_t first = PEEKED_COLUMNS; first < peek->count; first += PEEKED_COLUMNS) {
        CHECK(row_peek_at(peek, v, row, first, err));
        CHECK(add_columns(peek, first, &batch, err));
    }
done:
    return array_conclude(batch, rc, out);
}
