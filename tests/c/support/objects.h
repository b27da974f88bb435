/* Small objects in a store, as text. A failure fails the test. */
#ifndef UPW_TESTS_OBJECTS_H
#define UPW_TESTS_OBJECTS_H

#include "store/store.h"

STATUS put_text(store *s, const char *path, const char *text, unsigned flags);
/* Whether the object is there and holds just that text. */
bool holds_text(store *s, const char *path, const char *text);
bool object_exists(store *s, const char *path);
/* The names in a directory, such as "a b/ c", with '/' after a directory. */
store_path listed_names(store *s, const char *directory);

#endif
