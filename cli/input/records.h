/* Cuts text into records, and gathers those into chunks that can be parsed apart. */
#ifndef UPW_CLI_RECORDS_H
#define UPW_CLI_RECORDS_H

#include "input/source.h"

typedef enum {
    LAYOUT_DELIMITED,
    LAYOUT_JSON_LINES,
    LAYOUT_JSON_VALUES, /* The items of an array, or values that span lines. */
} record_layout;

/* A place between records. A copy can look ahead. */
typedef struct splitter {
    record_layout layout;
    char delimiter;
    bool fenced;      /* The text is inside Markdown's code fence. */
    bool unquoted;    /* No quote hides a line break. */
    bool whole_lines; /* A last line without its line break is no record. */
    bool in_array, after_return;
    uint64_t line;
    size_t at;
} splitter;

/* Never a blank line, and without its line break. */
typedef struct record {
    uint32_t start, size;
    uint64_t line;
} record;

static inline span record_text(span text, const record *r) {
    return (span){text.data + r->start, r->size};
}

/* False if the text holds no further whole record. */
bool split_next(splitter *s, span text, bool at_end, record *out);
size_t count_line_breaks(span text);

/* Zeroed is empty. */
typedef struct chunk {
    buffer text;
    record *records;
    size_t count, capacity;
    uint64_t reads; /* How many reads of the input there had been when it was complete. */
} chunk;

void chunk_free(chunk *c);

typedef struct record_reader {
    source *source;
    bool streamed; /* A chunk ends when the input pauses. */
    bool bulk;     /* Chunks are large enough to be fragments that need no merging soon. */
    bool has_given_rows, ended;
    uint64_t reads;
    buffer text;
    splitter splitter;
} record_reader;

/* Reads enough of the start into `text` to tell its layout, without a byte-order mark. */
STATUS records_read_head(record_reader *r, upw_error *err);
/* The next records: `max_rows` if that is not 0, else a few megabytes. None at the end. */
STATUS records_next(record_reader *r, size_t max_rows, chunk *out, upw_error *err);

#endif
