/* The full-zip layout: each entry's levels and value lie together.
 *
 * An entry is a control word of 0, 1, 2 or 4 bytes, rep << def_bits | def, and then its value. A
 * value of fixed width is there even for a null. One of variable width follows its length, and only
 * if it is not null. Unless all rows have one size, a second buffer has the offset of each row and
 * of the end, in whatever width fills it. Without levels, a flat page is a plain C array. */
#include "lance/file/decoder.h"
#include "lance/file/fixed_width.h"
#include "lance/file/levels.h"
#include "lance/file/wanted_bytes.h"

enum { ENTRIES, ROW_OFFSETS };

typedef struct full_zip {
    page base;
    layers layers;
    codec values;
    unsigned def_bits, control_bytes;
    unsigned length_bytes; /* 0 for values of a fixed width. */
    unsigned offset_bytes; /* 0 for rows of one size. */
    size_t value_bytes;    /* 0 for values of variable width. */
    bool is_plain;         /* Each value lies as it does in an array. */
    bool only_nulls;       /* Entries are levels alone, as Lance 0.38 sometimes wrote them. */
} full_zip;

/* Where the rows [start, end) lie among the entries. */
static inline upw_status locate(const full_zip *z, size_t start, size_t end, extent *out,
                                upw_error *err) {
    size_t scale = z->base.leaf->scale, width = z->offset_bytes;
    if (width == 0) {
        size_t stride = (z->control_bytes + z->value_bytes) * scale;
        *out = (extent){start * stride, (end - start) * stride};
        return UPW_OK;
    }
    slice from, to;
    TRY(page_bytes(&z->base, ROW_OFFSETS, start * scale * width, width, &from, err));
    TRY(page_bytes(&z->base, ROW_OFFSETS, end * scale * width, width, &to, err));
    out->offset = load_unsigned(from.data, width);
    out->size = load_unsigned(to.data, width) - out->offset;
    return UPW_OK;
}

static inline upw_status row_bytes(const full_zip *z, size_t start, size_t end, slice *out,
                                   upw_error *err) {
    extent at;
    TRY(locate(z, start, end, &at, err));
    return page_bytes(&z->base, ENTRIES, at.offset, at.size, out, err);
}

typedef struct zip_entry {
    uint32_t rep, def;
    bool has_slot; /* It takes a place among the values. */
    slice value;   /* No data if none is stored. */
} zip_entry;

/* Takes an entry from the front of `rest`. */
static inline upw_status next_entry(const full_zip *z, slice *rest, zip_entry *out,
                                    upw_error *err) {
    size_t used = z->control_bytes;
    if (UNLIKELY(used > rest->size)) return FAIL(err, UPW_CORRUPT, "a row ends inside an entry");
    uint32_t control = used ? (uint32_t)load_unsigned(rest->data, used) : 0;
    *out = (zip_entry){control >> z->def_bits, control & ((1u << z->def_bits) - 1)};
    out->has_slot = out->def <= z->layers.max_value_def;
    if (z->length_bytes ? out->def == 0 : out->has_slot) {
        uint64_t size = z->value_bytes;
        if (z->length_bytes && z->length_bytes <= rest->size - used)
            size = load_unsigned(rest->data + used, z->length_bytes);
        used += z->length_bytes;
        if (UNLIKELY(!range_fits(used, size, rest->size)))
            return FAIL(err, UPW_CORRUPT, "a row ends inside a value");
        out->value = slice_of(rest->data + used, size);
        used += size;
    }
    *rest = slice_of(rest->data + used, rest->size - used);
    return UPW_OK;
}

static bool is_dense(const full_zip *z) {
    return z->is_plain && z->control_bytes == 0 && z->offset_bytes == 0;
}

static upw_status peek_cell(page *p, size_t row, stored_cell *out, upw_error *err) {
    const full_zip *z = (const full_zip *)p;
    const value_shape *shape = &p->leaf->shape;
    if (shape->list_depth > 1) return UPW_OK;
    if (is_dense(z)) {
        out->kind = CELL_BYTES;
        return page_bytes(p, ENTRIES, row * z->value_bytes, z->value_bytes, &out->bytes, err);
    }
    slice stored;
    zip_entry e;
    TRY(row_bytes(z, row, row + 1, &stored, err));
    TRY(next_entry(z, &stored, &e, err));
    if (e.def) {
        out->kind = CELL_NULL;
        return UPW_OK;
    }
    if (z->is_plain) return page_make_cell(p, e.value, out, err);
    /* Lance gives every vector an item bitmap if any vector is null. */
    size_t items = shape->items[1];
    if (z->values.validity_mask && z->values.kind == CODEC_FLAT && z->value_bytes &&
        shape->layout == LAYOUT_FIXED && bits_count(e.value.data, 0, items) == items)
        *out =
            (stored_cell){CELL_BYTES, slice_of(e.value.data + bit_bytes(items), shape->bits / 8)};
    return UPW_OK;
}

static upw_status find_codes(cell_search *s, upw_error *err) {
    const full_zip *z = (const full_zip *)s->page;
    zip_entry e;
    TRY(next_entry(z, &s->within, &e, err));
    s->found = (stored_cell){e.def ? CELL_NULL : CELL_BYTES, e.value};
    s->symbols = z->values.symbols;
    s->step = NULL;
    return UPW_OK;
}

/* For strings in FSST. */
static upw_status seek_cell(page *p, size_t row, cell_search *s, upw_error *err) {
    TRY(row_bytes((const full_zip *)p, row, row + 1, &s->within, err));
    cell_prefetch(s->within);
    s->step = find_codes;
    return UPW_OK;
}

static upw_status list_wanted(page *p, size_t row, wanted_bytes *to, upw_error *err) {
    const full_zip *z = (const full_zip *)p;
    size_t step = (size_t)p->leaf->scale * z->offset_bytes;
    extent at, offsets = {row * step, step + z->offset_bytes};
    if (!z->offset_bytes || page_has(p, ROW_OFFSETS, offsets)) {
        TRY(locate(z, row, row + 1, &at, err));
    } else {
        TRY(wanted_bytes_add(to, p, ROW_OFFSETS, offsets, err));
        to->has_more = true;
        to->margin = likely_error(p->buffers[ENTRIES].size, p->rows);
        at = share_of((extent){0, p->buffers[ENTRIES].size}, row, p->rows);
    }
    return wanted_bytes_add(to, p, ENTRIES, at, err);
}

static upw_status span(page *p, size_t start, size_t *count, upw_error *err) {
    const full_zip *z = (const full_zip *)p;
    *count = p->rows - start;
    if (is_dense(z)) return UPW_OK;
    size_t most = z->values.scheme ? READ_BYTES / 16 : READ_BYTES;
    *count = MIN(*count, rows_per_read((size_t)p->leaf->shape.bits / 8 * p->leaf->scale));
    for (; *count > 1; *count /= 2) {
        extent at;
        TRY(locate(z, start, start + *count, &at, err));
        if (at.size <= most) break;
    }
    return UPW_OK;
}

typedef struct unzipped {
    VEC(uint16_t) rep, def;
    size_t entries;
    decoder values;
} unzipped;

/* Returns whether the bytes end with an entry. There is room for as many entries as bytes. */
static inline bool split_numbers(const full_zip *z, slice from, size_t width, unzipped *u) {
    uint16_t *rep = u->rep.at, *def = u->def.at;
    uint8_t *to = u->values.items.data;
    unsigned def_bits = z->def_bits, max_value_def = z->layers.max_value_def;
    size_t at = 0, entries = 0, values = 0;
    for (; at < from.size; entries++) {
        unsigned control = from.data[at++], level = control & ((1u << def_bits) - 1);
        rep[entries] = (uint16_t)(control >> def_bits);
        def[entries] = (uint16_t)level;
        if (level > max_value_def) continue;
        if (width > from.size - at) return false;
        memcpy(to + values++ * width, from.data + at, width);
        at += width;
    }
    u->entries = entries;
    u->values.count = values;
    u->values.items.size = values * width;
    return true;
}

/* Lists of numbers, where a call for each value would cost more than all the rest. */
static upw_status unzip_numbers(const full_zip *z, slice from, unzipped *u, upw_error *err) {
    TRY(VEC_RESERVE(u->rep, from.size, err));
    TRY(VEC_RESERVE(u->def, from.size, err));
    TRY(bytes_reserve(&u->values.items, from.size, err));
    bool is_whole = z->value_bytes == 4   ? split_numbers(z, from, 4, u)
                    : z->value_bytes == 8 ? split_numbers(z, from, 8, u)
                                          : split_numbers(z, from, z->value_bytes, u);
    return is_whole ? UPW_OK : FAIL(err, UPW_CORRUPT, "a row ends inside a value");
}

static upw_status unzip(const full_zip *z, slice rest, unzipped *u, upw_error *err) {
    if (z->layers.max_rep && z->control_bytes == 1 && z->is_plain && z->value_bytes &&
        z->value_bytes <= 8)
        return unzip_numbers(z, rest, u, err);
    for (; rest.size; u->entries++) {
        zip_entry e;
        TRY(next_entry(z, &rest, &e, err));
        if (z->layers.max_rep) TRY(VEC_PUSH(u->rep, (uint16_t)MIN(e.rep, UINT16_MAX), err));
        if (z->def_bits) TRY(VEC_PUSH(u->def, (uint16_t)e.def, err));
        if (z->only_nulls)
            u->values.count += e.has_slot;
        else if (e.value.data)
            TRY(decoder_add_value(&u->values, &z->values, e.value, err));
        else if (e.has_slot)
            TRY(decoder_add_blank(&u->values, &z->values, err));
    }
    return UPW_OK;
}

static upw_status read_rows(page *p, size_t start, size_t count, array **out, upw_error *err) {
    const full_zip *z = (const full_zip *)p;
    const leaf *l = p->leaf;
    slice stored;
    TRY(row_bytes(z, start, start + count, &stored, err));
    unzipped u = {.entries = 0};
    array *values = NULL;
    upw_status rc;
    if (is_dense(z)) {
        u.entries = count * l->scale;
        CHECK(values_in_place(leaf_field(l), u.entries, stored.data, 0, &p->file->bytes, &values,
                              err));
    } else {
        CHECK(decoder_init(&u.values, leaf_field(l), err));
        size_t slots = z->value_bytes ? stored.size / z->value_bytes : count;
        CHECK(decoder_reserve(&u.values, slots, stored.size, err));
        CHECK(unzip(z, stored, &u, err));
        if (!l->lists && u.entries != count * l->scale)
            CHECK(FAIL(err, UPW_CORRUPT, "a page's offsets do not match its rows"));
        if (z->only_nulls) CHECK(check_expansion(u.values.count, l->shape.bits / 8, err));
        CHECK(z->only_nulls ? array_nulls(leaf_field(l), u.values.count, &values, err)
                            : decoder_finish(&u.values, &values, err));
    }
    levels lv = {u.rep.at, u.def.at, u.entries};
    CHECK(levels_mark_nulls(l, &z->layers, lv, values, err));
    CHECK(page_check_text(p, values, err));
    CHECK(levels_wrap(l, &z->layers, lv, values, count, out, err));
done:
    array_unref(values);
    decoder_free(&u.values);
    mem_free(u.rep.at);
    mem_free(u.def.at);
    return rc;
}

static upw_status describe(page *p, bytes *out, upw_error *err) {
    const full_zip *z = (const full_zip *)p;
    TRY(bytes_format(out, err, "full-zip, %s", z->control_bytes ? "with levels" : "no levels"));
    return codec_describe_as("values", &z->values, out, err);
}

static void destroy(page *p) {
    codec_free(&((full_zip *)p)->values);
    mem_free(p);
}

static bool widths_agree(const full_zip *z, const Pb__Page__FullZip *stored) {
    if (z->only_nulls) return z->control_bytes && !stored->value_bits && !stored->length_bits;
    if (stored->length_bits)
        return (stored->length_bits == 32 || stored->length_bits == 64) && !stored->value_bits;
    return !z->values.scheme && z->value_bytes && z->value_bytes == z->values.value_bytes;
}

static bool is_consistent(const full_zip *z, const Pb__Page__FullZip *stored) {
    const page *p = &z->base;
    if (!z->values.kind || stored->rep_bits > 16 || stored->def_bits > 16 ||
        z->layers.max_rep >> stored->rep_bits || z->layers.max_def >> stored->def_bits ||
        !widths_agree(z, stored))
        return false;
    unsigned width = z->offset_bytes;
    if (z->length_bytes || z->layers.max_rep)
        return width == 1 || width == 2 || width == 4 || width == 8;
    return p->buffers[ENTRIES].size / (z->control_bytes + z->value_bytes) >=
           p->rows * p->leaf->scale;
}

upw_status full_zip_open(const page *common, const Pb__Page__FullZip *stored, page **out,
                         upw_error *err) {
    static const page_ops ops = {span,    read_rows, peek_cell,   NULL,     describe,
                                 destroy, NULL,      list_wanted, seek_cell};
    full_zip *z;
    TRY(NEW(z, 1, err));
    z->base = *common;
    z->base.ops = &ops;
    *out = &z->base;
    const leaf *l = common->leaf;
    TRY(layers_init(&z->layers, l, stored->layers, stored->n_layers, err));
    z->only_nulls = stored->value_codec && stored->value_codec->all_null;
    if (z->only_nulls)
        z->values.kind = CODEC_ALL_NULL;
    else
        TRY(codec_parse(stored->value_codec, leaf_field(l), &z->values, err));
    unsigned control_bits = stored->rep_bits + stored->def_bits;
    z->def_bits = stored->def_bits;
    z->control_bytes = control_bits > 16 ? 4 : (unsigned)bit_bytes(control_bits);
    z->length_bytes = stored->length_bits / 8;
    z->value_bytes = bit_bytes(stored->value_bits);
    z->is_plain = codec_is_plain(&z->values) && l->shape.layout != LAYOUT_BITS;
    if (z->length_bytes || z->layers.max_rep)
        z->offset_bytes =
            MIN(common->buffers[ROW_OFFSETS].size / (common->rows * l->scale + 1), 16);
    if (stored->length_bits && l->shape.bits)
        return FAIL(err, UPW_UNSUPPORTED,
                    "compression of single fixed-width values is not implemented");
    if (!is_consistent(z, stored))
        return FAIL(err, UPW_CORRUPT, "a full-zip page's description contradicts itself");
    z->base.has_coded_cells = l->depth == 1 && z->values.symbols && !z->values.scheme;
    if (is_dense(z) && l->shape.layout == LAYOUT_FIXED && z->value_bytes == l->shape.bits / 8)
        z->base.dense_bytes = (uint32_t)z->value_bytes;
    return UPW_OK;
}
