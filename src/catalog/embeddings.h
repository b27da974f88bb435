/* The embedding functions that a table's schema declares. Each says that a vector column is worked
 * out from a source column. LanceDB keeps them as JSON lists in the schema's metadata:
 *
 *   embedding_functions          from Python      {"name", "source_column", "vector_column", ...}
 *                                from TypeScript  {"name", "sourceColumn", "vectorColumn", ...}
 *   lancedb::column_definitions  from Rust        {"kind": "Physical"}, or {"kind": {"Embedding":
 *                                                 {"embedding_name", "source_column",
 *                                                 "dest_column"}}}
 *
 * A function's name is only ever shown. Nothing that the metadata names is loaded or run. */
#ifndef UPW_CATALOG_EMBEDDINGS_H
#define UPW_CATALOG_EMBEDDINGS_H

#include "arrow/schema.h"

#define EMBEDDING_FUNCTIONS_KEY "embedding_functions"
#define COLUMN_DEFINITIONS_KEY "lancedb::column_definitions"

typedef struct embedding {
    size_t source, vector; /* Positions of two different columns. */
    char *function;
    bool embeds_queries; /* LanceDB's search() gives it a plain string. Not so for Rust's. */
} embedding;

/* Zeroed is empty. */
typedef struct embeddings {
    VEC(embedding) list;
    /* The key of metadata that could not be understood, or NULL. The table still opens, but any of
     * its columns may then depend on any other. */
    const char *unreadable;
} embeddings;

/* Leaves out a function whose columns are not both there, as after LanceDB 0.40 dropped one: it has
 * nothing to keep in step. Call embeddings_free whatever the outcome. */
STATUS embeddings_read(const schema *s, embeddings *out, upw_error *err);
void embeddings_free(embeddings *e);

static inline bool embeddings_declared(const embeddings *e) {
    return e->list.count || e->unreadable;
}

/* The first function that reads or fills this column, or NULL. */
const embedding *embedding_of_column(const embeddings *e, size_t position);

/* Refuses to drop or rename (the `change`, as "dropped") a column that a function refers to by
 * name, as LanceDB does. */
STATUS embeddings_check_column_change(const embeddings *e, const schema *s, size_t position,
                                      const char *change, upw_error *err);
/* Refuses a search for a plain string if LanceDB would embed it, and so give other rows. */
STATUS embeddings_check_plain_search(const embeddings *e, const schema *s, upw_error *err);

#endif
