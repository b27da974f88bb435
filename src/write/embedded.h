/* Keeps a write from leaving a column that has an embedding function null or stale.
 *
 * Say that a function fills `vector` from `text`. LanceDB's packages run it when rows arrive. The
 * engine runs no function, so a row that is stored with a new text and no vector would be missed by
 * every vector search, and one that kept its old vector would be found by its old text. Both are
 * refused. Whatever computes vectors does so first, and these checks then pass.
 *
 * Callers test embeddings_declared first, so other tables pay for nothing more. */
#ifndef UPW_WRITE_EMBEDDED_H
#define UPW_WRITE_EMBEDDED_H

#include "query/rows.h"
#include "write/write.h"

/* Before whole rows are conformed: names the function behind a vector column that is absent and not
 * nullable, which would otherwise be reported as just another missing column. */
STATUS embedded_check_columns(const catalog *c, const given_rows *given, upw_error *err);
/* The same for one such column. It passes any other. */
STATUS embedded_check_absent(const catalog *c, size_t position, upw_error *err);

/* The error for a write that changes the source and keeps the vector. */
STATUS embedded_refuse_stale(const catalog *c, const embedding *e, upw_error *err);

/* For rows that replace any old ones whole. `rows` is `given` with the catalog's columns. */
STATUS embedded_check_whole(const catalog *c, const given_rows *given, const array *rows,
                            upw_error *err);

/* The origin of a row that keeps no value of a stored one. */
#define NO_ORIGIN ((row_ref){.view = UINT32_MAX})

/* For rows whose columns outside `written`, which has a flag for each, come from the stored rows at
 * `origins`. */
STATUS embedded_check_changes(const snapshot *s, const array *rows, const bool *written,
                              const row_ref *origins, upw_error *err);

#endif
