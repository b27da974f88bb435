#include "lance/file/shred.h"

#include "arrow/builder.h"

typedef struct range {
    size_t start, end;
} range;

typedef struct shredder {
    shredded *out;
    const array *const *arrays;
    range rows[MAX_PATH_DEPTH]; /* Of each array, beneath the rows being shredded. */
    VEC(range) kept;            /* The leaf's rows that are not hidden by a null list. */
} shredder;

static bool has_nulls(const array *a, range r) {
    if (!a->validity) return a->null_count > 0;
    return bits_count(a->validity, r.start, r.end - r.start) < r.end - r.start;
}

static bool has_empty_lists(const array *a, range r) {
    for (size_t i = r.start; i < r.end; i++)
        if (array_offset(a, i) == array_offset(a, i + 1)) return true;
    return false;
}

/* If any level is needed, every list gets both of its own. Lance's reader counts on that of a list
 * beneath a null struct. */
static upw_status choose_layers(shredder *s, upw_error *err) {
    const leaf *l = s->out->leaf;
    uint32_t *kind = s->out->kinds + l->depth - 1;
    bool needs_def = false;
    for (unsigned i = 0; i < l->depth; i++) {
        const array *a = s->arrays[i];
        range r = s->rows[i];
        bool is_nullable = has_nulls(a, r), is_list = layout_of(a->type) == LAYOUT_LIST;
        needs_def = needs_def || is_nullable || (is_list && has_empty_lists(a, r));
        *(kind - i) = is_list ? LAYER_LIST : is_nullable ? LAYER_NULLABLE_ITEM : LAYER_ITEM;
        if (i + 1 == l->depth) break;
        if (a->type != TYPE_STRUCT)
            r = (range){array_item_start(a, r.start), array_item_start(a, r.end)};
        s->rows[i + 1] = r;
    }
    for (unsigned i = 0; needs_def && i < l->depth; i++)
        if (s->out->kinds[i] == LAYER_LIST) s->out->kinds[i] = LAYER_NULLABLE_EMPTIABLE_LIST;
    return layers_init(&s->out->layers, l, s->out->kinds, l->depth, err);
}

/* Without lists every value has an entry, and an outer null overwrites an inner one. */
static upw_status shred_flat(shredder *s, upw_error *err) {
    shredded *out = s->out;
    out->levels.count = out->length;
    if (!out->layers.max_def) return UPW_OK;
    TRY(NEW(out->def.at, out->length, err));
    size_t stride = 1; /* Entries for each row of the field. */
    for (unsigned i = out->leaf->depth; i-- > 0;) {
        uint16_t null_def = out->layers.at[i].null_def, *def = out->def.at;
        range r = s->rows[i];
        if (i + 1 < out->leaf->depth && s->arrays[i]->type == TYPE_FIXED_LIST)
            stride *= s->arrays[i]->width;
        for (size_t row = r.start; null_def && row < r.end; row++) {
            uint16_t mask = (uint16_t)-array_is_null(s->arrays[i], row);
            for (size_t k = 0; k < stride; k++, def++) *def = MAX(*def, null_def & mask);
        }
    }
    return UPW_OK;
}

static upw_status keep(shredder *s, range r, upw_error *err) {
    if (!s->kept.count || s->kept.at[s->kept.count - 1].end != r.start)
        return VEC_PUSH(s->kept, r, err);
    s->kept.at[s->kept.count - 1].end = r.end;
    return UPW_OK;
}

/* The entries of the rows `r` of the field at that depth, of which the first has level `rep`. */
static upw_status shred_range(shredder *s, unsigned depth, range r, uint16_t rep, upw_error *err) {
    shredded *out = s->out;
    const array *a = s->arrays[depth];
    layer y = out->layers.at[depth];
    bool is_leaf = depth + 1 == out->leaf->depth;
    if (is_leaf) TRY(keep(s, r, err));
    for (size_t row = r.start; row < r.end; row++, rep = y.min_rep) {
        uint16_t def = array_is_null(a, row) ? y.null_def : 0;
        range inner = {row, row + 1};
        if (!def && !is_leaf) {
            if (a->offsets) inner = (range){array_offset(a, row), array_offset(a, row + 1)};
            if (inner.start < inner.end) {
                TRY(shred_range(s, depth + 1, inner, rep, err));
                continue;
            }
            def = y.empty_def;
        }
        TRY(VEC_PUSH(out->rep, rep, err));
        if (out->layers.max_def) TRY(VEC_PUSH(out->def, def, err));
        if (!is_leaf && def <= out->layers.max_value_def) TRY(keep(s, inner, err));
    }
    return UPW_OK;
}

static upw_status gather_kept(const shredder *s, const array *from, upw_error *err) {
    if (s->kept.count == 1) {
        range r = s->kept.at[0];
        return array_slice(from, r.start, r.end - r.start, &s->out->values, err);
    }
    builder b;
    upw_status rc = builder_init(&b, leaf_field(s->out->leaf), err);
    for (size_t i = 0; i < s->kept.count && rc == UPW_OK; i++) {
        range r = s->kept.at[i];
        rc = builder_append_range(&b, from, r.start, r.end - r.start, err);
    }
    return builder_conclude(&b, rc, &s->out->values, err);
}

upw_status shred(shredded *out, const leaf *l, const array *const *arrays, size_t start,
                 size_t count, upw_error *err) {
    *out = (shredded){.leaf = l, .length = count * l->scale};
    shredder s = {out, arrays, {{start, start + count}}};
    upw_status rc;
    CHECK(choose_layers(&s, err));
    if (l->lists) {
        CHECK(shred_range(&s, 0, s.rows[0], out->layers.max_rep, err));
        out->levels.count = out->rep.count;
    } else {
        CHECK(shred_flat(&s, err));
        CHECK(keep(&s, s.rows[l->depth - 1], err));
    }
    out->levels.rep = out->rep.at;
    out->levels.def = out->def.at;
    CHECK(gather_kept(&s, arrays[l->depth - 1], err));
done:
    mem_free(s.kept.at);
    return rc;
}

void shredded_free(shredded *s) {
    array_unref(s->values);
    mem_free(s->rep.at);
    mem_free(s->def.at);
}
