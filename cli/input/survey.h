/* What a file's values show about its columns: their types, and by which conventions their numbers
 * and dates are written. */
#ifndef UPW_CLI_SURVEY_H
#define UPW_CLI_SURVEY_H

#include "input/candidates.h"
#include "input/json.h"
#include "input/options.h"

/* What the values of a column, or of a part of one, have shown so far. */
typedef struct column_profile {
    char *name;
    unsigned candidates[CONVENTIONS]; /* That every cell allows. */
    uint64_t numbers[CONVENTIONS];    /* Cells that are numbers by this convention alone. */
    uint64_t dates[CONVENTIONS];      /* The same for dates. */
    uint64_t typed_cells, text_cells;
    short_text first_text;
    uint64_t first_text_line;
    bool has_null, has_more_than_no, has_short_year, has_not_finite;
    /* A bit for each whole part, modulo 64, that came in a numeral like 1.9, and in one like 1.10.
     */
    uint64_t short_versions, versions_ending_in_0;
    bool cannot_be_versions;
    char *new_name; /* Of its column, if a table cannot have `name`. */
    size_t fewest_items, most_items;
    struct column_profile *items;
    struct column_profile *members;
    size_t member_count, member_capacity, next_member;
    unsigned chosen; /* The candidate that survey_infer chose, or 0 for a declared type. */
} column_profile;

typedef struct survey {
    const input_options *options;
    char delimiter; /* 0 for JSON. */
    column_profile row;
    const upw_field *columns; /* The table's, or NULL if they are to be inferred. */
    uint64_t line;            /* Of the row being observed. */
    bool in_deletion;         /* That row is a deletion. */
    buffer unescaped;
    buffer renamed; /* The members that got a new name, as a list for a message. */
    /* Those of the file as a whole, which hold for a column that shows none of its own. */
    convention decimal_mark, date_order;
    bool expects_commas; /* So that 1.234 may be more than a thousand. */
} survey;

void survey_start(survey *s, const input_options *options, char delimiter);
void survey_free(survey *s);

/* Adds the member if it is new. NULL if there are too many. */
column_profile *survey_member(column_profile *of, span name);
/* NULL if there is none. `of` may be NULL. */
const column_profile *survey_find(const column_profile *of, const char *name);
/* There is a cell for each name. */
void survey_delimited_row(survey *s, const text_list *names, const cell *cells);
void survey_json_row(survey *s, span text);

/* Each ends a survey: for a table that has these columns, or by proposing a schema. */
void survey_settle(survey *s, const upw_field *columns);
STATUS survey_infer(survey *s, upw_schema **out, upw_error *err);
/* Tells of inferred columns whose types may not be the expected ones. */
void survey_tell_surprises(const survey *s, const char *path);

/* The sign that one more numeral would have to show to make this column one of versions, or
 * VERSION_IMPOSSIBLE if none could. */
version_sign survey_awaited_sign(const survey *s, const column_profile *column);

/* `column` may be NULL. */
convention survey_decimal_mark(const survey *s, const column_profile *column);
convention survey_date_order(const survey *s, const column_profile *column);

#endif
