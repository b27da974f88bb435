#include "lance/file/levels.h"

#include "base/flags.h"

upw_status layers_init(layers *out, const leaf *l, const uint32_t *kinds, size_t count,
                       upw_error *err) {
    if (count != l->depth)
        return FAIL(err, UPW_CORRUPT, "a page has %zu layers for a type of depth %u", count,
                    l->depth);
    *out = (layers){0};
    size_t unbounded = count; /* The layers from here on have their max_def. */
    for (size_t i = count; i-- > 0;) {
        uint32_t kind = kinds[count - 1 - i];
        bool is_list = kind != LAYER_ITEM && kind != LAYER_NULLABLE_ITEM;
        if (kind < LAYER_ITEM || kind > LAYER_NULLABLE_EMPTIABLE_LIST ||
            is_list != (layout_of(l->path[i].type) == LAYOUT_LIST))
            return FAIL(err, UPW_CORRUPT, "a page has a layer of kind %u for type %s", kind,
                        field_type_name(&l->path[i]).text);
        if (is_list) {
            while (unbounded > i + 1) out->at[--unbounded].max_def = out->max_def;
            out->max_rep++;
        }
        layer *y = &out->at[i];
        y->kind = (uint8_t)kind;
        y->min_rep = out->max_rep;
        if (kind >= LAYER_NULLABLE_ITEM && kind != LAYER_EMPTIABLE_LIST)
            y->null_def = ++out->max_def;
        if (kind >= LAYER_EMPTIABLE_LIST) y->empty_def = ++out->max_def;
    }
    while (unbounded > 0) out->at[--unbounded].max_def = out->max_def;
    out->max_value_def = out->at[count - 1].max_def;
    return UPW_OK;
}

size_t levels_count_values(const layers *ls, levels lv) {
    if (!lv.def || ls->max_rep == 0) return lv.count;
    size_t count = 0;
    for (size_t i = 0; i < lv.count; i++) count += lv.def[i] <= ls->max_value_def;
    return count;
}

size_t levels_find_row(const layers *ls, levels lv, size_t row) {
    enum { STEP = 64 };
    if (!lv.rep) return MIN(row, lv.count);
    size_t i = 0;
    for (; i + STEP <= lv.count; i += STEP) {
        uint16_t starts = 0;
        for (size_t k = 0; k < STEP; k++) starts += lv.rep[i + k] == ls->max_rep;
        if (starts > row) break;
        row -= starts;
    }
    for (; i < lv.count; i++)
        if (lv.rep[i] == ls->max_rep && row-- == 0) break;
    return i;
}

static uint16_t highest(const uint16_t *level, size_t count) {
    uint16_t top = 0;
    for (size_t i = 0; level && i < count; i++) top = MAX(top, level[i]);
    return top;
}

static inline bool is_row_of(layer y, levels lv, size_t i) {
    return (!lv.rep || lv.rep[i] >= y.min_rep) & (!lv.def || lv.def[i] <= y.max_def);
}

/* A row is also null beneath a null struct, whose level is higher. */
static inline bool is_valid_in(layer y, uint16_t def) {
    return (def < y.null_def) | (def == y.empty_def);
}

/* The common case, in which every entry is a row. */
static void mark_every_entry(const uint16_t *def, size_t count, uint16_t null_def, uint8_t *bits) {
    size_t i = 0;
    for (; i + 64 <= count; i += 64) {
        uint8_t flags[64];
        for (size_t k = 0; k < 64; k++) flags[k] = def[i + k] < null_def;
        store_u64(bits + i / 8, pack_flags(flags));
    }
    for (; i < count; i++)
        if (def[i] < null_def) bit_set(bits, i);
}

/* Each row of `a` takes `stride` entries, which is 1 except above a fixed list of structs. */
static upw_status mark_nulls(layer y, levels lv, size_t stride, array *a, upw_error *err) {
    if (!y.null_def || !lv.def) return UPW_OK;
    buffer *bitmap;
    TRY(buffer_new(bit_bytes(a->length), &bitmap, err));
    memset(bitmap->data, 0, bitmap->size);
    if (a->length == lv.count && !y.empty_def) {
        mark_every_entry(lv.def, lv.count, y.null_def, bitmap->data);
    } else {
        for (size_t i = 0, row = 0; row < a->length && i < lv.count; i += stride) {
            bool is_row = is_row_of(y, lv, i);
            bitmap->data[row / 8] |= (uint8_t)((is_row & is_valid_in(y, lv.def[i])) << row % 8);
            row += is_row;
        }
    }
    upw_status rc = array_set_validity(a, bitmap->data, 0, bitmap, err);
    buffer_unref(bitmap);
    return rc;
}

upw_status levels_mark_nulls(const leaf *l, const layers *ls, levels lv, array *values,
                             upw_error *err) {
    if (values->null_count) return UPW_OK; /* A page of nothing but nulls. */
    return mark_nulls(ls->at[l->depth - 1], lv, 1, values, err);
}

/* Writes, for each row of a list, the number of its child's rows before it, and then their total.
 * `starts` has room for one more than there are entries. Returns the number of the list's rows. */
static size_t find_starts(layer list, layer child, levels lv, uint32_t *starts) {
    size_t rows = 0;
    uint32_t items = 0;
    for (size_t i = 0; i < lv.count; i++) {
        starts[rows] = items;
        rows += is_row_of(list, lv, i);
        items += is_row_of(child, lv, i);
    }
    starts[rows] = items;
    return rows;
}

static upw_status build_offsets(const layer *y, levels lv, array *list, upw_error *err) {
    uint32_t *starts;
    TRY(ALLOC(starts, lv.count + 1, err));
    list->length = find_starts(y[0], y[1], lv, starts);
    size_t count = list->length + 1;
    bool is_large = type_is_large(list->type);
    upw_status rc;
    if (starts[0] != 0 || starts[list->length] != list->children[0]->length)
        CHECK(FAIL(err, UPW_CORRUPT, "a page's levels do not match its values"));
    CHECK(buffer_new(count * (is_large ? 8 : 4), &list->owners[OWNER_OFFSETS], err));
    void *offsets = list->owners[OWNER_OFFSETS]->data;
    if (is_large)
        for (size_t i = 0; i < count; i++) ((int64_t *)offsets)[i] = starts[i];
    else
        memcpy(offsets, starts, count * 4);
    list->offsets = offsets;
done:
    mem_free(starts);
    return rc;
}

upw_status levels_wrap(const leaf *l, const layers *ls, levels lv, const array *values, size_t rows,
                       array **out, upw_error *err) {
    if (highest(lv.rep, lv.count) > ls->max_rep || highest(lv.def, lv.count) > ls->max_def ||
        (ls->max_rep && (!lv.rep || lv.count > INT32_MAX)))
        return FAIL(err, UPW_CORRUPT, "a page's levels do not match its layers");
    array *a = array_ref(values);
    upw_status rc = UPW_OK;
    size_t stride = 1;
    for (unsigned i = l->depth - 1; i-- > 0;) {
        array *parent;
        CHECK(array_new(&l->path[i], a->length, &parent, err));
        parent->children[0] = a;
        a = parent;
        if (a->type == TYPE_FIXED_LIST) {
            ASSERT(a->length % a->width == 0);
            stride *= a->width;
            a->length /= a->width;
        } else if (a->type != TYPE_STRUCT) {
            CHECK(build_offsets(&ls->at[i], lv, a, err));
        }
        CHECK(mark_nulls(ls->at[i], lv, stride, a, err));
    }
    if (a->length != rows)
        CHECK(FAIL(err, UPW_CORRUPT, "a page's levels make %zu rows, not %zu", a->length, rows));
    *out = a;
    a = NULL;
done:
    array_unref(a);
    return rc;
}
