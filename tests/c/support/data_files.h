/* Writing and checking Lance data files in tests. */
#ifndef UPW_TESTS_DATA_FILES_H
#define UPW_TESTS_DATA_FILES_H

#include "lance/file/fragment.h"
#include "lance/file/writer.h"

/* A new, empty store in memory. */
store *scratch_store(void);
/* Writes the rows in batches of at most `batch_rows`. `ref` may be NULL. */
STATUS write_data_file(store *st, const char *path, const schema *s, file_version version,
                       const array *rows, size_t batch_rows, data_file_ref *ref, upw_error *err);
/* Fails the test unless scans, takes and peeks of the field all give `expected`. */
void expect_column(fragment *f, const field *wanted, const array *expected, uint64_t *seed);

#endif
