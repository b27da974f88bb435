/* A naive table to hold the engine against: an array with one row for each possible key.
 *
 * Every value is a small code. A column's slot says how the code is spelt in the real table, so
 * rows are copied and compared as integers. */
#ifndef UPW_TESTS_MODEL_H
#define UPW_TESTS_MODEL_H

#include "support/check.h"

enum { MODEL_KEYS = 48, MODEL_REGIONS = 3, MODEL_DIMENSION = 4, MODEL_WORDS = 6, NULL_CELL = -1 };

/* The key determines the first two, unless it has moved to another region. Those after SLOT_NUMBER
 * come and go. */
typedef enum {
    SLOT_ID,
    SLOT_REGION,
    SLOT_NUMBER,
    SLOT_TEXT,   /* Each decimal digit d of the code is the word "wd". */
    SLOT_VECTOR, /* Three bits for each item. */
    SLOT_EXTRA,
    SLOT_LAST_EXTRA,
    SLOTS
} model_slot;

#define SLOT_BIT(slot) (1u << (slot))

typedef enum { KEY_INTEGER, KEY_STRING, KEY_COMPOSITE, KEY_KINDS } model_key_kind;

typedef struct model_row {
    int32_t live; /* If not, the row is all zeros. */
    int32_t cells[SLOTS];
} model_row;

typedef struct model {
    model_key_kind key_kind;
    const char *names[SLOTS]; /* NULL: the table has no such column now. */
    model_row rows[MODEL_KEYS];
    uint8_t moves[MODEL_KEYS]; /* How many regions further each key is than it began. */
} model;

typedef struct model_text {
    char text[256];
} model_text;

static inline bool one_in(uint64_t *seed, uint64_t n) {
    return random_below(seed, n) == 0;
}

/* ---- Values (model.c) ---- */

/* Both give SLOT_BITs. */
unsigned model_columns(const model *m);
unsigned model_key_columns(const model *m);
/* One of these slots, of which there must be some. */
model_slot random_slot(uint64_t *seed, unsigned slots);
int32_t random_cell(uint64_t *seed, model_slot slot);
/* A live row that is null but for what the key determines. */
model_row model_blank_row(const model *m, int key);
int model_key_of(const model *m, const model_row *row);
/* For any slot but the vector's. Text is kept in `room`. */
upw_value model_value(const model *m, model_slot slot, int32_t cell, model_text *room);
model_text model_literal(const model *m, model_slot slot, int32_t cell);
void model_vector(int32_t cell, float out[MODEL_DIMENSION]);
upw_schema *model_schema(const model *m, unsigned slots);
upw_batch *model_batch(const model *m, unsigned slots, const model_row *rows, size_t count);
/* Reads these slots of a result's row, and leaves the others null. */
model_row model_decode(const model *m, unsigned slots, const upw_batch *batch, size_t row);
model_text model_row_text(const model_row *row);

/* ---- Filters (model_filter.c) ---- */

typedef enum { TEST_AT_LEAST, TEST_NOT_BELOW, TEST_IS_NULL, TEST_EQUALS, TEST_IN } model_test;

typedef struct model_filter {
    size_t count; /* Without terms every row passes. */
    bool either;
    struct model_term {
        model_test test;
        model_slot slot;
        int32_t cells[3];
    } terms[2];
    model_text sql;
} model_filter;

model_filter random_filter(uint64_t *seed, const model *m);
/* NULL if it has no terms. */
const char *filter_sql(const model_filter *f);
/* False for a row that is not live. */
bool filter_passes(const model_filter *f, const model_row *row);

/* ---- Writes (model_writes.c) ---- */

typedef enum {
    WRITE_UPSERT,
    WRITE_DELETE,
    WRITE_STREAM,
    WRITE_MERGE,
    WRITE_OVERWRITE,
    WRITE_UPDATE,
    WRITE_DELETE_WHERE
} model_write_kind;

typedef struct model_write {
    model_write_kind kind;
    upw_write_options options;
    unsigned slots;
    size_t count;
    model_row rows[MODEL_KEYS];
    bool deletes[MODEL_KEYS];
    bool updates, inserts, only_if_greater, deletes_unmatched;
    model_filter where;
    /* An update adds 1 to SLOT_NUMBER, or sets another slot to `cell`. */
    model_slot target;
    int32_t cell;
} model_write;

model_write random_write(uint64_t *seed, const model *m);
model_text model_write_text(const model_write *w);
/* Makes the write in the real table. The error is in test_err. */
upw_status model_write_send(const model *m, const model_write *w, upw_table *t,
                            upw_write_result *result);
/* Makes it in the model. Unless `result` is NULL, checks the counts that the table reported. */
void model_write_apply(model *m, const model_write *w, const upw_write_result *result);

/* ---- Reads (model_reads.c, model_searches.c) ---- */

/* Runs a query that must succeed. */
upw_batch *collect_rows(upw_table *t, const upw_query *query);
/* Fails the test unless the slots of a result's row are the model's. They include the key, which
 * is returned. */
int expect_model_row(const model *m, unsigned slots, const upw_batch *batch, size_t row);
/* Whether the table's columns have just the model's names. */
bool model_has_columns_of(const model *m, upw_table *t);
/* Reads the whole table in the model's columns. Fails the test if a key comes twice. */
void model_read_all(const model *m, upw_table *t, upw_tiers tiers, model_row rows[MODEL_KEYS]);
void model_check_all(const model *m, upw_table *t, upw_tiers tiers);
/* Checks one read of a random kind. */
void model_check_read(uint64_t *seed, const model *m, upw_table *t);
void model_check_vector_search(uint64_t *seed, const model *m, upw_table *t);
void model_check_text_search(uint64_t *seed, const model *m, upw_table *t);

#endif
