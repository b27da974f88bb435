#include "input/batches.h"

static void *copy_of(const void *items, size_t count, size_t size) {
    return memcpy(allocate(count, size), items, count * size);
}

upw_status input_batch_slice(const input_batch *from, size_t start, size_t rows,
                             const size_t *columns, size_t count, input_batch **out,
                             upw_error *err) {
    upw_batch *batch, *slice;
    TRY(upw_batch_slice(from->rows, start, rows, &slice, err));
    batch = slice;
    if (columns) {
        upw_status rc = upw_batch_select(slice, columns, count, &batch, err);
        upw_batch_free(slice);
        TRY(rc);
    }
    input_batch *p = *out = allocate(1, sizeof *p);
    p->rows = batch;
    p->lines = copy_of(from->lines + start, rows, sizeof *p->lines);
    if (from->deletes) p->deletes = copy_of(from->deletes + start, rows, sizeof *p->deletes);
    return UPW_OK;
}

void input_batch_free(input_batch *p) {
    if (!p) return;
    upw_batch_free(p->rows);
    free(p->deletes);
    free(p->lines);
    free(p);
}

upw_status schema_rename(const upw_schema *schema, const char *const *names, upw_schema **out,
                         upw_error *err) {
    struct ArrowSchema type;
    TRY(upw_schema_export(schema, &type, err));
    size_t count = (size_t)type.n_children;
    const char **exported = allocate(count, sizeof *exported);
    for (size_t i = 0; i < count; i++) {
        exported[i] = type.children[i]->name;
        type.children[i]->name = names[i];
    }
    upw_status rc = upw_schema_import(&type, out, err);
    for (size_t i = 0; i < count; i++) type.children[i]->name = exported[i];
    type.release(&type);
    free(exported);
    return rc;
}

static void replace_rows(input_batch *p, upw_batch *rows) {
    upw_batch_free(p->rows);
    p->rows = rows;
}

upw_status input_batch_rename(input_batch *p, const char *const *names, upw_error *err) {
    upw_batch *renamed;
    TRY(upw_batch_rename(p->rows, names, &renamed, err));
    replace_rows(p, renamed);
    return UPW_OK;
}

upw_status input_batch_fit(input_batch *p, const schema_history *h, bool drop_unknown,
                           bool *changed, upw_error *err) {
    const upw_field *given = upw_schema_root(upw_batch_schema(p->rows));
    size_t total = upw_field_child_count(given), count = 0;
    size_t *kept = allocate(total, sizeof *kept);
    text_list names = {0};
    bool renames = false;
    for (size_t i = 0; i < total; i++) {
        span name = span_of(upw_field_name(upw_field_child(given, i))), now = name;
        size_t index = schema_history_find(h, name, i);
        if (index == DROPPED_COLUMN || (index == NO_COLUMN && drop_unknown)) continue;
        if (index != NO_COLUMN)
            now = span_of(upw_field_name(upw_field_child(upw_schema_root(h->schema), index)));
        renames |= !span_equal(name, now);
        text_list_add(&names, now);
        kept[count++] = i;
    }
    *changed = renames || count < total;
    upw_status rc = UPW_OK;
    if (count < total) {
        upw_batch *fewer;
        CHECK(upw_batch_select(p->rows, kept, count, &fewer, err));
        replace_rows(p, fewer);
    }
    if (renames) rc = input_batch_rename(p, text_list_items(&names), err);
done:
    text_list_free(&names);
    free(kept);
    return rc;
}

void batch_queue_push(batch_queue *queue, input_batch *p) {
    p->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = p;
    queue->last = p;
}

input_batch *batch_queue_pop(batch_queue *queue) {
    input_batch *p = queue->first;
    if (p) queue->first = p->next;
    return p;
}

void batch_queue_free(batch_queue *queue) {
    while (queue->first) input_batch_free(batch_queue_pop(queue));
}
