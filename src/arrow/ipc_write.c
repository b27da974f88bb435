#include "arrow/ipc_write.h"

#include <zstd.h>

#include "arrow/dictionary.h"
#include "arrow/ipc_format.h"

/* Copying this much costs less than one more slice in a gathered write. */
enum { MAX_COPIED_BYTES = 2048 };
/* The level finds runs, and spends no time on the values between them. */
enum { ZSTD_LEVEL = -1, MIN_COMPRESSED_BYTES = 1024, MIN_PADDING_PER_VALUE = 64 };

void ipc_output_clear(ipc_output *o) {
    for (size_t i = 0; i < o->arrays.count; i++) array_unref(o->arrays.at[i]);
    while (o->compressed.count) buffer_unref(o->compressed.at[--o->compressed.count]);
    o->size = o->copied.size = o->pieces.count = o->arrays.count = 0;
    o->nodes.count = o->body.count = 0;
}

void ipc_output_free(ipc_output *o) {
    ipc_output_clear(o);
    bytes_free(&o->copied);
    mem_free(o->pieces.at);
    mem_free(o->slices.at);
    mem_free(o->arrays.at);
    mem_free(o->compressed.at);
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
    if (data.size <= MAX_COPIED_BYTES) {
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

/* Takes ownership of the reference, even on failure. */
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
    bool compresses;
    bool under_nulls; /* The array in hand, or one that holds it, is mostly null. */
    bool is_sparse;   /* Some array so far was. */
    size_t dictionaries;
    upw_error *err;
} batch_writer;

typedef struct pending_message {
    size_t first_node, first_buffer, rows;
    bool is_dictionary;
    size_t dictionary_id;
    bool compressed;
} pending_message;

static upw_status deflate_zstd(ZSTD_CCtx *zstd, slice plain, bytes *to, upw_error *err) {
    uint64_t size = plain.size;
    TRY(bytes_append(to, &size, sizeof size, err));
    ZSTD_inBuffer in = {plain.data, plain.size, 0};
    for (size_t left = 1; left;) {
        TRY(bytes_reserve(to, MIN_COMPRESSED_BYTES, err));
        ZSTD_outBuffer out = {to->data, to->capacity, to->size};
        left = ZSTD_compressStream2(zstd, &out, &in, ZSTD_e_end);
        if (ZSTD_isError(left)) return FAIL_MEMORY(err);
        to->size = out.pos;
    }
    return UPW_OK;
}

/* Replaces the marked buffers by their size and a zstd frame. */
static upw_status compress_body(ipc_output *o, pending_message *m, upw_error *err) {
    ZSTD_CCtx *zstd = NULL;
    bytes packed = {0};
    upw_status rc = UPW_OK;
    for (size_t i = m->first_buffer; i < o->body.count; i++) {
        if (!o->body.at[i].compress) continue;
        if (!zstd && !(zstd = ZSTD_createCCtx())) CHECK(FAIL_MEMORY(err));
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
        CHECK(VEC_RESERVE(o->compressed, 1, err));
        CHECK(deflate_zstd(zstd, o->body.at[i].data, &packed, err));
        o->body.at[i].data = bytes_slice(&packed);
        o->compressed.at[o->compressed.count++] = bytes_finish(&packed);
        m->compressed = true;
    }
done:
    bytes_free(&packed);
    if (zstd) ZSTD_freeCCtx(zstd);
    return rc;
}

/* In a compressed message, a size of -1 goes before each buffer that is left as it is. */
static slice prefix_of(const pending_message *m, const ipc_buffer *b) {
    static const int64_t uncompressed = -1;
    return slice_of(&uncompressed,
                    m->compressed && !b->compress && b->data.size ? sizeof uncompressed : 0);
}

static upw_status write_metadata(ipc_output *o, const pending_message *m, upw_error *err) {
    size_t buffers = o->body.count - m->first_buffer, nodes = o->nodes.count - m->first_node, link;
    uint64_t body_size = 0;
    TRY(VEC_RESERVE(o->spans, buffers, err));
    for (size_t i = 0; i < buffers; i++) {
        const ipc_buffer *b = &o->body.at[m->first_buffer + i];
        o->spans.at[i] = (ipc_span){body_size, prefix_of(m, b).size + b->data.size};
        body_size += round_up(o->spans.at[i].second, IPC_ALIGNMENT);
    }
    fb_writer w;
    TRY(begin_message(o, &w, m->is_dictionary ? HEADER_DICTIONARY : HEADER_BATCH, body_size, &link,
                      err));
    if (m->is_dictionary)
        link =
            fb_slot(FB_ADD_TABLE(&w, link, (int64_t)m->dictionary_id, FB_LINK), DICTIONARY_BATCH);
    size_t batch = m->compressed
                       ? FB_ADD_TABLE(&w, link, (int64_t)m->rows, FB_LINK, FB_LINK, FB_LINK)
                       : FB_ADD_TABLE(&w, link, (int64_t)m->rows, FB_LINK, FB_LINK);
    if (m->compressed) FB_ADD_TABLE(&w, fb_slot(batch, BATCH_COMPRESSION), IPC_ZSTD);
    fb_add_structs(&w, fb_slot(batch, BATCH_NODES), nodes ? &o->nodes.at[m->first_node] : NULL,
                   nodes, sizeof(ipc_span));
    fb_add_structs(&w, fb_slot(batch, BATCH_BUFFERS), o->spans.at, buffers, sizeof(ipc_span));
    return end_metadata(o, &w, err);
}

static upw_status write_message(const batch_writer *b, pending_message *m) {
    ipc_output *o = b->o;
    upw_error *err = b->err;
    if (b->is_sparse) TRY(compress_body(o, m, err));
    TRY(write_metadata(o, m, err));
    for (size_t i = m->first_buffer; i < o->body.count; i++) {
        slice data = o->body.at[i].data;
        if (m->compressed) TRY(ipc_output_add(o, prefix_of(m, &o->body.at[i]), err));
        TRY(ipc_output_add(o, data, err));
        TRY(ipc_output_add(o, slice_of(array_no_bytes, -data.size % IPC_ALIGNMENT), err));
    }
    return UPW_OK;
}

/* Whether compressing it saves much more writing than it costs. */
static bool is_mostly_null(const field *f, const array *a) {
    size_t values = a->length - a->null_count;
    if (a->null_count < MAX(values, 1)) return false;
    uint64_t width = field_fixed_bytes(f);
    return a->null_count * MAX(width, sizeof(int32_t)) >= values * MIN_PADDING_PER_VALUE;
}

/* For a buffer in which a null takes as much room as a value. */
static ipc_buffer padded(const batch_writer *b, const void *data, size_t size) {
    return (ipc_buffer){slice_of(data, size), b->under_nulls && size >= MIN_COMPRESSED_BYTES};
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
    bool outer = b->under_nulls;
    if (a->null_count && b->compresses && is_mostly_null(f, a))
        b->under_nulls = b->is_sparse = true;
    ipc_buffer *next = o->body.at + o->body.count;
    *next++ = padded(b, a->validity, a->null_count ? bit_bytes(a->length) : 0);
    if (a->offsets)
        *next++ = padded(b, a->offsets, (a->length + 1) * (type_is_large(a->type) ? 8 : 4));
    if (layout == LAYOUT_BITS) *next++ = padded(b, a->values, bit_bytes(a->length));
    if (layout == LAYOUT_FIXED) *next++ = padded(b, a->values, a->length * a->width);
    if (layout == LAYOUT_VARIABLE)
        *next++ = (ipc_buffer){slice_of(a->values, array_offset(a, a->length))};
    o->body.count = (size_t)(next - o->body.at);
    if (layout == LAYOUT_LIST) b->under_nulls = false; /* A null list has no items. */
    for (size_t i = 0; i < a->child_count; i++) TRY(push_array(b, &f->children[i], a->children[i]));
    b->under_nulls = outer;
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
    TRY(write_message(b, &m));
    o->nodes.count = m.first_node;
    o->body.count = m.first_buffer;
    return push_plain(b, f, indices);
}

static upw_status push_array(batch_writer *b, const field *f, const array *a) {
    return LIKELY(f->dictionary_index == TYPE_NULL) ? push_plain(b, f, a)
                                                    : push_dictionary(b, f, a);
}

static upw_status write_batch(batch_writer b, const schema *s, const array *batch) {
    ASSERT(batch->child_count == s->root.child_count);
    b.o->nodes.count = b.o->body.count = 0;
    TRY(keep(b.o, array_ref(batch), b.err));
    for (size_t i = 0; i < batch->child_count; i++)
        TRY(push_array(&b, &s->root.children[i], batch->children[i]));
    return write_message(&b, &(pending_message){.rows = batch->length});
}

upw_status ipc_write_batch(ipc_output *o, const schema *s, const array *batch, upw_error *err) {
    return write_batch((batch_writer){o, .err = err}, s, batch);
}

upw_status ipc_write_sparse_batch(ipc_output *o, const schema *s, const array *batch,
                                  upw_error *err) {
    return write_batch((batch_writer){o, .compresses = true, .err = err}, s, batch);
}
