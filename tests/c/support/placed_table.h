/* A table in memory whose rows a test can move to each place where rows lie. */
#ifndef UPW_TESTS_PLACED_TABLE_H
#define UPW_TESTS_PLACED_TABLE_H

#include "store/store.h"
#include "support/check.h"
#include "support/json_rows.h"

typedef enum {
    IN_MEMTABLE,
    IN_WAL,          /* The handle is closed and opened again. */
    IN_OTHER_HANDLE, /* Another handle, which has followed the table from its start, takes over. */
    IN_SSTABLE,
    IN_BASE,
    ROW_LOCATIONS,
} row_location;

/* Both handles run no background work, so rows stay where they are put. */
typedef struct placed_table {
    char uri[48];
    store *store; /* Keeps the table alive while no handle is open. */
    upw_table *t, *other;
} placed_table;

/* `spec` may be NULL. A key is declared in `columns`. */
placed_table placed_create(const char *columns, const upw_write_spec *spec);
void placed_move(placed_table *p, row_location to);
void placed_close(placed_table *p);
uint64_t placed_version(const placed_table *p);

#define MANUAL                                                                                     \
    (&(upw_open_options){sizeof(upw_open_options), .manual_maintenance = true,                     \
                         .busy_timeout_ms = -1})
#define WRITE_OPTIONS(...) (&(upw_write_options){sizeof(upw_write_options), __VA_ARGS__})
#define WRITE_SPEC(...) (&(upw_write_spec){sizeof(upw_write_spec), __VA_ARGS__})
#define MERGE(...) (&(upw_merge){sizeof(upw_merge), __VA_ARGS__})
#define COLUMN_CHANGE(...) (&(upw_column_change){sizeof(upw_column_change), __VA_ARGS__})
#define NAMES(...) ((const char *const[]){__VA_ARGS__})

#define PUT(t, columns, rows) OK(upw_upsert(t, json_batch(columns, rows), NULL, NULL, &test_err))
#define DELETE_IDS(t, rows)                                                                        \
    OK(upw_delete_keys(t, json_batch("id int64", rows), NULL, NULL, &test_err))

upw_status add_columns_text(upw_table *t, const char *parent, const char *columns);
void create_index_on(upw_table *t, upw_index_type type, const char *column_name);

#endif
