/* What only the local store has to get right, and checksummed blobs. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "support/objects.h"

static store *open_store(const char *uri) {
    store *s;
    OK(store_open(uri, env_system(), &s, &test_err));
    return s;
}

static void uris_are_understood_or_refused(void **state) {
    (void)state;
    const char *directory = test_directory();
    store *by_path = open_store(store_join(directory, "a b%%zz//").text);
    store *by_uri = open_store(store_join("", "file://%s/a%%20b%%zz", directory).text), *s;
    assert_int_not_equal(access(by_path->uri, F_OK), 0);
    OK(put_text(by_path, "x", "shared", 0));
    assert_true(holds_text(by_uri, "x", "shared"));
    store_unref(by_path);
    store_unref(by_uri);
    FAILS(store_open("gopher://a/b", env_system(), &s, &test_err), UPW_UNSUPPORTED, "\"gopher\"");
    FAILS(store_open("file://a/b", env_system(), &s, &test_err), UPW_INVALID, "absolute");
    FAILS(store_open("", env_system(), &s, &test_err), UPW_INVALID, "empty");

    s = open_store("memory://gone");
    OK(put_text(s, "x", "", 0));
    store_unref(s);
    s = open_store("memory://gone");
    assert_false(object_exists(s, "x"));
    store_unref(s);
}

static void a_late_writer_cannot_touch_a_new_table(void **state) {
    (void)state;
    store_path root = store_join(test_directory(), "t.lance");
    store *late = open_store(root.text), *dropper = open_store(root.text);
    OK(put_text(late, "wal/1", "old", PUT_SYNC));
    OK(store_remove_tree(dropper, "", &test_err));
    assert_int_not_equal(access(root.text, F_OK), 0);
    FAILS(put_text(late, "wal/2", "old", PUT_SYNC), UPW_NOT_FOUND, "wal/2");
    FAILS(put_text(late, "top", "old", 0), UPW_NOT_FOUND, "top");

    store *fresh = open_store(root.text);
    OK(put_text(fresh, "wal/1", "new", 0));
    FAILS(put_text(late, "wal/2", "old", 0), UPW_NOT_FOUND, "wal/2");
    OK(store_remove_tree(late, "", &test_err));
    assert_false(object_exists(late, "wal/1"));
    assert_string_equal(listed_names(fresh, "wal").text, "1");
    store_unref(late);
    store_unref(dropper);
    store_unref(fresh);
}

static void an_upload_survives_the_removal_of_its_empty_directory(void **state) {
    (void)state;
    store *s = open_store(test_directory());
    upload *u;
    OK(store_begin(s, "a/b/c", &u, &test_err));
    OK(store_remove(s, "a/b", &test_err));
    OK(store_remove(s, "a", &test_err));
    OK(u->complete(u, PUT_SYNC | PUT_IF_ABSENT, &test_err));
    assert_true(holds_text(s, "a/b/c", ""));
    store_unref(s);
}

static void odd_entries_do_no_harm(void **state) {
    (void)state;
    store *s = open_store(test_directory()), *outside = open_store(test_directory());
    OK(put_text(outside, "precious", "kept", 0));
    OK(put_text(s, "d/file", "", 0));
    assert_int_equal(symlink(outside->uri, store_join(s->uri, "d/link").text), 0);
    assert_int_equal(mkfifo(store_join(s->uri, "d/pipe").text, 0600), 0);
    buffer *content;
    FAILS(store_get(s, "d/pipe", &content, &test_err), UPW_NOT_FOUND, "not a file");
    FAILS(put_text(s, "d/file/below", "", 0), UPW_IO, "Not a directory");
    OK(store_remove_tree(s, "d", &test_err));
    assert_string_equal(listed_names(s, "").text, "");
    assert_true(holds_text(outside, "precious", "kept"));
    store_unref(s);
    store_unref(outside);
}

static void a_write_cut_short_leaves_nothing(void **state) {
    (void)state;
    store *s = open_store(test_directory());
    struct rlimit old, small;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &old), 0);
    small = (struct rlimit){100, old.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &small), 0);
    upw_status rc = put_text(s, "big", store_join("", "%500d", 1).text, PUT_SYNC);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &old), 0);
    FAILS(rc, UPW_IO, "too large");
    assert_string_equal(listed_names(s, "").text, "");
    store_unref(s);
}

/* Takes a lock, forks a child that lives until `release` is closed, and dies without unlocking. */
static _Noreturn void lock_fork_and_die(const char *root, int release) {
    store *s = open_store(root);
    bool acquired;
    int started[2];
    char byte = 0;
    if (store_lock(s, 1, &acquired, NULL) != UPW_OK || !acquired || pipe(started) != 0) _exit(1);
    if (fork() == 0) _exit(write(started[1], &byte, 1) != 1 || read(release, &byte, 1) != 0);
    _exit(read(started[0], &byte, 1) != 1);
}

static void a_forked_child_keeps_no_lock(void **state) {
    (void)state;
    const char *root = test_directory();
    int release[2], status;
    assert_int_equal(pipe(release), 0);
    pid_t holder = fork();
    if (holder == 0) {
        close(release[1]);
        lock_fork_and_die(root, release[0]);
    }
    assert_int_equal(waitpid(holder, &status, 0), holder);
    assert_int_equal(status, 0);
    store *s = open_store(root);
    bool acquired;
    OK(store_lock(s, 1, &acquired, &test_err));
    assert_true(acquired);
    close(release[0]);
    close(release[1]);
    store_unref(s);
}

/* `size` random bytes, and their sums after them, gathered in random pieces. */
static buffer *summed_file(size_t size, uint64_t *seed) {
    bytes file = {0};
    static block_sums sums;
    OK(bytes_append_zeros(&file, size, &test_err));
    for (size_t i = 0; i < size; i++) file.data[i] = (uint8_t)random_next(seed);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = random_below(seed, 3 * BLOB_BLOCK_BYTES);
        piece = MIN(piece, size - at);
        OK(block_sums_add(&sums, slice_of(file.data + at, piece), &test_err));
    }
    OK(block_sums_finish(&sums, &test_err));
    OK(bytes_append(&file, sums.sums.data, sums.sums.size, &test_err));
    block_sums_free(&sums);
    return bytes_finish(&file);
}

static void only_ranges_that_touch_damage_fail(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (int round = 0; round < 20; round++) {
        size_t size = round % 4 ? 1 + random_below(&seed, 600000) : (round + 1u) * BLOB_BLOCK_BYTES;
        buffer *file = summed_file(size, &seed);
        size_t at = random_below(&seed, size), bad = at / BLOB_BLOCK_BYTES;
        file->data[round % 3 ? at : size + bad * 8] ^= 4;
        blob *inner, *checked;
        OK(blob_from_buffer(file, &inner, &test_err));
        FAILS(blob_checked(inner, size, size + 1, "f", &checked, &test_err), UPW_CORRUPT,
              "outside");
        OK(blob_checked(inner, size, size, "the file", &checked, &test_err));
        for (int i = 0; i < 100; i++) {
            size_t start = random_below(&seed, size);
            size_t count = 1 + random_below(&seed, i % 8 ? MIN(size - start, 9000) : size - start);
            if (start / BLOB_BLOCK_BYTES <= bad && bad <= (start + count - 1) / BLOB_BLOCK_BYTES)
                FAILS(blob_need(checked, start, count, &test_err), UPW_CORRUPT,
                      "the file: the block");
            else
                OK(blob_need(checked, start, count, &test_err));
        }
        FAILS(blob_need(checked, size, 1, &test_err), UPW_CORRUPT, "outside");
        blob_unref(inner);
        blob_unref(checked);
        buffer_unref(file);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uris_are_understood_or_refused),
        cmocka_unit_test(a_late_writer_cannot_touch_a_new_table),
        cmocka_unit_test(an_upload_survives_the_removal_of_its_empty_directory),
        cmocka_unit_test(odd_entries_do_no_harm),
        cmocka_unit_test(a_write_cut_short_leaves_nothing),
        cmocka_unit_test(a_forked_child_keeps_no_lock),
        cmocka_unit_test(only_ranges_that_touch_damage_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
