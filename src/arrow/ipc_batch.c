/* A batch's flat lists of nodes and buffers are laid out as a tree of ArrowArrays with extents, so
 * that the checks on the rows are those of the C Data Interface (import.h). */
#include "arrow/ipc_batch.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>

#include "arrow/zeros.h"

enum { SPAN_BYTES = 16 };

typedef struct known_dictionary {
    int64_t id;
    const field *f;
    const import_encoding *values;
    VEC(array *) parts; /* Deltas wait here, and are joined when a batch needs them. */
    size_t weight;
} known_dictionary;

typedef struct batch_node {
    struct ArrowArray rows;
    import_extent extent;
} batch_node;

struct ipc_decoder {
    import_schema type;
    size_t allowance;
    VEC(known_dictionary) dictionaries; /* By id. */
    ZSTD_DCtx *zstd;
    LZ4F_dctx *lz4;
    /* The tree of the batch in hand. Room for all of it is reserved first, so it does not move. */
    VEC(batch_node) nodes;
    VEC(struct ArrowArray *) children;
    VEC(const void *) data;
    VEC(size_t) sizes;
    VEC(buffer *) owners;
};

/* What a batch lists, and how much of it has been used. */
typedef struct batch_unpacker {
    ipc_decoder *d;
    const ipc_content *content;
    fb_vector nodes, buffers, view_counts;
    size_t views_seen;
    fb_table compression;
    bool hidden; /* Every row of the node in hand is null, or lies in a null. */
    import_source source;
    upw_error *err;
} batch_unpacker;

static upw_status list_dictionaries(ipc_decoder *d, const field *f, const import_encoding *e,
                                    upw_error *err) {
    if (e->kind == IMPORT_DICTIONARY)
        TRY(VEC_PUSH(d->dictionaries, ((known_dictionary){e->dictionary_id, f, e->children}), err));
    bool wraps = e->kind == IMPORT_DICTIONARY || e->kind == IMPORT_RUN_ENDS;
    for (size_t i = 0; i < e->child_count; i++)
        TRY(list_dictionaries(d, wraps ? f : &f->children[i], &e->children[i], err));
    return UPW_OK;
}

static int compare_ids(const void *a, const void *b) {
    int64_t x = ((const known_dictionary *)a)->id, y = ((const known_dictionary *)b)->id;
    return (x > y) - (x < y);
}

static upw_status index_dictionaries(ipc_decoder *d, upw_error *err) {
    TRY(list_dictionaries(d, &d->type.schema->root, &d->type.root, err));
    if (d->dictionaries.count == 0) return UPW_OK;
    known_dictionary *all = d->dictionaries.at;
    qsort(all, d->dictionaries.count, sizeof *all, compare_ids);
    size_t last = 0;
    for (size_t i = 1; i < d->dictionaries.count; i++) {
        if (all[i].id != all[last].id)
            all[++last] = all[i];
        else if (!field_same_type(all[i].f, all[last].f))
            return FAIL(err, UPW_INVALID, "dictionary %lld has two types", (long long)all[i].id);
    }
    d->dictionaries.count = last + 1;
    return UPW_OK;
}

static upw_status find_dictionary(ipc_decoder *d, int64_t id, known_dictionary **out,
                                  upw_error *err) {
    const known_dictionary wanted = {.id = id};
    *out = d->dictionaries.count ? bsearch(&wanted, d->dictionaries.at, d->dictionaries.count,
                                           sizeof wanted, compare_ids)
                                 : NULL;
    return *out ? UPW_OK : FAIL(err, UPW_INVALID, "no column uses dictionary %lld", (long long)id);
}

static void drop_parts(known_dictionary *known) {
    for (size_t i = 0; i < known->parts.count; i++) array_unref(known->parts.at[i]);
    known->parts.count = 0;
}

/* One that has not come yet is empty, which serves for rows that are all null. */
static upw_status dictionary_values(ipc_decoder *d, int64_t id, const array **out, upw_error *err) {
    known_dictionary *known;
    TRY(find_dictionary(d, id, &known, err));
    if (known->parts.count != 1) {
        array *joined;
        TRY(VEC_RESERVE(known->parts, 1, err));
        TRY(array_concat(known->f, known->parts.at, known->parts.count, &joined, err));
        drop_parts(known);
        known->parts.at[known->parts.count++] = joined;
    }
    *out = known->parts.at[0];
    return UPW_OK;
}

void ipc_decoder_forget_dictionaries(ipc_decoder *d) {
    for (size_t i = 0; i < d->dictionaries.count; i++) {
        drop_parts(&d->dictionaries.at[i]);
        d->dictionaries.at[i].weight = 0;
    }
}

upw_status ipc_decoder_new(fb_table schema_table, size_t allowance, ipc_decoder **out,
                           upw_error *err) {
    ipc_decoder *d;
    TRY(NEW(d, 1, err));
    d->allowance = allowance;
    upw_status rc;
    CHECK(ipc_decode_schema(schema_table, &d->type, err));
    CHECK(index_dictionaries(d, err));
    *out = d;
    d = NULL;
done:
    ipc_decoder_free(d);
    return rc;
}

void ipc_decoder_free(ipc_decoder *d) {
    if (!d) return;
    ipc_decoder_forget_dictionaries(d);
    for (size_t i = 0; i < d->dictionaries.count; i++) mem_free(d->dictionaries.at[i].parts.at);
    mem_free(d->dictionaries.at);
    mem_free(d->nodes.at);
    mem_free(d->children.at);
    mem_free(d->data.at);
    mem_free(d->sizes.at);
    mem_free(d->owners.at);
    ZSTD_freeDCtx(d->zstd);
    LZ4F_freeDecompressionContext(d->lz4);
    import_schema_free(&d->type);
    mem_free(d);
}

const schema *ipc_decoder_schema(const ipc_decoder *d) {
    return d->type.schema;
}

static upw_status inflate_zstd(ipc_decoder *d, slice from, buffer *to, upw_error *err) {
    if (!d->zstd) d->zstd = ZSTD_createDCtx();
    if (!d->zstd) return FAIL_MEMORY(err);
    if (ZSTD_decompressDCtx(d->zstd, to->data, to->size, from.data, from.size) == to->size)
        return UPW_OK;
    return FAIL(err, UPW_INVALID, "a buffer's zstd data is damaged");
}

static upw_status inflate_lz4(ipc_decoder *d, slice from, buffer *to, upw_error *err) {
    if (!d->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&d->lz4, LZ4F_VERSION)))
        return FAIL_MEMORY(err);
    LZ4F_resetDecompressionContext(d->lz4);
    for (size_t used = 0, filled = 0;;) {
        size_t taken = from.size - used, made = to->size - filled;
        size_t wanted =
            LZ4F_decompress(d->lz4, to->data + filled, &made, from.data + used, &taken, NULL);
        used += taken;
        filled += made;
        if (wanted == 0 && filled == to->size) return UPW_OK;
        if (LZ4F_isError(wanted) || taken + made == 0)
            return FAIL(err, UPW_INVALID, "a buffer's LZ4 data is damaged");
    }
}

/* A compressed buffer starts with its full size, or with -1 if it was left as it is. Values that
 * are `unread` need only be there, so zeros stand for them. */
static upw_status decompress(batch_unpacker *u, bool unread, slice *data, buffer **owner) {
    enum { LZ4_MOST_GROWTH = 255, ZSTD_MOST_GROWTH = 1 << 15 };
    int64_t codec = fb_integer(u->compression, COMPRESSION_CODEC, 1, IPC_LZ4);
    if ((codec != IPC_LZ4 && codec != IPC_ZSTD) ||
        fb_integer(u->compression, COMPRESSION_METHOD, 1, 0))
        return FAIL(u->err, UPW_UNSUPPORTED, "unknown compression; LZ4 and zstd are supported");
    if (data->size < 8) return FAIL(u->err, UPW_INVALID, "a compressed buffer lacks its size");
    uint64_t size = load_u64(data->data);
    *data = slice_of(data->data + 8, size ? data->size - 8 : 0);
    if (size == UINT64_MAX || size == 0) return UPW_OK;
    if (size / (codec == IPC_LZ4 ? LZ4_MOST_GROWTH : ZSTD_MOST_GROWTH) > data->size)
        return FAIL(u->err, UPW_INVALID, "a compressed buffer claims an impossible size");
    if (unread && size <= MAX_ZEROS) {
        const void *zeros;
        TRY(zeros_of(size, &zeros, u->err));
        *data = slice_of(zeros, size);
        return UPW_OK;
    }
    TRY(import_charge(&u->source, size, 1, u->err));
    buffer *plain;
    TRY(buffer_new(size, &plain, u->err));
    buffer_unref(*owner);
    *owner = plain;
    slice packed = *data;
    *data = buffer_slice(plain);
    return (codec == IPC_LZ4 ? inflate_lz4 : inflate_zstd)(u->d, packed, plain, u->err);
}

static upw_status take_buffer(batch_unpacker *u, bool unread) {
    ipc_decoder *d = u->d;
    size_t i = d->owners.count;
    if (i == u->buffers.count) return FAIL(u->err, UPW_INVALID, "the batch lists too few buffers");
    const uint8_t *span = fb_struct_at(u->buffers, i, SPAN_BYTES);
    uint64_t size = load_u64(span + 8), offset = size ? load_u64(span) : 0;
    if (!range_fits(offset, size, u->content->body.size))
        return FAIL(u->err, UPW_INVALID, "buffer %zu lies outside the body", i);
    slice data = slice_of(u->content->body.data + offset, size);
    d->owners.at[d->owners.count++] = buffer_ref(u->content->owner);
    if (u->compression.at && size) TRY(decompress(u, unread, &data, &d->owners.at[i]));
    d->data.at[i] = data.data;
    d->sizes.at[i] = data.size;
    return UPW_OK;
}

/* Only a node that the batch lists can fill a place, so more places than nodes is damage. */
static upw_status take_places(batch_unpacker *u, struct ArrowArray *parent, size_t count) {
    if (count > u->nodes.count - u->d->children.count)
        return FAIL(u->err, UPW_INVALID, "the batch lists too few fields");
    parent->n_children = (int64_t)count;
    parent->children = u->d->children.at + u->d->children.count;
    u->d->children.count += count;
    return UPW_OK;
}

static upw_status take_node(batch_unpacker *u, const field *f, const import_encoding *e,
                            struct ArrowArray **out);

static upw_status take_children(batch_unpacker *u, const field *f, const import_encoding *e,
                                struct ArrowArray *parent) {
    TRY(take_places(u, parent, import_child_count(f, e)));
    if (e->kind == IMPORT_RUN_ENDS) {
        TRY(take_node(u, &(field){.type = e->integer}, &(import_encoding){0},
                      &parent->children[0]));
        return take_node(u, f, e->children, &parent->children[1]);
    }
    for (size_t i = 0; e->kind != IMPORT_DICTIONARY && i < e->child_count; i++)
        TRY(take_node(u, &f->children[i], &e->children[i], &parent->children[i]));
    return UPW_OK;
}

/* It goes by the bitmap, which is buffer `first`, and does not trust the count alone. */
static bool has_only_nulls(const batch_unpacker *u, const struct ArrowArray *rows, size_t first) {
    const ipc_decoder *d = u->d;
    return u->compression.at && rows->length > 0 && rows->null_count == rows->length &&
           bit_bytes((size_t)rows->length) <= d->sizes.at[first] &&
           !bits_count(d->data.at[first], 0, (size_t)rows->length);
}

static upw_status take_node(batch_unpacker *u, const field *f, const import_encoding *e,
                            struct ArrowArray **out) {
    ipc_decoder *d = u->d;
    const uint8_t *span = fb_struct_at(u->nodes, d->nodes.count, SPAN_BYTES);
    batch_node *node = &d->nodes.at[d->nodes.count++];
    size_t first = d->owners.count, buffers = import_buffer_count(f, e);
    if (e->kind == IMPORT_VIEWS) {
        if (u->views_seen == u->view_counts.count)
            return FAIL(u->err, UPW_INVALID, "the batch does not say how many buffers a view has");
        uint64_t extra = load_u64(fb_struct_at(u->view_counts, u->views_seen++, 8));
        buffers += MIN(extra, u->buffers.count);
    }
    node->extent = (import_extent){d->sizes.at + first, d->owners.at + first};
    node->rows = (struct ArrowArray){
        .length = (int64_t)load_u64(span),
        .null_count = (int64_t)load_u64(span + 8),
        .n_buffers = (int64_t)buffers,
        .buffers = d->data.at + first,
        .private_data = &node->extent,
    };
    *out = &node->rows;
    bool outer = u->hidden, plain = e->kind == IMPORT_PLAIN;
    for (size_t i = 0; i < buffers; i++) {
        TRY(take_buffer(u, i && u->hidden && plain && layout_of(f->type) == LAYOUT_FIXED));
        if (!i) u->hidden |= has_only_nulls(u, &node->rows, first);
    }
    u->hidden &= plain;
    if (e->kind == IMPORT_DICTIONARY)
        TRY(dictionary_values(d, e->dictionary_id, &node->extent.dictionary, u->err));
    TRY(take_children(u, f, e, &node->rows));
    u->hidden = outer;
    return UPW_OK;
}

static upw_status begin_unpacking(batch_unpacker *u, fb_table batch) {
    ipc_decoder *d = u->d;
    u->nodes = fb_items(batch, BATCH_NODES, SPAN_BYTES);
    u->buffers = fb_items(batch, BATCH_BUFFERS, SPAN_BYTES);
    u->view_counts = fb_items(batch, BATCH_VARIADIC_COUNTS, 8);
    u->compression = fb_child(batch, BATCH_COMPRESSION);
    u->source.allowance = d->allowance;
    if (!batch.at) return FAIL(u->err, UPW_INVALID, "the message has no batch");
    TRY(VEC_RESERVE(d->nodes, u->nodes.count, u->err));
    TRY(VEC_RESERVE(d->children, u->nodes.count, u->err));
    TRY(VEC_RESERVE(d->data, u->buffers.count, u->err));
    TRY(VEC_RESERVE(d->sizes, u->buffers.count, u->err));
    return VEC_RESERVE(d->owners, u->buffers.count, u->err);
}

static upw_status check_tree(const batch_unpacker *u, const struct ArrowArray *root) {
    TRY(ipc_check_metadata(u->nodes.reader, u->err));
    if (u->d->nodes.count != u->nodes.count || u->d->owners.count != u->buffers.count)
        return FAIL(u->err, UPW_INVALID,
                    "the batch lists more fields or buffers than its schema has");
    for (int64_t i = 0; i < root->n_children; i++)
        if (root->children[i]->length != root->length)
            return FAIL(u->err, UPW_INVALID, "the batch has %lld rows, but column %lld has %lld",
                        (long long)root->length, (long long)i,
                        (long long)root->children[i]->length);
    return UPW_OK;
}

static void end_unpacking(ipc_decoder *d) {
    for (size_t i = 0; i < d->owners.count; i++) buffer_unref(d->owners.at[i]);
    d->nodes.count = d->children.count = d->owners.count = 0;
}

upw_status ipc_decode_batch(ipc_decoder *d, const ipc_content *content, array **out,
                            upw_error *err) {
    batch_unpacker u = {d, content, .err = err};
    const void *no_validity = NULL;
    struct ArrowArray root = {.length = fb_integer(content->header, BATCH_LENGTH, 8, 0),
                              .n_buffers = 1,
                              .buffers = &no_validity};
    upw_status rc;
    CHECK(begin_unpacking(&u, content->header));
    CHECK(take_children(&u, &d->type.schema->root, &d->type.root, &root));
    CHECK(check_tree(&u, &root));
    CHECK(import_record_batch(&u.source, &d->type, &root, out, err));
done:
    end_unpacking(d);
    return rc;
}

upw_status ipc_decode_dictionary(ipc_decoder *d, const ipc_content *content, upw_error *err) {
    known_dictionary *known;
    TRY(find_dictionary(d, fb_integer(content->header, DICTIONARY_ID, 8, 0), &known, err));
    bool is_delta = fb_integer(content->header, DICTIONARY_IS_DELTA, 1, 0);
    fb_table batch = fb_child(content->header, DICTIONARY_BATCH);
    batch_unpacker u = {d, content, .err = err};
    struct ArrowArray root = {.length = fb_integer(batch, BATCH_LENGTH, 8, 0)};
    array *values = NULL;
    upw_status rc;
    CHECK(begin_unpacking(&u, batch));
    CHECK(take_places(&u, &root, 1));
    CHECK(take_node(&u, known->f, known->values, root.children));
    CHECK(check_tree(&u, &root));
    CHECK(import_array(&u.source, known->f, known->values, root.children[0], &values, err));
    if (!is_delta) drop_parts(known);
    known->weight = (is_delta ? known->weight : 0) + array_weight(values, 0, values->length);
    CHECK(import_charge(&(import_source){.allowance = d->allowance}, known->weight, 1, err));
    CHECK(VEC_PUSH(known->parts, values, err));
    values = NULL;
done:
    array_unref(values);
    end_unpacking(d);
    return rc;
}
