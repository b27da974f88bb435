#include "support/objects.h"

#include <stdio.h>

#include "support/check.h"

upw_status put_text(store *s, const char *path, const char *text, unsigned flags) {
    slice whole = slice_of_text(text);
    return store_put(s, path, &whole, 1, flags, &test_err);
}

bool holds_text(store *s, const char *path, const char *text) {
    buffer *content;
    upw_status rc = store_get(s, path, &content, &test_err);
    if (rc == UPW_NOT_FOUND) return false;
    OK(rc);
    bool same = slice_equal(buffer_slice(content), slice_of_text(text));
    buffer_unref(content);
    return same;
}

bool object_exists(store *s, const char *path) {
    bool found;
    OK(store_exists(s, path, &found, &test_err));
    return found;
}

store_path listed_names(store *s, const char *directory) {
    store_listing listing;
    OK(store_list(s, directory, 0, &listing, &test_err));
    store_path names = {{0}};
    for (size_t i = 0; i < listing.count; i++) {
        size_t used = strlen(names.text);
        snprintf(names.text + used, sizeof names.text - used, "%s%s%s", i ? " " : "",
                 listing.at[i].name, listing.at[i].is_directory ? "/" : "");
    }
    store_listing_free(&listing);
    return names;
}
