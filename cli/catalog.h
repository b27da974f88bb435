/* The commands and their flags, declared once for parsing, help, completion and the manual. */
#ifndef UPW_CLI_CATALOG_H
#define UPW_CLI_CATALOG_H

#include "support.h"

typedef enum {
    NO_FLAG,
    FLAG_ACK,
    FLAG_ALL_WORDS,
    FLAG_OPERATORS,
    FLAG_API_KEY_FILE,
    FLAG_BASE_ONLY,
    FLAG_BASE_VERSION,
    FLAG_BATCH_ROWS,
    FLAG_COLUMNS,
    FLAG_COMPUTE,
    FLAG_COUNT,
    FLAG_DATE_ORDER,
    FLAG_DECIMAL_MARK,
    FLAG_DEFAULT,
    FLAG_DELIMITER,
    FLAG_DRAIN_TIMEOUT,
    FLAG_DROP,
    FLAG_DROP_TAG,
    FLAG_DRY_RUN,
    FLAG_DURABILITY,
    FLAG_EF,
    FLAG_EF_CONSTRUCTION,
    FLAG_ENCODING,
    FLAG_EPOCH,
    FLAG_EXACT,
    FLAG_EXIST_OK,
    FLAG_EXPLAIN,
    FLAG_FILE,
    FLAG_FOREIGN_VERSIONS,
    FLAG_FORMAT,
    FLAG_FRESH_ONLY,
    FLAG_FROM,
    FLAG_FUZZINESS,
    FLAG_HEADER_LINE,
    FLAG_HELP,
    FLAG_HISTORY,
    FLAG_IDLE_TIMEOUT,
    FLAG_IF_ABSENT,
    FLAG_IGNORE_UNKNOWN_COLUMNS,
    FLAG_INDEXES,
    FLAG_KEEP_ACCENTS,
    FLAG_KEEP_CASE,
    FLAG_KEEP_STOP_WORDS,
    FLAG_KEEP_SUFFIXES,
    FLAG_KEY,
    FLAG_LANGUAGE,
    FLAG_LIMIT,
    FLAG_LINKS,
    FLAG_LISTEN,
    FLAG_MAINTAIN,
    FLAG_MAX_BODY,
    FLAG_MAX_CONNECTIONS,
    FLAG_MAX_DISTANCE,
    FLAG_MAX_TABLES,
    FLAG_MEMORY,
    FLAG_METRIC,
    FLAG_MOVE,
    FLAG_NAME,
    FLAG_NEAR,
    FLAG_NO_HEADER,
    FLAG_NO_MAINTENANCE,
    FLAG_NO_REPLACE,
    FLAG_NULL,
    FLAG_OFFSET,
    FLAG_OLDER_THAN,
    FLAG_OP_COLUMN,
    FLAG_ORDER_BY,
    FLAG_OUTPUT,
    FLAG_OVERWRITE,
    FLAG_PARAM,
    FLAG_PARENT,
    FLAG_PARTIAL,
    FLAG_PATH,
    FLAG_QUIET,
    FLAG_QUOTING,
    FLAG_REMOVE_STOP_WORDS,
    FLAG_REPLACE,
    FLAG_RETENTION,
    FLAG_SCHEMA,
    FLAG_SELECT,
    FLAG_SET,
    FLAG_SHARD,
    FLAG_SKIP_BAD_ROWS,
    FLAG_STORAGE,
    FLAG_TAG,
    FLAG_TAKEOVER,
    FLAG_TARGET_RECALL,
    FLAG_TEXT,
    FLAG_TEXT_COLUMN,
    FLAG_TLS_CERT,
    FLAG_TLS_KEY,
    FLAG_TYPE,
    FLAG_TYPES,
    FLAG_UPDATE_IF,
    FLAG_UPDATE_ONLY,
    FLAG_VECTOR_COLUMN,
    FLAG_VERSION,
    FLAG_WAIT,
    FLAG_WHERE,
    FLAG_LIMIT_OF_IDS,
} flag_id;

typedef struct flag {
    const char *name;
    /* What it takes: NULL for nothing, a NAME, or lower-case choices that `|` separates. */
    const char *value;
    const char *help;
    char letter;
    bool repeats;
} flag;

extern const flag flags[FLAG_LIMIT_OF_IDS];

static inline bool has_choices(const flag *f) {
    return f->value && strchr(f->value, '|');
}

typedef struct invocation invocation;

typedef struct command {
    const char *name;
    const char *group; /* Starts a section of the overview. */
    const char *operands;
    size_t fewest_operands, most_operands;
    const char *summary, *description;
    const char *examples; /* A line each. */
    const char *words;    /* What the shell may offer beside paths. */
    const flag_id *flags; /* Ended by NO_FLAG. */
    upw_status (*run)(invocation *call, upw_error *err);
} command;

/* Ended by one without a name. */
extern const command commands[];

#endif
