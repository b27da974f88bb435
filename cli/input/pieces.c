#include "input/pieces.h"

static void *copy_of(const void *items, size_t count, size_t size) {
    return memcpy(allocate(count, size), items, count * size);
}

upw_status piece_cut(const piece *from, size_t start, size_t rows, const size_t *columns,
                     size_t count, piece **out, upw_error *err) {
    upw_batch *batch, *slice;
    TRY(upw_batch_slice(from->rows, start, rows, &slice, err));
    batch = slice;
    if (columns) {
        upw_status rc = upw_batch_select(slice, columns, count, &batch, err);
        upw_batch_free(slice);
        TRY(rc);
    }
    piece *p = *out = allocate(1, sizeof *p);
    p->rows = batch;
    p->lines = copy_of(from->lines + start, rows, sizeof *p->lines);
    if (from->deletes) p->deletes = copy_of(from->deletes + start, rows, sizeof *p->deletes);
    return UPW_OK;
}

void piece_free(piece *p) {
    if (!p) return;
    upw_batch_free(p->rows);
    free(p->deletes);
    free(p->lines);
    free(p);
}

void pieces_add(piece_queue *queue, piece *p) {
    p->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = p;
    queue->last = p;
}

piece *pieces_take(piece_queue *queue) {
    piece *p = queue->first;
    if (p) queue->first = p->next;
    return p;
}

void pieces_free(piece_queue *queue) {
    while (queue->first) piece_free(pieces_take(queue));
}

upw_status read_operation(span word, bool *deletes, upw_error *err) {
    word = span_trim(word);
    *deletes = is_one_of(word, "d|delete|deleted|remove|-d|-u|update_preimage");
    if (*deletes || is_one_of(word, "u|i|c|r|upsert|insert|update|create|replace|put|+i|+u|"
                                    "update_postimage"))
        return UPW_OK;
    return INVALID(err, "'%s' is no operation; expected insert, update, upsert or delete",
                   excerpt(word).text);
}
