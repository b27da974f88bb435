/* Finds the messages of a stream or a file (ipc_format.h), and hands them to a decoder. */
#include "arrow/ipc_read.h"

#include "arrow/ipc_batch.h"

struct ipc_reader {
    ipc_read_options options;
    buffer *input; /* NULL when reading from the callback. */
    ipc_read_fn read;
    void *context;
    ipc_progress progress;
    bool finished;
    upw_status failure; /* The position is lost after one, so it stands. */
    size_t batches_read;

    ipc_decoder *decoder;
    bytes schema_metadata; /* What the decoder was made from, if that was a stream's. */

    bool is_file;
    fb_reader footer;
    fb_vector blocks; /* Of the file's record batches. */
};

typedef struct ipc_message {
    fb_reader metadata; /* Without data at the end of the stream. */
    buffer *metadata_owner;
    int64_t header_type;
    ipc_content content;
} ipc_message;

static void message_free(ipc_message *m) {
    buffer_unref(m->metadata_owner);
    buffer_unref(m->content.owner);
}

/* Stops short only at the end of the input. */
static upw_status read_into(ipc_reader *r, uint8_t *to, size_t size, size_t *got, upw_error *err) {
    if (r->input) {
        *got = MIN(size, r->input->size - r->progress.position);
        if (*got) memcpy(to, r->input->data + r->progress.position, *got);
    } else {
        *got = 0;
        for (size_t step = 1; *got < size && step; *got += step)
            TRY(r->read(r->context, to + *got, size - *got, &step, err));
    }
    r->progress.position += *got;
    return UPW_OK;
}

/* Grows with what arrives, because the size that a message claims may be false. */
static upw_status read_growing(ipc_reader *r, uint64_t size, bytes *to, upw_error *err) {
    enum { FIRST_STEP = 8 << 20 };
    for (;;) {
        size_t step = MIN(size, MAX(to->size, FIRST_STEP)), got;
        TRY(bytes_reserve(to, step, err));
        TRY(read_into(r, to->data + to->size, step, &got, err));
        to->size += got;
        size -= got;
        if (size == 0 || got < step) return UPW_OK;
    }
}

static upw_status cut_short(const ipc_reader *r, upw_error *err) {
    return FAIL(err, UPW_INVALID, "the input ends inside a message, after %llu bytes",
                (unsigned long long)r->progress.position);
}

/* `*owner` is to be released even on failure. */
static upw_status take_bytes(ipc_reader *r, uint64_t size, slice *out, buffer **owner,
                             upw_error *err) {
    if (r->input) {
        *out = slice_of(r->input->data + r->progress.position,
                        MIN(size, r->input->size - r->progress.position));
        *owner = buffer_ref(r->input);
        r->progress.position += out->size;
    } else {
        bytes data = {0};
        upw_status rc = read_growing(r, size, &data, err);
        *out = bytes_slice(&data);
        *owner = bytes_finish(&data);
        TRY(rc);
    }
    return out->size == size ? UPW_OK : cut_short(r, err);
}

static upw_status read_word(ipc_reader *r, uint32_t *word, bool *at_end, upw_error *err) {
    size_t got;
    TRY(read_into(r, (uint8_t *)word, sizeof *word, &got, err));
    *at_end = got == 0;
    return got == 0 || got == sizeof *word ? UPW_OK : cut_short(r, err);
}

static upw_status check_version(int64_t version, upw_error *err) {
    if (version == IPC_V4 || version == IPC_V5) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED, "metadata version %d is not supported", (int)version + 1);
}

/* `word` is the message's first, which has been read. */
static upw_status read_rest(ipc_reader *r, uint32_t word, ipc_message *m, upw_error *err) {
    bool at_end = false;
    if (word == IPC_CONTINUATION) TRY(read_word(r, &word, &at_end, err));
    if (at_end) return cut_short(r, err);
    if (word > INT32_MAX) return FAIL(err, UPW_INVALID, "a message has a negative size");
    r->progress.ended = word == 0;
    if (r->progress.ended) return UPW_OK;
    TRY(take_bytes(r, word, &m->metadata.data, &m->metadata_owner, err));
    fb_table root = fb_root(&m->metadata);
    int64_t version = fb_integer(root, MESSAGE_VERSION, 2, 0);
    int64_t body_size = fb_integer(root, MESSAGE_BODY_SIZE, 8, 0);
    m->header_type = fb_integer(root, MESSAGE_HEADER_TYPE, 1, 0);
    m->content.header = fb_child(root, MESSAGE_HEADER);
    TRY(ipc_check_metadata(&m->metadata, err));
    TRY(check_version(version, err));
    return take_bytes(r, (uint64_t)body_size, &m->content.body, &m->content.owner, err);
}

static upw_status read_message(ipc_reader *r, ipc_message *m, upw_error *err) {
    uint32_t word;
    bool at_end;
    TRY(read_word(r, &word, &at_end, err));
    return at_end ? UPW_OK : read_rest(r, word, m, err);
}

/* Sets `*out` if it is a record batch. */
static upw_status decode(ipc_reader *r, const ipc_message *m, array **out, upw_error *err) {
    if (m->header_type == HEADER_DICTIONARY)
        return ipc_decode_dictionary(r->decoder, &m->content, err);
    if (m->header_type == HEADER_BATCH) return ipc_decode_batch(r->decoder, &m->content, out, err);
    return FAIL(err, UPW_INVALID, "a message of type %d is not a batch", (int)m->header_type);
}

static upw_status read_block(ipc_reader *r, fb_vector blocks, size_t i, int64_t header_type,
                             array **out, upw_error *err) {
    uint64_t offset = load_u64(fb_struct_at(blocks, i, sizeof(ipc_block)));
    r->progress.position = MIN(offset, r->input->size);
    ipc_message m = {0};
    upw_status rc = read_message(r, &m, err);
    if (rc == UPW_OK)
        rc = m.header_type == header_type
                 ? decode(r, &m, out, err)
                 : FAIL(err, UPW_INVALID,
                        "the footer lists a batch at byte %llu, where there is none",
                        (unsigned long long)offset);
    message_free(&m);
    return rc;
}

static upw_status replace_decoder(ipc_reader *r, fb_table schema_table, upw_error *err) {
    ipc_decoder_free(r->decoder);
    r->decoder = NULL;
    r->schema_metadata.size = 0;
    return ipc_decoder_new(schema_table, r->options.max_decoded_bytes, &r->decoder, err);
}

static upw_status read_whole_file(ipc_reader *r, uint32_t first_word, upw_error *err) {
    bytes all = {0};
    upw_status rc = bytes_append(&all, &first_word, sizeof first_word, err);
    if (rc == UPW_OK) rc = read_growing(r, UINT64_MAX, &all, err);
    r->input = bytes_finish(&all);
    return rc;
}

static upw_status open_file(ipc_reader *r, upw_error *err) {
    enum { TAIL_BYTES = 4 + IPC_MAGIC_BYTES };
    slice all = buffer_slice(r->input);
    if (all.size < IPC_ALIGNMENT + TAIL_BYTES ||
        memcmp(all.data + all.size - IPC_MAGIC_BYTES, IPC_MAGIC, IPC_MAGIC_BYTES) != 0)
        return FAIL(err, UPW_INVALID, "the file is cut short: it does not end with " IPC_MAGIC);
    size_t end = all.size - TAIL_BYTES, size = load_u32(all.data + end);
    if (size > end) return FAIL(err, UPW_INVALID, "the footer is larger than the file");
    r->footer = (fb_reader){slice_of(all.data + end - size, size)};
    fb_table footer = fb_root(&r->footer);
    fb_vector dictionaries = fb_items(footer, FOOTER_DICTIONARIES, sizeof(ipc_block));
    r->blocks = fb_items(footer, FOOTER_BATCHES, sizeof(ipc_block));
    TRY(ipc_check_metadata(&r->footer, err));
    TRY(replace_decoder(r, fb_child(footer, FOOTER_SCHEMA), err));
    for (size_t i = 0; i < dictionaries.count; i++)
        TRY(read_block(r, dictionaries, i, HEADER_DICTIONARY, NULL, err));
    return UPW_OK;
}

static upw_status accept_schema(ipc_reader *r, const ipc_message *m, upw_error *err) {
    if (m->header_type != HEADER_SCHEMA)
        return FAIL(err, UPW_INVALID, "it does not start with a schema");
    r->progress.schema_end = r->progress.position;
    if (slice_equal(m->metadata.data, bytes_slice(&r->schema_metadata))) {
        ipc_decoder_forget_dictionaries(r->decoder);
        return UPW_OK;
    }
    TRY(replace_decoder(r, m->content.header, err));
    return bytes_append(&r->schema_metadata, m->metadata.data.data, m->metadata.data.size, err);
}

static upw_status open_input(ipc_reader *r, upw_error *err) {
    enum { MAX_LEGACY_SCHEMA_BYTES = 64 << 20 };
    uint32_t word;
    bool at_end;
    TRY(read_word(r, &word, &at_end, err));
    if (at_end) return FAIL(err, UPW_INVALID, "the input is empty");
    r->is_file = word == load_u32(IPC_MAGIC);
    if (r->is_file) {
        if (!r->input) TRY(read_whole_file(r, word, err));
        return open_file(r, err);
    }
    /* Text, read as a legacy size, is always above this. */
    if (word != IPC_CONTINUATION && word > MAX_LEGACY_SCHEMA_BYTES)
        return FAIL(err, UPW_INVALID, "the input is neither an Arrow stream nor an Arrow file");
    ipc_message m = {0};
    upw_status rc = read_rest(r, word, &m, err);
    if (rc == UPW_OK) rc = accept_schema(r, &m, err);
    message_free(&m);
    return rc;
}

static upw_status record(ipc_reader *r, upw_status rc, upw_error *err) {
    r->failure = rc == UPW_INVALID && r->options.stored ? UPW_CORRUPT : rc;
    if (rc != UPW_OK && err) err->code = r->failure;
    return r->failure;
}

static upw_status start(ipc_reader *r, buffer *input, upw_error *err) {
    buffer_ref(input);
    buffer_unref(r->input);
    r->input = input;
    r->progress = (ipc_progress){0};
    r->finished = false;
    r->batches_read = 0;
    upw_status rc = open_input(r, err);
    if (rc != UPW_OK) error_prefix(err, "Arrow IPC");
    return record(r, rc, err);
}

static upw_status open_reader(buffer *input, ipc_read_fn read, void *context,
                              const ipc_read_options *options, ipc_reader **out, upw_error *err) {
    ipc_reader *r;
    TRY(NEW(r, 1, err));
    if (options) r->options = *options;
    if (!r->options.max_decoded_bytes) r->options.max_decoded_bytes = IMPORT_DEFAULT_ALLOWANCE;
    r->read = read;
    r->context = context;
    upw_status rc = start(r, input, err);
    if (rc == UPW_OK)
        *out = r;
    else
        ipc_close(r);
    return rc;
}

upw_status ipc_open_buffer(buffer *input, const ipc_read_options *options, ipc_reader **out,
                           upw_error *err) {
    ASSERT(input);
    return open_reader(input, NULL, NULL, options, out, err);
}

upw_status ipc_open_callback(ipc_read_fn read, void *context, const ipc_read_options *options,
                             ipc_reader **out, upw_error *err) {
    return open_reader(NULL, read, context, options, out, err);
}

upw_status ipc_reopen_buffer(ipc_reader *r, buffer *input, upw_error *err) {
    return start(r, input, err);
}

void ipc_close(ipc_reader *r) {
    if (!r) return;
    ipc_decoder_free(r->decoder);
    bytes_free(&r->schema_metadata);
    buffer_unref(r->input);
    mem_free(r);
}

const schema *ipc_schema(const ipc_reader *r) {
    return ipc_decoder_schema(r->decoder);
}

static upw_status next_in_stream(ipc_reader *r, array **out, upw_error *err) {
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && !*out && !r->finished) {
        ipc_message m = {0};
        rc = read_message(r, &m, err);
        r->finished = !m.metadata.data.data;
        if (rc == UPW_OK && !r->finished) rc = decode(r, &m, out, err);
        message_free(&m);
    }
    return rc;
}

upw_status ipc_next(ipc_reader *r, array **out, upw_error *err) {
    *out = NULL;
    if (r->failure != UPW_OK) return FAIL(err, r->failure, "Arrow IPC: an earlier read failed");
    upw_status rc = UPW_OK;
    if (!r->is_file)
        rc = next_in_stream(r, out, err);
    else if (r->batches_read < r->blocks.count)
        rc = read_block(r, r->blocks, r->batches_read, HEADER_BATCH, out, err);
    if (rc != UPW_OK) error_prefix(err, "Arrow IPC batch %zu", r->batches_read);
    r->batches_read += *out != NULL;
    return record(r, rc, err);
}

ipc_progress ipc_get_progress(const ipc_reader *r) {
    return r->progress;
}
