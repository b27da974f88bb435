/* What a manifest says of one data file. */
#ifndef UPW_LANCE_DATA_FILE_REF_H
#define UPW_LANCE_DATA_FILE_REF_H

#include "base/error.h"

/* The value is the minor version. */
typedef enum { FILE_V2_0, FILE_V2_1, FILE_V2_2 } file_version;

enum { UNUSED_FIELD_ID = -2 }; /* What Lance gives a column of a file that is no longer in use. */

/* Zeroed is safe to free. */
typedef struct data_file_ref {
    char *path; /* Within data/. */
    /* A negative id is a column no longer in use; a column index of -1, a field without a column
     * of its own. */
    int32_t *field_ids, *column_indices;
    size_t field_count;
    file_version version;
    uint64_t size; /* 0 if unknown. */
} data_file_ref;

/* "2.0", "2.1" or "2.2". */
const char *file_version_name(file_version version);
STATUS data_file_ref_copy(const data_file_ref *from, data_file_ref *to, upw_error *err);
void data_file_ref_free(data_file_ref *file);

#endif
