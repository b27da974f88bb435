/* Parking (store/local_parking.c) on a file system that keeps no time of birth, and that gives a
 * new directory the inode of the last. This program's statx stands in for libc's, and hides both.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "store/local.h"
#include "support/check.h"
#include "support/objects.h"

enum { OTHER_OPENINGS = 200 };

static bool hides_handles;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int statx(int from, const char *path, int flags, unsigned mask, struct statx *out) {
    if (syscall(SYS_statx, from, path, flags, mask, out) != 0) return -1;
    out->stx_mask &= ~STATX_BTIME;
    out->stx_btime = (struct statx_timestamp){0};
    out->stx_ino = 1;
    return 0;
}

int name_to_handle_at(int from, const char *path, struct file_handle *out, int *mount, int flags) {
    if (!hides_handles) return (int)syscall(SYS_name_to_handle_at, from, path, out, mount, flags);
    errno = EOPNOTSUPP;
    return -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static bool has_handles(const char *directory) {
    _Alignas(struct file_handle) char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    struct file_handle *handle = (struct file_handle *)room;
    handle->handle_bytes = MAX_HANDLE_SZ;
    return name_to_handle_at(AT_FDCWD, directory, handle, &(int){0}, 0) == 0;
}

static store *open_with_text(const char *directory, const char *text) {
    store *s;
    OK(store_open(directory, env_system(), &s, &test_err));
    OK(put_text(s, "x", text, 0));
    return s;
}

/* Uses so many other openings that `s` is parked if it can be. */
static bool crowd_out(store *s) {
    const char *directory = test_directory();
    store *others[OTHER_OPENINGS];
    for (size_t i = 0; i < OTHER_OPENINGS; i++) others[i] = open_with_text(directory, "");
    for (size_t i = 0; i < OTHER_OPENINGS; i++) store_unref(others[i]);
    return ((local_store *)s)->parked;
}

static void expect_new_table_untouched(store *late, const char *root) {
    store *dropper = open_with_text(root, "old");
    OK(store_remove_tree(dropper, "", &test_err));
    store_unref(dropper);
    store *fresh = open_with_text(root, "new");
    FAILS(put_text(late, "x", "late", 0), UPW_NOT_FOUND, "");
    assert_true(holds_text(fresh, "x", "new"));
    store_unref(fresh);
}

static void a_file_handle_tells_a_new_directory_from_the_parked_one(void **state) {
    (void)state;
    hides_handles = false;
    const char *directory = test_directory();
    if (!has_handles(directory)) skip();
    store_path root = store_join(directory, "t.lance");
    store *s = open_with_text(root.text, "old");
    assert_true(crowd_out(s));
    assert_true(holds_text(s, "x", "old"));
    assert_true(crowd_out(s));
    expect_new_table_untouched(s, root.text);
    store_unref(s);
}

static void without_file_handles_an_opening_is_not_parked(void **state) {
    (void)state;
    hides_handles = true;
    store_path root = store_join(test_directory(), "t.lance");
    store *s = open_with_text(root.text, "old");
    assert_false(crowd_out(s));
    assert_true(holds_text(s, "x", "old"));
    expect_new_table_untouched(s, root.text);
    store_unref(s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_handle_tells_a_new_directory_from_the_parked_one),
        cmocka_unit_test(without_file_handles_an_opening_is_not_parked),
    };
    return RUN_TESTS(tests, argc, argv);
}
