#include "arrow/ipc_write.h"

#include "arrow/dictionary.h"
#include "arrow/ipc_format.h"

/* Copying this much costs less than one more slice in a gathered write. */
enum { MOST_COPIED_BYTES = 2048 };

void ipc_output_clear(ipc_output *o) {
    for (size_t i = 0; i < o->arrays.count; i++) array_unref(o->arrays.at[i]);
    o->size = o->copied.size = o->pieces.count = o->arrays.count = 0;
    o->nodes.count = o->body.count = 0;
}

void ipc_output_free(ipc_output *o) {
    ipc_output_clear(o);
    bytes_free(&o->copied);
    mem_free(o->pieces.at);
    mem_free(o->slices.at);
    mem_free(o->arrays.at);
    mem_free(o->nodes.at);
    mem_free(o->spans.at);
    mem_free(o->body.at);
    *o = (ipc_output){0};
}

/* Makes the last `size` bytes of `copied` part of the output. */
static upw_status count_copied(ipc_output *o, size_t size, upw_error *err) {
    if (o->pieces.count == 0 || o->pieces.at[o->pieces.count - 1].data)
        TRY(VEC_PUSH(o->pieces, (slice){0}, err));
    o->pieces.at[o->pieces.count - 1].size += size;
    o->size += size;
    return UPW_OK;
}

upw_status ipc_output_add(ipc_output *o, slice data, upw_error *err) {
    if (data.size == 0) return UPW_OK;
    if (data.size <= MOST_COPIED_BYTES) {
        TRY(bytes_append(&o->copied, data.data, data.size, err));
        return count_copied(o, data.size, err);
    }
    o->size += data.size;
    return VEC_PUSH(o->pieces, data, err);
}

upw_status ipc_output_slices(ipc_output *o, const slice **out, size_t *count, upw_error *err) {
    TRY(VEC_RESERVE(o->slices, o->pieces.count, err));
    size_t used = 0;
    for (size_t i = 0; i < o->pieces.count; i++) {
        o->slices.at[i] = o->pieces.at[i];
        if (o->pieces.at[i].data) continue;
        o->slices.at[i].data = o->copied.data + used;
        used += o->pieces.at[i].size;
    }
    *out = o->slices.at;
    *count = o->pieces.count;
    return UPW_OK;
}

upw_status ipc_output_join(ipc_output *o, buffer **out, upw_error *err) {
    const slice *slices;
    size_t count, at = 0;
    TRY(ipc_output_slices(o, &slices, &count, err));
    TRY(buffer_new(o->size, out, err));
    for (size_t i = 0; i < count; at += slices[i++].size)
        memcpy((*out)->data + at, slices[i].data, slices[i].size);
    return UPW_OK;
}

/* Takes over the reference, even on failure. */
static upw_status keep(ipc_output *o, array *a, upw_error *err) {
    upw_status rc = VEC_PUSH(o->arrays, a, err);
    if (rc != UPW_OK) array_unref(a);
    return rc;
}

/* Sets `*header` to the link of the message's header. */
static upw_status begin_message(ipc_output *o, fb_writer *w, int64_t header_type,
                                uint64_t body_size, size_t *header, upw_error *err) {
    const uint32_t prefix[2] = {IPC_CONTINUATION, 0};
    TRY(ipc_output_add(o, slice_of(prefix, sizeof prefix), err));
    size_t root = fb_begin(w, &o->copied);
    *header = fb_slot(FB_ADD_TABLE(w, root, IPC_V5, header_type, FB_LINK, (int64_t)body_size),
                      MESSAGE_HEADER);
    return UPW_OK;
}

static upw_status end_metadata(ipc_output *o, fb_writer *w, upw_error *err) {
    TRY(fb_end(w, err));
    size_t size = o->copied.size - w->base;
    store_u32(o->copied.data + w->base - 4, (uint32_t)size);
    return count_copied(o, size, err);
}

upw_status ipc_write_schema(ipc_output *o, const schema *s, unsigned flags, upw_error *err) {
    fb_writer w;
    size_t header;
    TRY(begin_message(o, &w, HEADER_SCHEMA, 0, &header, err));
    ipc_encode_schema(&w, header, s, flags & IPC_FIELD_IDS);
    return end_metadata(o, &w, err);
}

upw_status ipc_schema_message(const schema *s, unsigned flags, buffer **out, upw_error *err) {
    ipc_output o = {0};
    upw_status rc = ipc_write_schema(&o, s, flags, err);
    if (rc == UPW_OK) *out = bytes_finish(&o.copied);
    ipc_output_free(&o);
    return rc;
}

upw_status ipc_write_end(ipc_output *o, upw_error *err) {
    const uint32_t marker[2] = {IPC_CONTINUATION, 0};
    return ipc_output_add(o, slice_of(marker, sizeof marker), err);
}

/* Writing one batch. `nodes` and `body` are stacks: a dictionary that is met on the way is pushed,
 * written as a message of its own and popped, before the batch that needs it is written. */
typedef struct batch_writer {
    ipc_output *o;

    size_t dictionaries;
    upw_error *err;
} batch_writer;

typedef struct pending_message {
    size_t first_node, first_buffer, rows;
    bool is_dictionary;
    size_t dictionary_id;
} pending_message;

static upw_status write_metadata(ipc_output *o, const pending_message *m, upw_error *err) {
    size_t buffers = o->body.count - m->first_buffer, nodes = o->nodes.count - m->first_node, link;
    uint64_t body_size = 0;
    TRY(VEC_RESERVE(o->spans, buffers, err));
    for (size_t i = 0; i < buffers; i++) {
        o->spans.at[i] = (ipc_span){body_size, o->body.at[m->first_buffer + i].size};
        body_size += round_up(o->spans.at[i].second, IPC_ALIGNMENT);
    }
    fb_writer w;
    TRY(begin_message(o, &w, m->is_dictionary ? HEADER_DICTIONARY : HEADER_BATCH, body_size, &link,
                      err));
    if (m->is_dictionary)
        link =
            fb_slot(FB_ADD_TABLE(&w, link, (int64_t)m->dictionary_id, FB_LINK), DICTIONARY_BATCH);
    size_t batch = FB_ADD_TABLE(&w, link, (int64_t)m->rows, FB_LINK, FB_LINK);
    fb_add_structs(&w, fb_slot(batch, BATCH_NODES), nodes ? &o->nodes.at[m->first_node] : NULL,
                   nodes, sizeof(ipc_span));
    fb_add_structs(&w, fb_slot(batch, BATCH_BUFFERS), o->spans.at, buffers, sizeof(ipc_span));
    return end_metadata(o, &w, err);
}

static upw_status write_message(ipc_output *o, const pending_message *m, upw_error *err) {
    TRY(write_metadata(o, m, err));
    for (size_t i = m->first_buffer; i < o->body.count; i++) {
        TRY(ipc_output_add(o, o->body.at[i], err));
        TRY(ipc_output_add(o, slice_of(array_no_bytes, -o->body.at[i].size % IPC_ALIGNMENT), err));
    }
    return UPW_OK;
}

static upw_status push_array(batch_writer *b, const field *f, const array *a);

static upw_status push_plain(batch_writer *b, const field *f, const array *a) {
    ipc_output *o = b->o;
    type_layout layout = layout_of(a->type);
    if (a->offsets && (a->child_count || array_offset(a, 0))) {
        array *rebased;
        TRY(array_rebase(a, &rebased, b->err));
        TRY(keep(o, rebased, b->err));
        a = rebased;
    }
    TRY(VEC_PUSH(o->nodes, ((ipc_span){a->length, a->null_count}), b->err));
    if (layout == LAYOUT_NULL) return UPW_OK;
    TRY(VEC_RESERVE(o->body, 3, b->err));
    slice *next = o->body.at + o->body.count;
    *next++ = slice_of(a->validity, a->null_count ? bit_bytes(a->length) : 0);
    if (a->offsets)
        *next++ = slice_of(a->offsets, (a->length + 1) * (type_is_large(a->type) ? 8 : 4));
    if (layout == LAYOUT_BITS) *next++ = slice_of(a->values, bit_bytes(a->length));
    if (layout == LAYOUT_FIXED) *next++ = slice_of(a->values, a->length * a->width);
    if (layout == LAYOUT_VARIABLE) *next++ = slice_of(a->values, array_offset(a, a->length));
    o->body.count = (size_t)(next - o->body.at);
    for (size_t i = 0; i < a->child_count; i++) TRY(push_array(b, &f->children[i], a->children[i]));
    return UPW_OK;
}

static upw_status push_dictionary(batch_writer *b, const field *f, const array *a) {
    ipc_output *o = b->o;
    pending_message m = {o->nodes.count, o->body.count, .is_dictionary = true,
                         .dictionary_id = b->dictionaries++};
    array *indices, *values;
    TRY(VEC_RESERVE(o->arrays, 2, b->err));
    TRY(dictionary_encode(f, a, &indices, &values, b->err));
    o->arrays.at[o->arrays.count++] = indices;
    o->arrays.at[o->arrays.count++] = values;
    m.rows = values->length;
    TRY(push_plain(b, f, values));
    TRY(write_message(o, &m, b->err));
    o->nodes.count = m.first_node;
    o->body.count = m.first_buffer;
    return push_plain(b, f, indices);
}

static upw_status push_array(batch_writer *b, const field *f, const array *a) {
    return LIKELY(f->dictionary_index == TYPE_NULL) ? push_plain(b, f, a)
                                                    : push_dictionary(b, f, a);
}

upw_status ipc_write_batch(ipc_output *o, const schema *s, const array *batch, upw_error *err) {
    ASSERT(batch->child_count == s->root.child_count);
    batch_writer b = {.o = o, .err = err};
    o->nodes.count = o->body.count = 0;
    TRY(keep(o, array_ref(batch), err));
    for (size_t i = 0; i < batch->child_count; i++)
        TRY(push_array(&b, &s->root.children[i], batch->children[i]));
    return write_message(o, &(pending_message){.rows = batch->length}, err);
}
