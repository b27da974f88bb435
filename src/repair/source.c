#include "repair/source.h"

#include "base/hash.h"
#include "base/interrupt.h"
#include "catalog/tombstones.h"
#include "repair/verify.h"
#include "segment/segment.h"

enum { PIECE_BYTES = 4 << 20 };

static const field tombstone_field = {.name = TOMBSTONE_COLUMN, .type = TYPE_BOOL};

static upw_status append_unreadable(builder *to, size_t count, piece *p, upw_error *err) {
    bits_fill(p->unreadable, to->length, count, true);
    return builder_append_nulls(to, count, err);
}

/* Halves the range until what fails is single rows. */
static upw_status append_readable(column *c, size_t start, size_t count, builder *to, piece *p,
                                  upw_error *err) {
    array *rows;
    upw_status rc = column_read_all(c, start, count, &rows, err);
    if (rc == UPW_OK) {
        rc = builder_append_range(to, rows, 0, count, err);
        array_unref(rows);
        return rc;
    }
    if (!is_damage(rc)) return rc;
    if (count == 1) return append_unreadable(to, 1, p, err);
    TRY(append_readable(c, start, count / 2, to, p, err));
    return append_readable(c, start + count / 2, count - count / 2, to, p, err);
}

/* `stored` is the field as the files know it. */
static upw_status read_stored(source *s, size_t position, const field *stored, const field *as,
                              piece *p, array **out, upw_error *err) {
    if (!s->columns) TRY(NEW(s->columns, catalog_column_count(s->catalog) + 1, err));
    column **c = &s->columns[position];
    if (stored && !*c) {
        upw_status opened = fragment_column(s->data, stored, c, err);
        if (opened != UPW_OK && !is_damage(opened)) return opened;
    }
    builder b;
    TRY(builder_init(&b, as, err));
    upw_status rc = *c ? append_readable(*c, p->first, p->count, &b, p, err)
                       : append_unreadable(&b, p->count, p, err);
    return builder_conclude(&b, rc, out, err);
}

static upw_status read_column(source *s, size_t position, piece *p, upw_error *err) {
    const field *f = &s->catalog->fresh_schema->root.children[position];
    array **out = &p->rows->children[position];
    const array *whole = s->batch          ? s->batch->children[position]
                         : f->key_position ? s->keys[f->key_position - 1]
                                           : NULL;
    if (whole) return array_slice(whole, p->first, p->count, out, err);
    bool readable = s->data && !(s->gone && s->gone[position]);
    return read_stored(s, position, readable ? &s->read->root.children[position] : NULL, f, p, out,
                       err);
}

static upw_status read_tombstones(source *s, piece *p, upw_error *err) {
    size_t position = catalog_column_count(s->catalog);
    if (s->batch)
        return array_slice(s->batch->children[position], p->first, p->count, &p->tombstones, err);
    ptrdiff_t at = s->stored ? field_child_named(&s->stored->root, TOMBSTONE_COLUMN) : -1;
    if (!s->fresh || (s->stored && at < 0))
        return tombstones_of(NULL, p->count, &p->tombstones, err);
    const field *stored = s->data && s->stored ? &s->stored->root.children[at] : NULL;
    return read_stored(s, position, stored, &tombstone_field, p, &p->tombstones, err);
}

static upw_status visit_piece(source *s, piece_columns wanted, piece *p, piece_visitor *visit,
                              void *context, upw_error *err) {
    const field *columns = &s->catalog->schema->root;
    upw_status rc;
    CHECK(interrupt_check(err));
    CHECK(array_new_struct(columns->child_count, p->count, &p->rows, err));
    for (size_t i = 0; i < columns->child_count; i++)
        if (wanted == READ_ALL || columns->children[i].key_position)
            CHECK(read_column(s, i, p, err));
    CHECK(read_tombstones(s, p, err));
    rc = visit(context, s, p, err);
done:
    array_unref(p->rows);
    array_unref(p->tombstones);
    return rc;
}

upw_status source_each_piece(source *s, piece_columns wanted, const row_set *only,
                             piece_visitor *visit, void *context, upw_error *err) {
    uint64_t step = PIECE_ROWS;
    uint64_t size = wanted == READ_ALL && s->data ? fragment_plain_bytes(s->data) : 0;
    if (size) step = MIN(step, (uint64_t)PIECE_BYTES * s->rows / size + 1);
    for (uint64_t first = 0; first < s->rows; first += step) {
        piece p = {(uint32_t)first, (uint32_t)MIN(step, s->rows - first)};
        bool is_wanted = !only;
        for (uint32_t i = 0; i < p.count && !is_wanted; i++)
            is_wanted = row_set_has(only, p.first + i);
        if (is_wanted) TRY(visit_piece(s, wanted, &p, visit, context, err));
    }
    return UPW_OK;
}

bool piece_key_hash(const catalog *c, const piece *p, uint32_t row, uint64_t *out) {
    *out = 0;
    for (size_t i = 0; i < c->key_count; i++) {
        const array *part = p->rows->children[c->key[i]];
        if (array_is_null(part, row)) return false;
        slice value = array_value(part, row);
        *out = hash_bytes(value.data, value.size, hash_u64(*out + 1));
    }
    return c->key_count > 0;
}

bool piece_is_tombstone(const piece *p, uint32_t row) {
    return !array_is_null(p->tombstones, row) && bit_get(p->tombstones->values, row);
}

upw_status piece_sift(source *s, const piece *p, uint32_t *kept, size_t *count, upw_error *err) {
    TRY(row_set_edit(&s->lost, s->rows, err));
    *count = 0;
    for (uint32_t row = 0; row < p->count; row++) {
        uint64_t hash;
        if (row_set_has(s->deleted, p->first + row)) continue;
        /* A deletion needs nothing but its key. */
        if (!bit_get(p->unreadable, row) ||
            (piece_is_tombstone(p, row) && piece_key_hash(s->catalog, p, row, &hash)))
            kept[(*count)++] = row;
        else
            row_set_add(s->lost, p->first + row);
    }
    return UPW_OK;
}

static upw_status mark_gone(source *s, const data_file_ref *file, upw_error *err) {
    const field *columns = &s->read->root;
    if (!s->gone) TRY(NEW(s->gone, columns->child_count, err));
    for (size_t i = 0; i < columns->child_count; i++)
        for (size_t j = 0; j < file->field_count; j++)
            s->gone[i] |= file->field_ids[j] >= 0 &&
                          (columns->children[i].id == file->field_ids[j] ||
                           field_find_id(&columns->children[i], file->field_ids[j]));
    return UPW_OK;
}

upw_status source_open_files(source *s, store *st, const char *root, const fragment_info *f,
                             page_cache *cache, upw_error *err) {
    store_path directory = store_join(root, "data");
    data_file_ref *usable;
    size_t count = 0;
    TRY(ALLOC(usable, f->file_count, err));
    s->rows = (uint32_t)f->physical_rows;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < f->file_count && rc == UPW_OK; i++) {
        fragment *alone = NULL;
        rc = fragment_open(st, directory.text, &f->files[i], 1, s->rows, cache, &alone, err);
        fragment_unref(alone);
        if (rc == UPW_OK)
            usable[count++] = f->files[i];
        else if (is_damage(rc))
            rc = mark_gone(s, &f->files[i], err);
    }
    if (rc == UPW_OK && (count || !f->file_count))
        rc = fragment_open(st, directory.text, usable, count, s->rows, cache, &s->data, err);
    mem_free(usable);
    return rc;
}

upw_status read_deletions_if_intact(store *st, const char *root, const fragment_info *f,
                                    row_set **out, bool *intact, upw_error *err) {
    upw_status rc = read_deletions(st, root, f, out, err);
    *intact = rc == UPW_OK;
    return is_damage(rc) ? UPW_OK : rc;
}

void source_free(source *s) {
    for (size_t i = 0; s->columns && i <= catalog_column_count(s->catalog); i++)
        column_free(s->columns[i]);
    for (size_t i = 0; i < COUNT_OF(s->keys); i++) array_unref(s->keys[i]);
    mem_free(s->columns);
    mem_free(s->gone);
    fragment_unref(s->data);
    schema_unref(s->read);
    schema_unref(s->stored);
    array_unref(s->batch);
    row_set_unref(s->deleted);
    row_set_unref(s->lost);
    mem_free(s);
}
