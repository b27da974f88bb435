/* The simulator trusts store.h. This holds the local store to it: the program is linked with --wrap
 * for the calls that sync, so it sees their order and can fail them. */
#include <errno.h>
#include <sys/stat.h>

#include "support/check.h"
#include "support/objects.h"

enum { MAX_SYNCS = 64 };

static struct {
    store_path watched;
    struct sync {
        ino_t inode;
        bool named; /* The watched path existed by then. */
    } syncs[MAX_SYNCS];
    size_t count, failing; /* The number, from 1, of the sync that fails. */
} seen;

static ino_t inode_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

static int note_sync(int fd) {
    struct stat info;
    assert_int_equal(fstat(fd, &info), 0);
    assert_true(seen.count < MAX_SYNCS);
    seen.syncs[seen.count++] = (struct sync){info.st_ino, inode_of(seen.watched.text) != 0};
    errno = EIO;
    return seen.count == seen.failing ? -1 : 0;
}

int __wrap_fsync(int fd), __wrap_fdatasync(int fd);

int __wrap_fsync(int fd) {
    return note_sync(fd);
}

int __wrap_fdatasync(int fd) {
    return note_sync(fd);
}

static store *watch_new_store(size_t failing) {
    store *s;
    OK(store_open(store_join(test_directory(), "t.lance").text, env_system(), &s, &test_err));
    OK(put_text(s, "source", "rows", 0));
    seen.watched = store_join(s->uri, "a/b/file");
    seen.count = 0;
    seen.failing = failing;
    return s;
}

static bool was_synced(const store *s, const char *path, bool named) {
    ino_t inode = inode_of(store_join(s->uri, "%s", path).text);
    for (size_t i = 0; i < seen.count; i++)
        if (seen.syncs[i].inode == inode && seen.syncs[i].named == named) return true;
    return false;
}

static void expect_durable_name(const store *s) {
    assert_true(was_synced(s, "a/b/file", true) && was_synced(s, "a/b", true));
    const char *above[] = {"a", ".", ".."};
    for (size_t i = 0; i < COUNT_OF(above); i++)
        assert_true(was_synced(s, above[i], false) || was_synced(s, above[i], true));
}

enum { BY_PUT, BY_UPLOAD, BY_COPY, WAYS };

static upw_status publish(store *s, int way, unsigned flags) {
    if (way == BY_PUT) return put_text(s, "a/b/file", "rows", flags);
    if (way == BY_COPY) return store_copy(s, "source", "a/b/file", flags, &test_err);
    upload *u;
    slice rows = slice_of_text("rows");
    OK(store_begin(s, "a/b/file", &u, &test_err));
    OK(u->write(u, &rows, 1, &test_err));
    return u->complete(u, flags, &test_err);
}

static void bytes_are_synced_before_their_name_and_directories_too(void **state) {
    (void)state;
    for (int way = 0; way < WAYS; way++) {
        store *s = watch_new_store(0);
        OK(publish(s, way, PUT_SYNC));
        assert_true(was_synced(s, "a/b/file", false));
        expect_durable_name(s);
        store_unref(s);
    }
}

static void a_later_sync_makes_up_for_none_at_first(void **state) {
    (void)state;
    for (int way = 0; way < WAYS; way++) {
        store *s = watch_new_store(0);
        OK(publish(s, way, 0));
        assert_int_equal(seen.count, 0);
        OK(store_sync(s, (const char *[]){"a/b/missing", "a/b/file"}, 2, &test_err));
        expect_durable_name(s);
        store_unref(s);
    }
}

static void a_failed_sync_says_whether_the_file_may_be_there(void **state) {
    (void)state;
    for (int way = 0; way < WAYS; way++) {
        size_t failing = 1;
        for (upw_status rc = UPW_IO; rc != UPW_OK; failing++) {
            store *s = watch_new_store(failing);
            rc = publish(s, way, PUT_SYNC);
            upw_status failure = object_exists(s, "a/b/file") ? UPW_OUTCOME_UNKNOWN : UPW_IO;
            assert_int_equal(rc, seen.count < failing ? UPW_OK : failure);
            store_unref(s);
        }
        assert_true(failing > 6);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_are_synced_before_their_name_and_directories_too),
        cmocka_unit_test(a_later_sync_makes_up_for_none_at_first),
        cmocka_unit_test(a_failed_sync_says_whether_the_file_may_be_there),
    };
    return RUN_TESTS(tests, argc, argv);
}
