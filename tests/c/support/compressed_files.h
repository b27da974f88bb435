/* Writing compressed data files, for the tests and the fuzzer of the encoders. */
#ifndef UPW_TESTS_COMPRESSED_FILES_H
#define UPW_TESTS_COMPRESSED_FILES_H

#include "support/data_files.h"

enum { HINT_CHOICES = 14 };

/* Gives the field one of the hints of lance/file/encoding_hints.h, or with 0 none. */
void set_encoding_hint(field *f, size_t choice);
/* Writes the file "a". */
STATUS write_compressed_file(store *st, const schema *s, file_version version, const array *rows,
                             upw_error *err);
/* Fails the test unless the rows come back from such a file, which it returns open. */
fragment *expect_compressed_rows_back(const schema *s, file_version version, const array *rows,
                                      uint64_t *seed);

#endif
