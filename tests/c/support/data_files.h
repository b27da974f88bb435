/* Writing and checking Lance data files in tests. */
#ifndef UPW_TESTS_DATA_FILES_H
#define UPW_TESTS_DATA_FILES_H

#include "lance/file/fragment.h"
#include "lance/file/writer.h"

/* A new, empty store in memory. */
store *scratch_store(void);
/* A schema from its text, with ids counted from 0. */
schema *schema_with_ids(const char *text);
/* Writes the rows in batches of at most `batch_rows`. `ref` may be NULL. */
STATUS write_data_file(store *st, const char *path, const schema *s, file_version version,
                       const array *rows, size_t batch_rows, data_file_ref *ref, upw_error *err);
/* Fails the test unless scans, takes and peeks of the field all give `expected`. */
void expect_column(fragment *f, const field *wanted, const array *expected, uint64_t *seed);

/* Opens the bytes as a file and reads some of every column in every way. Fails the test if an array
 * that it is given is invalid. Returns the first error. */
STATUS exercise_data_file(slice file, upw_error *err);
/* Changes a few bytes, favouring the metadata at the end. */
void mutate_data_file(uint64_t *seed, uint8_t *file, size_t size);

#endif
