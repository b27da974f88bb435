#include "support/wreck.h"
#include "repair/verify.h"
#include "support/model.h"

void put_range(upw_table *t, int64_t first, int64_t count, int64_t v) {
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (int64_t id = first; id < first + count; id++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
        OK(upw_builder_append(upw_builder_child(b, 1), upw_int(v), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(columns);
}

void read_contents(upw_table *t, contents *out) {
    upw_batch *rows = collect_rows(t, &(upw_query){sizeof(upw_query)});
    for (size_t id = 0; id < MAX_IDS; id++) out->of[id] = NO_VALUE;
    for (size_t row = 0; row < upw_batch_rows(rows); row++) {
        int64_t id = upw_array_value(upw_batch_column(rows, 0), row).as.integer;
        upw_value v = upw_array_value(upw_batch_column(rows, 1), row);
        assert_in_range(id, 0, MAX_IDS - 1);
        assert_int_equal(out->of[id], NO_VALUE);
        assert_int_equal(v.kind, UPW_INT);
        out->of[id] = v.as.integer;
    }
    upw_batch_free(rows);
}

void list_files(store *st, const char *directory, path_list *out) {
    store_listing entries;
    OK(store_list(st, directory, 0, &entries, &test_err));
    for (size_t i = 0; i < entries.count; i++) {
        store_path path = store_join(directory, "%s", entries.at[i].name);
        if (entries.at[i].is_directory)
            list_files(st, path.text, out);
        else
            OK(VEC_PUSH(*out, path, &test_err));
    }
    store_listing_free(&entries);
}

static store *opening_of(sim_disk *disk) {
    store *st;
    OK(sim_open(disk, &st, &test_err));
    return st;
}

store_path find_file(sim_disk *disk, const char *some, const char *more, size_t n) {
    store *st = opening_of(disk);
    path_list files = {0};
    store_path found = {""};
    list_files(st, "", &files);
    for (size_t i = 0; i < files.count && !*found.text; i++)
        if (strstr(files.at[i].text, some) && strstr(files.at[i].text, more) && !n--)
            found = files.at[i];
    mem_free(files.at);
    store_unref(st);
    assert_string_not_equal(found.text, "");
    return found;
}

void harm_file(sim_disk *disk, const char *path, harm how, int64_t offset) {
    store *st = opening_of(disk);
    buffer *stored, *copy;
    OK(store_get(st, path, &stored, &test_err));
    OK(buffer_copy(buffer_slice(stored), &copy, &test_err));
    size_t at = offset < 0 ? copy->size - (size_t)-offset : (size_t)offset % copy->size;
    if (how == HARM_FLIP) copy->data[at] ^= (uint8_t)(1u << at % 8);
    for (size_t i = at; how == HARM_SMEAR && i < at + 2 && i < copy->size; i++)
        copy->data[i] ^= 0xff;
    slice harmed = slice_of(copy->data, how == HARM_TRUNCATE ? at : copy->size);
    OK(how == HARM_REMOVE ? store_remove(st, path, &test_err)
                          : store_put(st, path, &harmed, 1, 0, &test_err));
    sim_settle(disk);
    buffer_unref(copy);
    buffer_unref(stored);
    store_unref(st);
}

static upw_status count_one(void *context, const char *path, const char *problem, bool rebuildable,
                            upw_error *err) {
    (void)path, (void)problem, (void)rebuildable, (void)err;
    ++*(size_t *)context;
    return UPW_OK;
}

size_t count_damage(sim_disk *disk) {
    store *st = opening_of(disk);
    size_t count = 0;
    verify_totals totals;
    OK(verify_table(st, &(verify_request){count_one, &count}, &totals, &test_err));
    store_unref(st);
    return count;
}

upw_status try_repair(sim_disk *disk, store *opening, repair_request request, json_t **out) {
    char *text;
    TRY(repair_table(opening, sim_env(disk), &request, &text, &test_err));
    *out = json_loads(text, 0, NULL);
    mem_free(text);
    assert_non_null(*out);
    return UPW_OK;
}

static uint64_t hash_of_file(store *st, const char *path) {
    buffer *stored;
    if (store_get(st, path, &stored, NULL) != UPW_OK) return 0;
    uint64_t hash = hash_bytes(stored->data, stored->size, 0);
    buffer_unref(stored);
    return hash;
}

static const char *text_of(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

json_t *expect_repair(sim_disk *disk) {
    enum { MAX_REPAIRS = 64 };
    store *st = opening_of(disk);
    json_t *foretold, *report;
    OK(try_repair(disk, st, (repair_request){.dry_run = true}, &foretold));
    assert_int_equal(sim_calls(st, SIM_WRITES | SIM_LOCK), 0);
    json_t *expected = json_object_get(foretold, "repairs");
    uint64_t damaged[MAX_REPAIRS] = {0};
    assert_in_range(json_array_size(expected), 0, MAX_REPAIRS);
    for (size_t i = 0; i < json_array_size(expected); i++)
        damaged[i] = hash_of_file(st, text_of(json_array_get(expected, i), "path"));

    OK(try_repair(disk, st, (repair_request){0}, &report));
    store_unref(st);
    sim_lose_power(disk);
    assert_int_equal(count_damage(disk), 0);

    st = opening_of(disk);
    json_t *repairs = json_object_get(report, "repairs");
    assert_int_equal(json_array_size(repairs), json_array_size(expected));
    assert_int_equal(json_flag(report, "lossless"), json_flag(foretold, "lossless"));
    for (size_t i = 0; i < json_array_size(repairs); i++) {
        json_t *made = json_array_get(repairs, i), *told = json_array_get(expected, i);
        const char *kept = text_of(made, "kept"), *rows = text_of(made, "lost_rows_file");
        assert_int_equal(kept ? hash_of_file(st, kept) : 0, damaged[i]);
        assert_true(!rows || hash_of_file(st, rows));
        json_object_set(told, "kept", json_object_get(made, "kept"));
        json_object_set(told, "lost_rows_file", json_object_get(made, "lost_rows_file"));
        assert_true(json_equal(made, told));
    }
    const char *directory = text_of(report, "directory");
    assert_int_equal(directory && hash_of_file(st, store_join(directory, "report.json").text),
                     json_array_size(repairs) > 0);
    store_unref(st);
    json_decref(foretold);
    return report;
}
