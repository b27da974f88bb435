/* Manifests and commits under races, clean-up, faults and damage. */
#include "arrow/type_text.h"
#include "lance/commit.h"
#include "lance/fields.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "support/objects.h"
#include "support/rivals.h"

static int32_t both_columns[] = {0, 1};
static const data_file_ref data_file = {"a.lance", both_columns, both_columns, 2, FILE_V2_2, 100};
static const fragment_info ten_rows = {.physical_rows = 10, .files = &data_file, .file_count = 1};
static const change append = {CHANGE_APPEND, .added = &ten_rows, .added_count = 1};
static const lance_uuid shard = {{7}};
static const char *const maintained[] = {"by_name"};
static const mem_wal_info spec = {
    {SHARDING_BUCKET, 0, 4}, .maintained = maintained, .maintained_count = 1};

static upw_status parse_schema(const char *text, schema **out) {
    int32_t next_id = 0;
    TRY(schema_parse(text, out, &test_err));
    fields_assign_ids(&(*out)->root, &next_id);
    return UPW_OK;
}

static upw_status create(store *s, env *e, const char *root, manifest **out) {
    schema *columns;
    TRY(parse_schema("id int64 primary key, name string", &columns));
    new_index index = {"by_name", lance_uuid_random(e), 1, VECTOR_INDEX_TYPE_URL, 1};
    change c = {CHANGE_CREATE,    columns,          FILE_V2_2,         .added = &ten_rows,
                .added_count = 1, .mem_wal = &spec, .indexes = &index, .index_count = 1};
    upw_status rc = commit_change(s, e, root, NULL, &c, true, out, &test_err);
    schema_unref(columns);
    return rc;
}

/* Replaces `*m` with the version after it. */
static upw_status advance(store *s, env *e, manifest **m, const change *c) {
    manifest *next;
    TRY(commit_change(s, e, (*m)->root, *m, c, true, &next, &test_err));
    manifest_unref(*m);
    *m = next;
    return UPW_OK;
}

static manifest *latest(store *s) {
    manifest *m;
    OK(manifest_load_latest(s, "", &m, &test_err));
    return m;
}

static bool probe(store *s, const manifest *m) {
    bool changed;
    OK(manifest_probe(s, m, &changed, &test_err));
    return changed;
}

static void only_one_commit_follows_a_version(void **state) {
    rivals *r = *state;
    manifest *m, *same, *other;
    FAILS(manifest_load_latest(r->ours, "", &m, &test_err), UPW_NOT_FOUND, "no Lance table");
    OK(create(r->ours, r->env, "", &m));
    FAILS(create(r->theirs, r->env, "", &other), UPW_EXISTS, "already a table");
    OK(create(r->theirs, r->env, "inner/dataset", &other));
    assert_true(object_exists(r->ours, "inner/dataset/_versions/18446744073709551614.manifest"));
    manifest_unref(other);

    OK(manifest_refresh(r->ours, m, &same, &test_err));
    assert_true(same == m && !probe(r->ours, m));
    OK(advance(r->theirs, r->env, &same, &append));
    assert_true(probe(r->ours, m));
    FAILS(advance(r->ours, r->env, &m, &append), UPW_CONFLICT, "no longer the latest");
    assert_true(manifest_fragment_is_pinned(same, 0) && !manifest_fragment_is_pinned(same, 1));
    manifest_unref(m);
    manifest_unref(same);
}

/* What a rival does just before our manifest is put. */
typedef struct interference {
    rivals *rivals;
    int commits;
    uint64_t first_removed, last_removed;
} interference;

static void interfere(void *context, sim_call call, const char *path) {
    interference *plan = context;
    rivals *r = plan->rivals;
    if (call != SIM_PUT || !strstr(path, ".manifest")) return;
    sim_set_hook(r->ours, NULL, NULL);
    manifest *m = latest(r->theirs);
    for (int i = 0; i < plan->commits; i++) OK(advance(r->theirs, r->env, &m, &append));
    manifest_unref(m);
    for (uint64_t v = plan->first_removed; v && v <= plan->last_removed; v++) {
        OK(manifest_load(r->theirs, "", v, &m, &test_err));
        OK(store_remove(r->theirs, manifest_path(m).text, &test_err));
        manifest_unref(m);
    }
}

static void a_commit_into_a_hole_is_never_reported_as_done(void **state) {
    (void)state;
    for (int round = 0; round < 5; round++) {
        bool tagged = round % 2, during_commit = round >= 2, cleaned = round < 4;
        rivals r = rivals_new(1);
        manifest *m;
        OK(create(r.ours, r.env, "", &m));
        if (tagged) OK(put_text(r.theirs, "_refs/tags/t.json", "{\"version\": 1}", 0));
        interference plan = {&r, 2, cleaned ? 1 + tagged : 0, 2};
        if (during_commit) {
            sim_set_hook(r.ours, interfere, &plan);
            FAILS(advance(r.ours, r.env, &m, &append), cleaned ? UPW_OUTCOME_UNKNOWN : UPW_CONFLICT,
                  cleaned ? "may or may not" : "another writer");
        } else {
            interfere(&plan, SIM_PUT, ".manifest");
            assert_true(probe(r.ours, m));
            FAILS(advance(r.ours, r.env, &m, &append), UPW_CONFLICT, "no longer the latest");
        }
        manifest_unref(m);
        rivals_free(&r);
    }
}

/* Without its seal, the latest version looks like another tool's. */
static manifest *disown_latest(rivals *r) {
    manifest *m = latest(r->theirs);
    bytes file = {0};
    OK(bytes_append(&file, loaded(m)->file->data, loaded(m)->file->size, &test_err));
    /* The seal becomes a tag, with the same length: field 8, in three bytes. */
    uint8_t *seal = (uint8_t *)memmem(file.data, file.size, "\x0e\x17upwell", 8) - 2;
    memset(seal, 'x', SEAL_BYTES);
    memcpy(seal, (uint8_t[]){0xc2, 0x80, 0x00, SEAL_BYTES - 4}, 4);
    slice content = bytes_slice(&file);
    OK(store_put(r->theirs, manifest_path(m).text, &content, 1, PUT_SYNC, &test_err));
    bytes_free(&file);
    manifest_unref(m);
    m = latest(r->ours);
    assert_false(m->ours);
    return m;
}

/* A rival commits on our version as soon as it is there. */
static void follow_at_once(void *context, sim_call call, const char *path) {
    interference *plan = context;
    manifest *m = latest(plan->rivals->theirs);
    if (m->version == 2) interfere(plan, SIM_PUT, ".manifest");
    manifest_unref(m);
    (void)call, (void)path;
}

static void after_another_tools_version_a_follower_is_told_from_a_hole(void **state) {
    (void)state;
    for (int hole = 0; hole < 2; hole++) {
        rivals r = rivals_new(1);
        OK(create(r.theirs, r.env, "", NULL));
        manifest *m = disown_latest(&r);
        interference plan = {&r, 2, hole ? 2 : 0, 2};
        sim_set_hook(r.ours, hole ? interfere : follow_at_once, &plan);
        assert_int_equal(advance(r.ours, r.env, &m, &append), hole ? UPW_OUTCOME_UNKNOWN : UPW_OK);
        manifest_unref(m);
        m = latest(r.ours);
        assert_int_equal(m->version, hole ? 3 : 4);
        manifest_unref(m);
        rivals_free(&r);
    }
}

static void a_new_table_of_the_same_name_is_told_apart(void **state) {
    rivals *r = *state;
    manifest *old, *fresh;
    OK(create(r->ours, r->env, "", &old));
    OK(store_remove_tree(r->theirs, "", &test_err));
    assert_true(probe(r->ours, old));
    FAILS(advance(r->ours, r->env, &old, &append), UPW_NOT_FOUND, "no Lance table");
    OK(create(r->theirs, r->env, "", NULL));
    FAILS(advance(r->ours, r->env, &old, &append), UPW_CONFLICT, "no longer the latest");
    OK(manifest_refresh(r->ours, old, &fresh, &test_err));
    assert_true(fresh != old && fresh->version == old->version);
    manifest_unref(old);
    manifest_unref(fresh);
}

/* Returns whether the fault struck. The base is a rival's, with nothing synced. */
static bool commit_with_fault(sim_fault fault, uint64_t n, uint64_t seed) {
    rivals r = rivals_new(seed);
    manifest *m, *base;
    OK(create(r.theirs, r.env, "", &m));
    store_path index_file = store_join("_indices", "%s/f", lance_uuid_text(m->indexes[0].id).text);
    OK(put_text(r.theirs, "data/a.lance", "rows", 0));
    OK(put_text(r.theirs, index_file.text, "index", 0));
    OK(commit_change(r.theirs, r.env, "", m, &append, false, &base, &test_err));
    manifest_unref(m);

    sim_inject(r.ours, fault, SIM_ANY, n);
    upw_status rc = commit_change(r.ours, r.env, "", base, &append, true, NULL, &test_err);
    bool fired = sim_fault_fired(r.ours);
    if (fault == SIM_LOSE_REPLY || fault == SIM_LOSE_REQUEST || !fired) OK(rc);
    rivals_reboot(&r);
    upw_status found = manifest_load(r.ours, "", 3, &m, &test_err);
    if (rc != UPW_OUTCOME_UNKNOWN) assert_int_equal(found, rc == UPW_OK ? UPW_OK : UPW_NOT_FOUND);
    if (found != UPW_NOT_FOUND) {
        OK(found);
        assert_true(holds_text(r.ours, "data/a.lance", "rows"));
        assert_true(holds_text(r.ours, index_file.text, "index"));
        manifest_unref(m);
    }
    manifest_unref(base);
    rivals_free(&r);
    return fired;
}

static void the_status_tells_the_truth_after_any_fault(void **state) {
    (void)state;
    for (sim_fault fault = SIM_FAIL; fault <= SIM_POWER_LOSS; fault++)
        for (uint64_t seed = 0; seed < 10; seed++)
            for (uint64_t n = 1; commit_with_fault(fault, n, seed * 100 + n); n++) continue;
}

static upw_status load_undamaged(void *context) {
    manifest *m;
    TRY(manifest_load_latest(context, "", &m, &test_err));
    assert_true(m->ours && m->fragments[0].physical_rows == 10);
    manifest_unref(m);
    return UPW_OK;
}

static void any_damage_to_our_manifest_is_found(void **state) {
    rivals *r = *state;
    manifest *m;
    OK(create(r->ours, r->env, "", &m));
    damage_every_byte(r->ours, manifest_path(m).text, load_undamaged, r->ours);
    OK(store_copy(r->ours, manifest_path(m).text, "_versions/2.manifest", 0, &test_err));
    FAILS(load_undamaged(r->ours), UPW_CORRUPT, "says that it is version 1");
    manifest_unref(m);
}

/* Stores version 1 again, as another writer might have made it. */
static void rewrite_as(rivals *r, const manifest *m, void (*edit)(manifest_messages *)) {
    pb_pool pool = {0};
    manifest_messages messages;
    Pb__Transaction transaction = PB__TRANSACTION__INIT;
    buffer *file;
    OK(manifest_unpack(&pool, buffer_slice(loaded(m)->file), &messages, &test_err));
    edit(&messages);
    OK(manifest_pack(&messages, &transaction, r->env, false, &file, &test_err));
    slice whole = buffer_slice(file);
    OK(store_put(r->theirs, manifest_path(m).text, &whole, 1, 0, &test_err));
    buffer_unref(file);
    pb_pool_free(&pool);
}

enum { IN_MANIFEST, IN_FIELD, IN_FRAGMENT, IN_DATA_FILE, IN_INDEX, IN_WRITER, HOLDERS };
static size_t holder;

static void add_unknown_field(manifest_messages *m) {
    static ProtobufCMessageUnknownField future = {99, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 7,
                                                  (uint8_t *)"\6future"};
    Pb__Fragment *f = m->manifest->fragments[0];
    ProtobufCMessage *holders[] = {
        &m->manifest->base, &m->manifest->fields[1]->base, &f->base,
        &f->files[0]->base, &m->section->indexes[1]->base, &m->manifest->writer->base};
    holders[holder]->n_unknown_fields = 1;
    holders[holder]->unknown_fields = &future;
}

static void an_unknown_field_stops_commits_unless_each_commit_replaces_it(void **state) {
    (void)state;
    static const char *const refusals[] = {
        "field 99 of the message Manifest", "field 99 of the message Field",
        "field 99 of the message Fragment", "field 99 of the message DataFile",
        "field 99 of the message Index"};
    for (holder = 0; holder < HOLDERS; holder++) {
        rivals r = rivals_new(1);
        manifest *m;
        OK(create(r.ours, r.env, "", &m));
        rewrite_as(&r, m, add_unknown_field);
        manifest_unref(m);
        m = latest(r.ours);
        if (holder == IN_WRITER) {
            OK(advance(r.ours, r.env, &m, &append));
            assert_null(memmem(loaded(m)->file->data, loaded(m)->file->size, "future", 6));
        } else {
            FAILS(advance(r.ours, r.env, &m, &append), UPW_UNSUPPORTED, refusals[holder]);
        }
        manifest_unref(m);
        rivals_free(&r);
    }
}

static void set_reader_flag(manifest_messages *m) {
    m->manifest->reader_flags = 4096;
}

static void set_writer_flag(manifest_messages *m) {
    m->manifest->writer_flags = 64;
}

static void set_future_version(manifest_messages *m) {
    m->manifest->fragments[0]->files[0]->minor_version = 3;
}

static void unknown_features_are_refused_by_name(void **state) {
    rivals *r = *state;
    manifest *m, *seen;
    OK(create(r->ours, r->env, "", &m));
    rewrite_as(r, m, set_reader_flag);
    FAILS(manifest_load(r->ours, "", 1, &seen, &test_err), UPW_UNSUPPORTED, "flag 4096");
    rewrite_as(r, m, set_future_version);
    FAILS(manifest_load(r->ours, "", 1, &seen, &test_err), UPW_UNSUPPORTED, "version 2.3");
    rewrite_as(r, m, set_writer_flag);
    seen = latest(r->ours);
    FAILS(advance(r->ours, r->env, &seen, &append), UPW_UNSUPPORTED, "overlay files");
    manifest_unref(seen);
    manifest_unref(m);
}

static void expect_schema_refused(rivals *r, manifest *m, change_kind kind, const char *text,
                                  const char *words) {
    schema *s;
    OK(parse_schema(text, &s));
    FAILS(advance(r->ours, r->env, &m, &(change){kind, s}), UPW_INVALID, words);
    schema_unref(s);
}

static void a_change_that_would_harm_the_table_is_refused(void **state) {
    rivals *r = *state;
    manifest *m;
    OK(create(r->ours, r->env, "", &m));
    const uint64_t twice[] = {0, 0};
    const shard_generation first = {shard, 1};
    fragment_info deleting = {.deletions = {DELETIONS_BITMAP, 1, 2, 3}}, restoring = {0};
    fragment_info excess = {.deletions = {DELETIONS_BITMAP, 1, 2, 11}};
    OK(advance(r->ours, r->env, &m,
               &(change){CHANGE_UPDATE, .updated = &deleting, .updated_count = 1,
                         .compacted = &first, .compacted_count = 1}));
    const struct {
        change change;
        const char *words;
    } cases[] = {
        {{CHANGE_APPEND, .removed = twice, .removed_count = 1}, "do not fit"},
        {{CHANGE_CREATE, m->schema}, "do not fit"},
        {{CHANGE_APPEND, .added = &restoring, .added_count = 1}, "needs rows"},
        {{CHANGE_DELETE, .removed = twice, .removed_count = 2}, "fragment 0"},
        {{CHANGE_DELETE, .updated = &restoring, .updated_count = 1}, "would return"},
        {{CHANGE_DELETE, .updated = &excess, .updated_count = 1}, "more rows than it has"},
        {{CHANGE_UPDATE, .compacted = &first, .compacted_count = 1}, "already compacted"},
        {{CHANGE_REWRITE, .added = &ten_rows, 1, .removed = twice, 1}, "7 rows into 10"},
        {{CHANGE_SET_KEY, .key_field_ids = both_columns, 1}, "already has a primary key"},
        {{CHANGE_SET_MEM_WAL, .mem_wal = &spec}, "already has an LSM"},
        {{CHANGE_APPEND, .config = &(setting){"lance.x", "y"}, 1}, "commit of its own"},
        {{CHANGE_CONFIG, .config = &(setting){"key", "\xff"}, 1}, "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS(advance(r->ours, r->env, &m, &cases[i].change), UPW_INVALID, cases[i].words);
    expect_schema_refused(r, m, CHANGE_PROJECT, "id int32 primary key", "its type");
    expect_schema_refused(r, m, CHANGE_PROJECT, "id int64, name string not null", "non-nullable");
    expect_schema_refused(r, m, CHANGE_PROJECT, "id int64, name string, x int8", "cannot be added");
    expect_schema_refused(r, m, CHANGE_ADD_COLUMNS, "id int64", "cannot be dropped");
    expect_schema_refused(r, m, CHANGE_ADD_COLUMNS, "a int64, b string, c int8 not null",
                          "needs values");
    assert_false(probe(r->ours, m));
    manifest_unref(m);
}

static upw_status commit_every_kind(store *s, env *e, manifest **m, schema **wider,
                                    schema **plain) {
    const uint64_t first = 0, second = 1;
    const shard_generation generation = {shard, 3};
    TRY(parse_schema("id int64 primary key, name string, more list<int8>", wider));
    TRY(parse_schema("a int64, b string", plain));
    TRY(create(s, e, "", m));
    schema *narrow = schema_ref((*m)->schema);
    const change changes[] = {
        append,
        {CHANGE_UPDATE, .added = &ten_rows, 1, .compacted = &generation, 1},
        {CHANGE_DELETE, .removed = &first, 1, .config = &(setting){"upwell.a", "b"}, 1},
        {CHANGE_REWRITE, .added = &ten_rows, 1, .removed = &second, 1},
        {CHANGE_ADD_COLUMNS, *wider},
        {CHANGE_PROJECT, narrow},
        {CHANGE_UNSET_MEM_WAL},
        {CHANGE_OVERWRITE, *plain},
        {CHANGE_SET_KEY, .key_field_ids = both_columns, 2},
        {CHANGE_SET_MEM_WAL, .mem_wal = &spec},
        {CHANGE_CONFIG, .config = &(setting){"upwell.a", NULL}, 1},
    };
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < COUNT_OF(changes); i++)
        rc = advance(s, e, m, &changes[i]);
    schema_unref(narrow);
    return rc;
}

static upw_status live_a_whole_life(void *context) {
    (void)context;
    sim_disk *disk = sim_disk_new(1);
    store *s = NULL;
    manifest *m = NULL, *loaded_again = NULL;
    schema *wider = NULL, *plain = NULL;
    upw_status rc;
    CHECK(sim_open(disk, &s, &test_err));
    CHECK(commit_every_kind(s, sim_env(disk), &m, &wider, &plain));
    CHECK(manifest_load_latest(s, "", &loaded_again, &test_err));
    assert_int_equal(loaded_again->version, 12);
    assert_int_equal(loaded_again->next_field_id, 4);
    assert_int_equal(loaded_again->next_fragment_id, 4);
    assert_null(manifest_config(loaded_again, "upwell.a"));
done:
    manifest_unref(loaded_again);
    manifest_unref(m);
    schema_unref(wider);
    schema_unref(plain);
    store_unref(s);
    sim_disk_free(disk);
    return rc;
}

static void allocations_may_fail(void **state) {
    (void)state;
    sweep_allocations(live_a_whole_life, NULL);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_RIVALS(only_one_commit_follows_a_version),
        cmocka_unit_test(a_commit_into_a_hole_is_never_reported_as_done),
        cmocka_unit_test(after_another_tools_version_a_follower_is_told_from_a_hole),
        WITH_RIVALS(a_new_table_of_the_same_name_is_told_apart),
        cmocka_unit_test(the_status_tells_the_truth_after_any_fault),
        WITH_RIVALS(any_damage_to_our_manifest_is_found),
        WITH_RIVALS(an_unknown_field_stops_commits_unless_each_commit_replaces_it),
        WITH_RIVALS(unknown_features_are_refused_by_name),
        WITH_RIVALS(a_change_that_would_harm_the_table_is_refused),
        cmocka_unit_test(allocations_may_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
