/* Handles that have only some buckets: writing, maintenance, and what they refuse. */
#include <string.h>

#include "support/actor.h"
#include "support/json_rows.h"
#include "support/scopes.h"
#include "support/sim_store.h"
#include "table/table.h"
#include "write/create.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define SPEC(...) (&(upw_write_spec){sizeof(upw_write_spec), __VA_ARGS__})

static const upw_text_search wool_hat = {sizeof wool_hat, "wool hat"};
static const upw_gc_options at_once = {sizeof at_once, .retention_seconds = -1};

static void change_some(shop *s, upw_table *const scopes[SCOPES], size_t first, size_t end) {
    shop_invent(s, first, end);
    for (size_t id = first; id < end; id++) s->products[id].live = random_below(&s->random, 5) > 0;
    scopes_write(s, scopes, first, end);
}

typedef struct fragment_counts {
    size_t own, shared, outside;
} fragment_counts;

static fragment_counts count_fragments(upw_table *t) {
    snapshot *s;
    fragment_counts counts = {0};
    OK(follower_latest(&t->follower, &s, &test_err));
    for (const view *v = s->views.at; v < s->views.at + s->base_count; v++)
        ++*(view_is_outside(v) ? &counts.outside : v->outside ? &counts.shared : &counts.own);
    snapshot_unref(s);
    return counts;
}

static void random_histories_match_the_model(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 200, SCOPE_BUCKETS);
    shop_stock(&s);
    shop_index(&s, UPW_INDEX_TEXT, "title");
    OK(upw_close_writers(s.table, &test_err));
    upw_table *scopes[SCOPES];
    scopes_open(&s, scopes);
    for (uint64_t step = test_setting("UPWELL_STEPS", 90); step; step--) {
        size_t which = random_below(&s.random, SCOPES), first = random_below(&s.random, 170);
        change_some(&s, scopes, first, first + 1 + random_below(&s.random, 30));
        upw_table *task = scope_open(&s, which);
        switch (random_below(&s.random, 10)) {
        case 0:
        case 1: OK(upw_flush(scopes[which], &test_err)); break;
        case 2: OK(upw_compact(task, &test_err)); break;
        case 3: OK(upw_checkpoint(scopes[which], &test_err)); break;
        case 4: OK(upw_merge_fragments(task, random_below(&s.random, 2), &test_err)); break;
        case 5: OK(upw_gc(task, &at_once, NULL, &test_err)); break;
        case 6: OK(upw_compact(s.table, &test_err)); break;
        case 7: OK(upw_merge_fragments(s.table, true, &test_err)); break;
        case 8: OK(upw_maintain(scopes[which], &test_err)); break;
        default: OK(upw_close(scopes[which], &test_err)); scopes[which] = scope_open(&s, which);
        }
        OK(upw_close(task, &test_err));
        scopes_expect_model(&s, scopes);
        if (step % 10 != 1) continue;
        for (size_t i = 0; i < SCOPES; i++) OK(upw_refresh(scopes[i], &test_err));
        scopes_expect_same(&s, scopes, (upw_query){.text = &wool_hat, .limit = 200});
    }
    scopes_close(scopes);
    shop_close(&s);
}

static void merges_keep_the_scopes_apart(void **state) {
    (void)state;
    shop s = shop_create(IN_BASE, 400, SCOPE_BUCKETS);
    shop_stock(&s);
    OK(upw_close_writers(s.table, &test_err));
    upw_table *scopes[SCOPES];
    scopes_open(&s, scopes);
    for (size_t round = 0; round < 4; round++) {
        change_some(&s, scopes, round * 60, round * 60 + 60);
        for (size_t i = 0; i < SCOPES; i++) OK(upw_checkpoint(scopes[i], &test_err));
    }
    for (size_t i = 0; i < SCOPES; i++) {
        assert_int_equal(count_fragments(scopes[i]).own, 4);
        OK(upw_merge_fragments(scopes[i], false, &test_err));
        assert_int_equal(count_fragments(scopes[i]).own, 1);
        assert_true(count_fragments(scopes[i]).shared > 0);
    }
    for (size_t i = 0; i < SCOPES; i++) OK(upw_optimize(scopes[i], &test_err));
    for (size_t i = 0; i < SCOPES; i++) {
        fragment_counts counts = count_fragments(scopes[i]);
        assert_true(counts.own == 1 && counts.shared == 0 && counts.outside == SCOPES - 1);
    }
    scopes_expect_model(&s, scopes);
    scopes_expect_same(&s, scopes, (upw_query){0});
    scopes_close(scopes);
    shop_close(&s);
}

static void a_replacement_fences_the_old_owners_and_has_their_rows(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 50, SCOPE_BUCKETS);
    upw_table *scopes[SCOPES], *heir;
    scopes_open(&s, scopes);
    OK(upw_open_writers(scopes[1], &test_err)); /* Its shards do not exist yet. */
    upw_table *rival = scope_open(&s, 1);
    OK(upw_open_writers(rival, &test_err));
    change_some(&s, scopes, 0, 50);

    upw_open_options options = scope_options(1);
    options.takeover = true;
    OK(upw_open(s.path, &options, &heir, &test_err));
    OK(upw_open_writers(heir, &test_err));
    FAILS(upw_delete_where(scopes[1], "true", NULL, NULL, &test_err), UPW_FENCED, "fenced");
    FAILS(upw_delete_where(rival, "true", NULL, NULL, &test_err), UPW_FENCED, "fenced");
    OK(upw_close(rival, &test_err));
    OK(upw_close(scopes[1], &test_err));
    scopes[1] = heir;
    scopes_expect_model(&s, scopes);
    scopes_close(scopes);
    shop_close(&s);
}

static void a_scope_reads_and_writes_only_its_own_rows(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 100, SCOPE_BUCKETS);
    shop_stock(&s);
    OK(upw_close_writers(s.table, &test_err));
    upw_table *scopes[SCOPES];
    scopes_open(&s, scopes);
    upw_batch *all = shop_batch(&s, 0, 100), *row;
    uint16_t buckets[100];
    OK(upw_route(s.table, all, buckets, &test_err));
    for (size_t id = 0; id < 100; id++) {
        upw_value key = upw_int((int64_t)id);
        OK(upw_get(scopes[0], &key, 1, NULL, &row, NULL, &test_err));
        assert_int_equal(row != NULL, s.products[id].live && buckets[id] % SCOPES == 0);
        upw_batch_free(row);
    }
    uint16_t narrow;
    OK(upw_route(s.table, json_batch("x bool, ID int8", "[true, 99]"), &narrow, &test_err));
    assert_int_equal(narrow, buckets[99]);
    FAILS(upw_route(s.table, json_batch("x bool", "[true]"), &narrow, &test_err), UPW_INVALID,
          "lack the sharding column 'id'");

    FAILS(upw_upsert(scopes[0], all, NULL, NULL, &test_err), UPW_INVALID, "outside this handle's");
    FAILS(upw_delete_keys(scopes[0], all, NULL, NULL, &test_err), UPW_INVALID, "outside this");
    FAILS(upw_update(scopes[0], NULL, &(upw_setting){"id", "id + 1"}, 1, NULL, NULL, &test_err),
          UPW_INVALID, "outside this");
    upw_write_options bypass = {sizeof bypass, .use_lsm = UPW_LSM_BYPASS};
    FAILS(upw_delete_where(scopes[0], "true", &bypass, NULL, &test_err), UPW_INVALID, "whole");
    FAILS(upw_unset_write_spec(scopes[0], &test_err), UPW_INVALID, "whole table");
    FAILS(upw_drop_column(scopes[0], "price", &test_err), UPW_INVALID, "whole table");
    scopes_expect_model(&s, scopes);

    OK(upw_delete_where(scopes[0], "true", NULL, NULL, &test_err));
    OK(upw_checkpoint(scopes[0], &test_err));
    for (size_t id = 0; id < 100; id++) s.products[id].live &= buckets[id] % SCOPES != 0;
    scopes_expect_model(&s, scopes);
    upw_batch_free(all);
    scopes_close(scopes);
    shop_close(&s);
}

static void only_a_bucketed_table_can_be_divided(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 20, 0);
    upw_open_options options = scope_options(1);
    upw_table *t;
    FAILS(upw_open(s.path, &options, &t, &test_err), UPW_INVALID, "not sharded by bucket");
    shop_stock(&s);
    const upw_write_spec *specs[] = {SPEC(UPW_SHARD_BUCKET, "color", 8),
                                     SPEC(UPW_SHARD_BUCKET, "id", 7),
                                     SPEC(UPW_SHARD_BUCKET, "id", 8)};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        OK(upw_unset_write_spec(s.table, &test_err));
        OK(upw_set_write_spec(s.table, specs[i], &test_err));
        if (i == 0) FAILS(upw_open(s.path, &options, &t, &test_err), UPW_UNSUPPORTED, "the key");
        if (i == 1) FAILS(upw_open(s.path, &options, &t, &test_err), UPW_INVALID, "no bucket 7");
    }
    upw_table *scopes[SCOPES]; /* The shard of the first spec is still there, but empty. */
    scopes_open(&s, scopes);
    scopes_expect_model(&s, scopes);

    options.bucket_count = 0;
    OK(upw_open(s.path, &options, &t, &test_err));
    assert_int_equal(shop_count(&(shop){.table = t}, (upw_query){0}), 0);
    OK(upw_close(t, &test_err));
    options = (upw_open_options){sizeof options, .bucket_count = 1};
    FAILS(upw_open(s.path, &options, &t, &test_err), UPW_INVALID, "`buckets` is NULL");

    uint64_t count;
    OK(upw_unset_write_spec(s.table, &test_err));
    FAILS(upw_count(scopes[0], NULL, &count, &test_err), UPW_EXPIRED, "write spec has changed");
    scopes_close(scopes);
    shop_close(&s);
}

static void clean_up_keeps_the_versions_that_other_scopes_need(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 40, SCOPE_BUCKETS);
    upw_table *scopes[SCOPES];
    scopes_open(&s, scopes);
    change_some(&s, scopes, 0, 40);
    OK(upw_checkpoint(scopes[0], &test_err));
    upw_open_options first = {sizeof first, .version = 1};
    upw_table *old;
    OK(upw_gc(scopes[0], &at_once, NULL, &test_err));
    OK(upw_open(s.path, &first, &old, &test_err));
    OK(upw_close(old, &test_err));
    for (size_t i = 1; i < SCOPES; i++) OK(upw_checkpoint(scopes[i], &test_err));
    OK(upw_gc(scopes[0], &at_once, NULL, &test_err));
    FAILS(upw_open(s.path, &first, &old, &test_err), UPW_NOT_FOUND, "version 1");
    scopes_expect_model(&s, scopes);
    scopes_close(scopes);
    shop_close(&s);
}

/* ---- On a simulated disk ---- */

typedef struct cluster {
    sim_disk *disk;
    shop shop;
    store *stores[SCOPES];
    upw_table *scopes[SCOPES];
    /* Strikes once, as the first scope is about to publish a version. */
    void (*rival)(struct cluster *c);
    unsigned data_files; /* That the first scope has put. */
} cluster;

static upw_table *open_on(const cluster *c, upw_open_options options, store **kept) {
    store *st;
    upw_table *t;
    OK(sim_open(c->disk, &st, &test_err));
    options.threads = 1;
    OK(table_open(st, sim_env(c->disk), &options, &t, &test_err));
    store_unref(st);
    if (kept) *kept = st;
    return t;
}

static void watch(void *context, sim_call call, const char *path) {
    cluster *c = context;
    c->data_files += call == SIM_PUT && strncmp(path, "data/", 5) == 0;
    if (call != SIM_PUT || !strstr(path, ".manifest") || !c->rival) return;
    void (*rival)(cluster *) = c->rival;
    c->rival = NULL;
    rival(c);
}

/* A base table that the scopes share, and SSTables of each that replace some of it. */
static void cluster_start(cluster *c) {
    *c = (cluster){sim_disk_new(1), shop_create(IN_BASE, 60, SCOPE_BUCKETS)};
    store *st;
    upw_schema *columns;
    upw_create_options create = {sizeof create, NAMES("id"), 1,
                                 SPEC(UPW_SHARD_BUCKET, "id", SCOPE_BUCKETS)};
    OK(sim_open(c->disk, &st, &test_err));
    OK(upw_schema_parse(SHOP_SCHEMA, &columns, &test_err));
    OK(table_create(st, sim_env(c->disk), (const schema *)columns, &create, &test_err));
    upw_schema_free(columns);
    store_unref(st);
    OK(upw_close(c->shop.table, &test_err));
    c->shop.table = open_on(c, (upw_open_options){.manual_maintenance = true}, NULL);
    shop_stock(&c->shop);
    OK(upw_close_writers(c->shop.table, &test_err));
    for (size_t i = 0; i < SCOPES; i++) c->scopes[i] = open_on(c, scope_options(i), &c->stores[i]);
    change_some(&c->shop, c->scopes, 10, 50);
    for (size_t i = 0; i < SCOPES; i++) OK(upw_flush(c->scopes[i], &test_err));
    sim_set_hook(c->stores[0], watch, c);
}

/* Checks new handles, which have only what was committed. */
static void cluster_end(cluster *c) {
    assert_null(c->rival);
    scopes_expect_model(&c->shop, c->scopes);
    scopes_close(c->scopes);
    for (size_t i = 0; i < SCOPES; i++) c->scopes[i] = open_on(c, scope_options(i), NULL);
    scopes_expect_model(&c->shop, c->scopes);
    scopes_close(c->scopes);
    shop_close(&c->shop);
    sim_disk_free(c->disk);
}

static void others_compact(cluster *c) {
    for (size_t i = 1; i < SCOPES; i++) OK(upw_compact(c->scopes[i], &test_err));
}

static void others_optimize(cluster *c) {
    for (size_t i = 1; i < SCOPES; i++) OK(upw_optimize(c->scopes[i], &test_err));
}

static void the_whole_table_compacts(cluster *c) {
    OK(upw_compact(c->shop.table, &test_err));
}

static void the_whole_table_merges(cluster *c) {
    OK(upw_merge_fragments(c->shop.table, true, &test_err));
}

static void a_commit_is_made_again_only_if_its_rows_moved(void **state) {
    (void)state;
    const struct {
        void (*rival)(cluster *c);
        bool merging;
        unsigned data_files;
    } races[] = {{others_compact, false, 1},
                 {others_optimize, false, 1},
                 {others_compact, true, 1},
                 {others_optimize, true, 1},
                 {the_whole_table_compacts, false, 1},
                 {the_whole_table_merges, false, 1},
                 {the_whole_table_compacts, true, 2},
                 {the_whole_table_merges, true, 1}};
    for (size_t i = 0; i < COUNT_OF(races); i++) {
        cluster c;
        cluster_start(&c);
        c.rival = races[i].rival;
        OK(races[i].merging ? upw_merge_fragments(c.scopes[0], true, &test_err)
                            : upw_compact(c.scopes[0], &test_err));
        assert_int_equal(c.data_files, races[i].data_files);
        cluster_end(&c);
    }
}

static void a_task_may_die_at_any_call_of_a_rebase(void **state) {
    (void)state;
    for (uint64_t n = 1, fired = true; fired; n += test_setting("UPWELL_STRIDE", 3)) {
        cluster c;
        cluster_start(&c);
        store *st;
        upw_table *task = open_on(&c, scope_options(0), &st);
        sim_set_hook(st, watch, &c);
        c.rival = others_compact;
        sim_inject(st, SIM_DIE, SIM_WRITES, n);
        upw_status rc = upw_compact(task, &test_err);
        fired = sim_fault_fired(st);
        assert_true(fired || rc == UPW_OK);
        OK(upw_close(task, &test_err));
        OK(upw_compact(c.scopes[0], &test_err));
        cluster_end(&c);
    }
}

static void flip_buckets_sidecars(cluster *c) {
    store_listing all;
    size_t flipped = 0;
    OK(store_list(c->stores[0], SIDECAR_DIRECTORY, 0, &all, &test_err));
    for (size_t i = 0; i < all.count; i++)
        if (strstr(all.at[i].name, ".buckets-"))
            flipped +=
                sim_flip_bit(c->disk, store_join(SIDECAR_DIRECTORY, "%s", all.at[i].name).text,
                             SIDECAR_HEADER_BYTES * 8 + i % SCOPE_BUCKETS);
    store_listing_free(&all);
    assert_true(flipped >= SCOPES);
}

static void a_damaged_buckets_sidecar_changes_no_answer(void **state) {
    (void)state;
    cluster c;
    cluster_start(&c);
    others_optimize(&c);
    OK(upw_optimize(c.scopes[0], &test_err));
    OK(upw_gc(c.shop.table, &at_once, NULL, &test_err)); /* It must keep them. */
    flip_buckets_sidecars(&c);
    cluster_end(&c);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_histories_match_the_model),
        cmocka_unit_test(merges_keep_the_scopes_apart),
        cmocka_unit_test(a_replacement_fences_the_old_owners_and_has_their_rows),
        cmocka_unit_test(a_scope_reads_and_writes_only_its_own_rows),
        cmocka_unit_test(only_a_bucketed_table_can_be_divided),
        cmocka_unit_test(clean_up_keeps_the_versions_that_other_scopes_need),
        cmocka_unit_test(a_commit_is_made_again_only_if_its_rows_moved),
        cmocka_unit_test(a_task_may_die_at_any_call_of_a_rebase),
        cmocka_unit_test(a_damaged_buckets_sidecar_changes_no_answer),
    };
    return RUN_TESTS(tests, argc, argv);
}
