/* What store.h promises, held against every kind of store. */
#include <stdio.h>

#include "base/parallel.h"
#include "base/thread.h"
#include "store/kinds.h"
#include "support/check.h"
#include "support/objects.h"
#include "support/sim_store.h"

typedef enum { LOCAL, LOCAL_NAMED, MEMORY, SIMULATED } kind;
static kind current;

/* Two openings of one place, which does not exist yet. */
typedef struct place {
    store *one, *other;
    store_path uri;
    sim_disk *disk;
} place;

static upw_status open_place(place *p, store **out) {
    if (current == SIMULATED) return sim_open(p->disk, out, &test_err);
    if (current != LOCAL_NAMED) return store_open(p->uri.text, env_system(), out, &test_err);
    return local_store_open(p->uri.text, LOCAL_NAMED_TEMPORARIES, env_system(), out, &test_err);
}

static int set_up(void **state) {
    static place p;
    p.uri = store_join(current == MEMORY ? "memory://db" : test_directory(), "new/t.lance");
    p.disk = sim_disk_new(1);
    OK(open_place(&p, &p.one));
    OK(open_place(&p, &p.other));
    *state = &p;
    return 0;
}

static int tear_down(void **state) {
    place *p = *state;
    store_unref(p->one);
    store_unref(p->other);
    sim_disk_free(p->disk);
    return 0;
}

static void a_new_store_is_empty(void **state) {
    store *s = ((place *)*state)->one;
    buffer *content;
    blob *mapped;
    const char *path = "a/b";
    FAILS(store_get(s, path, &content, &test_err), UPW_NOT_FOUND, path);
    FAILS(store_map(s, path, &mapped, &test_err), UPW_NOT_FOUND, path);
    FAILS(store_copy(s, path, "c", 0, &test_err), UPW_NOT_FOUND, path);
    OK(store_remove(s, path, &test_err));
    OK(store_remove_tree(s, "a", &test_err));
    OK(store_sync(s, &path, 1, &test_err));
    assert_false(object_exists(s, path));
    assert_string_equal(listed_names(s, "").text, "");
}

static void puts_replace_unless_told_not_to(void **state) {
    place *p = *state;
    for (unsigned sync = 0; sync <= PUT_SYNC; sync += PUT_SYNC) {
        const char *path = sync ? "a/b/synced" : "plain";
        OK(put_text(p->one, path, "first", PUT_IF_ABSENT | sync));
        FAILS(put_text(p->other, path, "second", PUT_IF_ABSENT | sync), UPW_EXISTS, path);
        assert_true(holds_text(p->other, path, "first"));
        OK(put_text(p->other, path, "", sync));
        assert_true(holds_text(p->one, path, ""));
    }
    assert_string_equal(listed_names(p->one, "").text, "a/ plain");
    assert_string_equal(listed_names(p->one, "a/b").text, "synced");
    assert_false(object_exists(p->one, "a/b"));
    assert_false(holds_text(p->one, "a/b", ""));
    assert_false(object_exists(p->one, "plain/below"));
}

static void paths_stay_inside(void **state) {
    store *s = ((place *)*state)->one;
    static const char *const bad[] = {"/a", "a/", "a//b", ".", "..", "../a", "a/../b", "a/./b"};
    OK(put_text(s, "...", "dots", 0));
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        buffer *content;
        upload *u;
        store_listing listing;
        FAILS(put_text(s, bad[i], "x", 0), UPW_INVALID, "within the table");
        FAILS(store_get(s, bad[i], &content, &test_err), UPW_INVALID, "within the table");
        FAILS(store_begin(s, bad[i], &u, &test_err), UPW_INVALID, "within the table");
        FAILS(store_list(s, bad[i], 0, &listing, &test_err), UPW_INVALID, "within the table");
        FAILS(store_copy(s, "...", bad[i], 0, &test_err), UPW_INVALID, "within the table");
        FAILS(store_remove(s, bad[i], &test_err), UPW_INVALID, "within the table");
    }
    FAILS(put_text(s, "", "x", 0), UPW_INVALID, "within the table");
    FAILS(put_text(s, store_join("a", "%2000d", 1).text, "x", 0), UPW_INVALID, "too long");
}

static buffer *random_bytes(size_t size) {
    buffer *b;
    OK(buffer_new(size, &b, &test_err));
    for (size_t i = 0; i < size; i++) b->data[i] = (uint8_t)(i * 0x9e3779b1u >> 13);
    return b;
}

static void a_put_gathers_any_number_of_parts(void **state) {
    store *s = ((place *)*state)->one;
    enum { PARTS = 3000 };
    static slice parts[PARTS];
    buffer *whole = random_bytes(PARTS * 40), *read;
    uint64_t seed = 5;
    size_t size = 0;
    for (size_t i = 0; i < PARTS; size += parts[i++].size)
        parts[i] = slice_of(whole->data + size, i < 300 ? 0 : random_below(&seed, 40));
    OK(store_put(s, "parts", parts, PARTS, 0, &test_err));
    OK(store_get(s, "parts", &read, &test_err));
    assert_true(slice_equal(buffer_slice(read), slice_of(whole->data, size)));
    assert_int_equal((uintptr_t)read->data % 16, 0);
    OK(store_put(s, "none", NULL, 0, 0, &test_err));
    assert_true(holds_text(s, "none", ""));
    buffer_unref(read);
    buffer_unref(whole);
}

static void an_upload_appears_only_when_committed(void **state) {
    place *p = *state;
    buffer *whole = random_bytes(5 << 20);
    upload *kept, *dropped, *late;
    OK(store_begin(p->one, "data/big", &kept, &test_err));
    OK(store_begin(p->one, "data/dropped", &dropped, &test_err));
    OK(store_begin(p->other, "data/big", &late, &test_err));
    for (size_t at = 0; at < whole->size; at += 1 << 20) {
        slice part = slice_of(whole->data + at, 1 << 20);
        OK(kept->write(kept, &part, 1, &test_err));
    }
    dropped->abort(dropped);
    assert_false(object_exists(p->other, "data/big"));
    OK(kept->complete(kept, PUT_IF_ABSENT | PUT_SYNC, &test_err));
    FAILS(late->complete(late, PUT_IF_ABSENT, &test_err), UPW_EXISTS, "data/big");
    assert_string_equal(listed_names(p->other, "data").text, "big");

    blob *mapped;
    OK(store_map(p->other, "data/big", &mapped, &test_err));
    OK(store_remove(p->one, "data/big", &test_err));
    store_unref(p->other);
    p->other = NULL;
    OK(blob_need(mapped, 0, whole->size, &test_err));
    assert_true(slice_equal(buffer_slice(&mapped->bytes), buffer_slice(whole)));
    FAILS(blob_need(mapped, 1, whole->size, &test_err), UPW_CORRUPT, "outside");
    blob_unref(mapped);
    buffer_unref(whole);
}

static void a_copy_outlives_its_source(void **state) {
    store *s = ((place *)*state)->one;
    OK(put_text(s, "from/a", "text", 0));
    OK(store_copy(s, "from/a", "to/deep/b", PUT_SYNC, &test_err));
    OK(store_copy(s, "from/a", "elsewhere/c", 0, &test_err));
    FAILS(store_copy(s, "from/a", "to/deep/b", 0, &test_err), UPW_EXISTS, "to/deep/b");
    OK(put_text(s, "from/a", "changed", 0));
    OK(store_remove_tree(s, "from", &test_err));
    assert_true(holds_text(s, "to/deep/b", "text"));
    assert_true(holds_text(s, "elsewhere/c", "text"));
}

static void listings_are_sorted_and_one_level_deep(void **state) {
    store *s = ((place *)*state)->one;
    static const char *const paths[] = {"d/a/2", "d/a.x", "d/a/1/z", "d/a0", "d/B", "d2/q", "d.e"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) OK(put_text(s, paths[i], paths[i], 0));
    OK(store_sync(s, paths, COUNT_OF(paths), &test_err));
    assert_string_equal(listed_names(s, "").text, "d/ d.e d2/");
    assert_string_equal(listed_names(s, "d").text, "B a/ a.x a0");
    assert_string_equal(listed_names(s, "d.e").text, "");

    store_listing listing;
    OK(store_list(s, "d", LIST_DETAILS, &listing, &test_err));
    env *e = current == SIMULATED ? sim_env(((place *)*state)->disk) : env_system();
    assert_int_equal(listing.at[2].size, strlen("d/a.x"));
    assert_in_range(listing.at[2].modified_ns, e->wall_ns(e) - 3600 * NS_PER_SECOND,
                    e->wall_ns(e) + NS_PER_SECOND);
    store_listing_free(&listing);

    OK(store_remove(s, "d", &test_err));
    assert_true(object_exists(s, "d/B"));
    OK(store_remove_tree(s, "d", &test_err));
    assert_string_equal(listed_names(s, "").text, "d.e d2/");
    OK(put_text(s, "d/a/again", "", PUT_SYNC));
    OK(store_remove_tree(s, "", &test_err));
    assert_string_equal(listed_names(s, "").text, "");
}

static bool try_lock(store *s, uint64_t name) {
    bool acquired;
    OK(store_lock(s, name, &acquired, &test_err));
    return acquired;
}

static void locks_exclude_other_openings(void **state) {
    place *p = *state;
    assert_true(try_lock(p->one, 7));
    assert_true(try_lock(p->one, 7));
    assert_true(try_lock(p->one, UINT64_MAX));
    assert_false(try_lock(p->other, 7));
    assert_true(try_lock(p->other, 8));
    store_unlock(p->other, 7);
    assert_false(try_lock(p->other, 7));
    store_unlock(p->one, 7);
    assert_true(try_lock(p->other, 7));
    assert_false(try_lock(p->other, UINT64_MAX));
    store_unref(p->one);
    p->one = NULL;
    assert_true(try_lock(p->other, UINT64_MAX));
}

enum { RACERS = 4, RACES = 60 };
static atomic_int wins[RACES];

static upw_status race(void *context, size_t racer, unsigned worker, upw_error *err) {
    (void)worker;
    place *p = context;
    store *s = racer % 2 ? p->one : p->other;
    store_path mine = store_join("", "%0500zu", racer);
    for (int i = 0; i < RACES; i++) {
        store_path path = store_join("race", "%d/%d", i / 4, i);
        upw_status rc = put_text(s, path.text, mine.text, PUT_IF_ABSENT | (i % 16 ? 0 : PUT_SYNC));
        if (rc != UPW_OK && rc != UPW_EXISTS) return error_copy(err, &test_err);
        wins[i] += rc == UPW_OK;
        buffer *seen;
        TRY(store_get(s, path.text, &seen, err));
        bool right = seen->size == 500 && (rc == UPW_OK) == (seen->data[499] == '0' + racer);
        buffer_unref(seen);
        if (!right) return FAIL(err, UPW_CORRUPT, "%s is not the winner's", path.text);
    }
    return UPW_OK;
}

static void one_of_many_racing_puts_wins(void **state) {
    for (int i = 0; i < RACES; i++) wins[i] = 0;
    OK(parallel_for(RACERS, RACERS, race, *state, &test_err));
    for (int i = 0; i < RACES; i++) assert_int_equal(wins[i], 1);
}

static upw_status use_everything(void *context) {
    place fresh = *(place *)context;
    fresh.uri = store_join("", "%s2", fresh.uri.text);
    store *s = NULL;
    blob *mapped = NULL;
    upload *u;
    bool acquired;
    slice text = slice_of_text("text");
    upw_status rc;
    CHECK(open_place(&fresh, &s));
    CHECK(store_remove_tree(s, "a", &test_err));
    CHECK(store_lock(s, 1, &acquired, &test_err));
    CHECK(store_begin(s, "a/b/c", &u, &test_err));
    if ((rc = u->write(u, &text, 1, &test_err)) != UPW_OK) u->abort(u);
    CHECK(rc == UPW_OK ? u->complete(u, 0, &test_err) : rc);
    CHECK(store_copy(s, "a/b/c", "a/d", 0, &test_err));
    CHECK(store_map(s, "a/d", &mapped, &test_err));
    assert_true(slice_equal(buffer_slice(&mapped->bytes), text));
    rc = store_remove_tree(s, "a", &test_err);
done:
    blob_unref(mapped);
    store_unref(s);
    return rc;
}

static void allocations_may_fail(void **state) {
    sweep_allocations(use_everything, *state);
}

#define ON_A_PLACE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        ON_A_PLACE(a_new_store_is_empty),
        ON_A_PLACE(puts_replace_unless_told_not_to),
        ON_A_PLACE(paths_stay_inside),
        ON_A_PLACE(a_put_gathers_any_number_of_parts),
        ON_A_PLACE(an_upload_appears_only_when_committed),
        ON_A_PLACE(a_copy_outlives_its_source),
        ON_A_PLACE(listings_are_sorted_and_one_level_deep),
        ON_A_PLACE(locks_exclude_other_openings),
        ON_A_PLACE(one_of_many_racing_puts_wins),
        ON_A_PLACE(allocations_may_fail),
    };
    static const char *const names[] = {"local", "local, named temporaries", "memory", "simulated"};
    int failures = 0;
    for (current = LOCAL; current <= SIMULATED; current++) {
        printf("The %s store\n", names[current]);
        failures += RUN_TESTS(tests, argc, argv);
    }
    return failures;
}
