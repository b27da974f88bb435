/* Puts the leaves that data files hold together into the field that a reader wants. */
#ifndef UPW_LANCE_FILE_PROJECTION_H
#define UPW_LANCE_FILE_PROJECTION_H

#include "lance/file/data_file.h"

/* A field of the wanted type, and the stored columns beneath it. */
typedef struct projected_field {
    const field *field;
    size_t first_source, end_source;  /* None: the field is null. The first gives its own nulls. */
    size_t member;                    /* Its place in a packed struct, or 0. */
    struct projected_field *children; /* NULL for a leaf. */
} projected_field;

/* Immutable once made. Zeroed is safe to free. */
typedef struct projection {
    projected_field top;
    bool is_root; /* The top is a schema's root, which no file stores. */
    VEC(const stored_column *) sources;
    size_t null_row_bytes; /* What the fields that are not stored take in each row. */
} projection;

/* Matches as fragment_column describes. It must be freed even after a failure. */
STATUS projection_init(projection *p, data_file *files, size_t file_count, const field *wanted,
                       upw_error *err);
void projection_free(projection *p);

/* From a path array of `rows` rows for each source. They are replaced by other references, which
 * the caller still owns. */
STATUS projection_assemble(const projection *p, array **paths, size_t rows, array **out,
                           upw_error *err);

#endif
