/* Arrow IPC written and read back, whole, damaged and short of memory. */
#include "arrow/ipc_format.h"
#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "arrow/type_text.h"
#include "support/check.h"
#include "support/ipc_bytes.h"
#include "support/random_rows.h"

enum { BATCHES = 3 };

typedef struct sample {
    schema *schema;
    array *batches[BATCHES];
    bool as_file, piped;
} sample;

/* Each batch of a stream replaces its dictionaries, which a file may not do. */
static sample random_sample(uint64_t *state, size_t columns, size_t max_rows, bool as_file) {
    random_types types = {.depth = 3, .dictionaries = !as_file};
    sample s = {random_schema(state, columns, types), .as_file = as_file};
    for (size_t i = 0; i < BATCHES; i++)
        s.batches[i] = random_array(state, &s.schema->root, random_below(state, max_rows));
    return s;
}

static void sample_free(sample *s) {
    for (size_t i = 0; i < BATCHES; i++) array_unref(s->batches[i]);
    schema_unref(s->schema);
}

/* The library writes only streams. A file is a stream between an opening and a footer. */
static upw_status add_footer(ipc_output *o, const schema *s, const ipc_block *blocks, bytes *room) {
    fb_writer w;
    size_t root = fb_begin(&w, room),
           footer = FB_ADD_TABLE(&w, root, IPC_V5, FB_LINK, FB_LINK, FB_LINK);
    ipc_encode_schema(&w, fb_slot(footer, FOOTER_SCHEMA), s, true);
    fb_add_structs(&w, fb_slot(footer, FOOTER_DICTIONARIES), NULL, 0, sizeof *blocks);
    fb_add_structs(&w, fb_slot(footer, FOOTER_BATCHES), blocks, BATCHES, sizeof *blocks);
    TRY(fb_end(&w, &test_err));
    uint32_t size = (uint32_t)room->size;
    TRY(bytes_append(room, &size, sizeof size, &test_err));
    TRY(bytes_append(room, IPC_MAGIC, IPC_MAGIC_BYTES, &test_err));
    return ipc_output_add(o, slice_of(room->data, room->size), &test_err);
}

static upw_status encode(const sample *s, buffer **out) {
    static const char opening[IPC_ALIGNMENT] = IPC_MAGIC;
    ipc_output o = {0};
    ipc_block blocks[BATCHES];
    bytes footer = {0};
    upw_status rc;
    if (s->as_file) CHECK(ipc_output_add(&o, slice_of(opening, sizeof opening), &test_err));
    CHECK(ipc_write_schema(&o, s->schema, IPC_FIELD_IDS, &test_err));
    for (size_t i = 0; i < BATCHES; i++) {
        blocks[i] = (ipc_block){.offset = o.size};
        CHECK(ipc_write_batch(&o, s->schema, s->batches[i], &test_err));
    }
    CHECK(ipc_write_end(&o, &test_err));
    if (s->as_file) CHECK(add_footer(&o, s->schema, blocks, &footer));
    CHECK(ipc_output_join(&o, out, &test_err));
done:
    bytes_free(&footer);
    ipc_output_free(&o);
    return rc;
}

static upw_status read_in_sips(void *context, void *to, size_t size, size_t *got, upw_error *err) {
    (void)err;
    slice *left = context;
    *got = MIN(MIN(size, left->size), 1 + left->size % 97);
    memcpy(to, left->data, *got);
    *left = slice_of(left->data + *got, left->size - *got);
    return UPW_OK;
}

static upw_status expect_batches(ipc_reader *r, const sample *s) {
    for (size_t i = 0; i <= BATCHES; i++) {
        array *batch;
        TRY(ipc_next(r, &batch, &test_err));
        assert_int_equal(batch == NULL, i == BATCHES);
        if (batch) expect_valid_array(&s->schema->root, batch);
        if (batch) expect_same_rows(batch, s->batches[i]);
        array_unref(batch);
    }
    return UPW_OK;
}

static upw_status write_and_read(void *context) {
    const sample *s = context;
    buffer *encoded;
    TRY(encode(s, &encoded));
    slice left = buffer_slice(encoded);
    ipc_reader *r = NULL;
    upw_status rc;
    CHECK(s->piped ? ipc_open_callback(read_in_sips, &left, NULL, &r, &test_err)
                   : ipc_open_buffer(encoded, NULL, &r, &test_err));
    const field *root = &ipc_schema(r)->root;
    assert_true(field_same_type(root, &s->schema->root));
    for (size_t i = 0; i < root->child_count; i++) {
        assert_int_equal(root->children[i].id, s->schema->root.children[i].id);
        assert_int_equal(root->children[i].nullable, s->schema->root.children[i].nullable);
    }
    CHECK(expect_batches(r, s));
done:
    ipc_close(r);
    buffer_unref(encoded);
    return rc;
}

static void random_batches_survive_every_route(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = 0; round < test_setting("UPWELL_ROUNDS", 200); round++) {
        sample s = random_sample(&state, (round + 4) % 5, round % 10 == 9 ? 700 : 20, round & 1);
        s.piped = round & 2;
        if (round < 8)
            sweep_allocations(write_and_read, &s);
        else
            OK(write_and_read(&s));
        sample_free(&s);
    }
}

static void a_log_entry_is_written_and_read_in_place(void **unused) {
    (void)unused;
    uint64_t state = 2;
    schema *s;
    OK(schema_parse("id int64 not null", &s, &test_err));
    array *batch = random_array(&state, &s->root, 1000), *back;
    buffer *opening, *entry;
    OK(ipc_schema_message(s, IPC_FIELD_IDS, &opening, &test_err));
    ipc_output o = {0};
    OK(ipc_output_add(&o, buffer_slice(opening), &test_err));
    OK(ipc_write_batch(&o, s, batch, &test_err));
    OK(ipc_write_end(&o, &test_err));
    OK(ipc_output_add(&o, slice_of_text("trailer"), &test_err));
    const slice *slices;
    size_t count;
    OK(ipc_output_slices(&o, &slices, &count, &test_err));
    assert_int_equal(count, 3);
    assert_ptr_equal(slices[1].data, batch->children[0]->values);
    OK(ipc_output_join(&o, &entry, &test_err));

    ipc_reader *r;
    OK(ipc_open_buffer(entry, NULL, &r, &test_err));
    OK(ipc_next(r, &back, &test_err));
    assert_ptr_equal(back->children[0]->values, entry->data + slices[0].size);
    array_unref(back);
    OK(ipc_next(r, &back, &test_err));
    assert_null(back);
    ipc_progress progress = ipc_get_progress(r);
    assert_true(progress.ended);
    assert_int_equal(progress.schema_end, opening->size);
    assert_int_equal(progress.position, entry->size - strlen("trailer"));
    ipc_close(r);
    ipc_output_free(&o);
    buffer_unref(entry);
    buffer_unref(opening);
    array_unref(batch);
    schema_unref(s);
}

static void reopening_keeps_only_an_identical_schema(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 3);
    sample samples[] = {random_sample(&state, 8, 20, false), random_sample(&state, 7, 20, false)};
    static const size_t order[] = {0, 0, 1, 1, 0};
    ipc_reader *r = NULL;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        buffer *encoded;
        OK(encode(&samples[order[i]], &encoded));
        schema *before = r ? schema_ref(ipc_schema(r)) : NULL;
        OK(r ? ipc_reopen_buffer(r, encoded, &test_err)
             : ipc_open_buffer(encoded, NULL, &r, &test_err));
        buffer_unref(encoded);
        assert_int_equal(ipc_schema(r) == before, i && order[i] == order[i - 1]);
        OK(expect_batches(r, &samples[order[i]]));
        schema_unref(before);
    }
    ipc_close(r);
    sample_free(&samples[0]);
    sample_free(&samples[1]);
}

/* Whatever it gives must be valid, and safe to read to its last byte. */
static upw_status read_all(buffer *input, bool *ended) {
    const ipc_read_options options = {.stored = true, .max_decoded_bytes = 1 << 20};
    ipc_reader *r;
    TRY(ipc_open_buffer(input, &options, &r, &test_err));
    array *batch;
    upw_status rc;
    while ((rc = ipc_next(r, &batch, &test_err)) == UPW_OK && batch) {
        array *copy;
        expect_valid_array(&ipc_schema(r)->root, batch);
        OK(array_concat(&ipc_schema(r)->root, &batch, 1, &copy, &test_err));
        array_unref(copy);
        array_unref(batch);
    }
    *ended = ipc_get_progress(r).ended;
    ipc_close(r);
    return rc;
}

static void damage_gives_an_error_or_valid_rows(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 4);
    size_t refused = 0;
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 200) / 5; round; round--) {
        sample s = random_sample(&state, 2, 6, round & 1);
        buffer *encoded, *damaged;
        OK(encode(&s, &encoded));
        for (int trial = 0; trial < 300; trial++) {
            bool cut = trial % 10 == 0, ended = false;
            size_t at = random_below(&state, encoded->size);
            OK(buffer_copy(slice_of(encoded->data, cut ? at : encoded->size), &damaged, &test_err));
            if (!cut)
                damaged->data[at] ^=
                    (uint8_t)(trial & 1 ? random_next(&state) : 1u << trial / 2 % 8);
            upw_status rc = read_all(damaged, &ended);
            assert_true(rc == UPW_OK || rc == UPW_CORRUPT || rc == UPW_LIMIT ||
                        rc == UPW_UNSUPPORTED);
            assert_false(cut && ended);
            refused += rc != UPW_OK;
            buffer_unref(damaged);
        }
        buffer_unref(encoded);
        sample_free(&s);
    }
    assert_true(refused > 0);
}

static void big_endian_is_refused(void **unused) {
    (void)unused;
    bytes message = {0};
    OK(bytes_append_zeros(&message, 4, &test_err));
    fb_writer w;
    size_t link = fb_begin(&w, &message);
    size_t root = FB_ADD_TABLE(&w, link, IPC_V5, HEADER_SCHEMA, FB_LINK);
    FB_ADD_TABLE(&w, fb_slot(root, MESSAGE_HEADER), 1);
    OK(fb_end(&w, &test_err));
    store_u32(message.data, (uint32_t)message.size - 4);
    buffer *input = bytes_finish(&message);
    bool ended;
    FAILS(read_all(input, &ended), UPW_UNSUPPORTED, "big-endian");
    buffer_unref(input);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_batches_survive_every_route),
        cmocka_unit_test(a_log_entry_is_written_and_read_in_place),
        cmocka_unit_test(reopening_keeps_only_an_identical_schema),
        cmocka_unit_test(damage_gives_an_error_or_valid_rows),
        cmocka_unit_test(big_endian_is_refused),
    };
    return RUN_TESTS(tests, argc, argv);
}
