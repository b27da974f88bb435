/* Turns cells and JSON values into the values of a column. */
#ifndef UPW_CLI_CONVERT_H
#define UPW_CLI_CONVERT_H

#include "input/survey.h"

/* The failure of a cell that needs a flag to settle it. Such a row is never skipped. */
#define AMBIGUOUS UPW_UNSUPPORTED

/* The plan for one field. Threads share it. */
typedef struct converter {
    const upw_field *field;
    span name, null_word;
    upw_type type;
    size_t width;
    const input_options *options;
    convention convention;
    bool assumes_point; /* While unsettled, 1.234 is a little more than 1. */
    bool inferred;
    /* The survey saw just the first rows, and a cell that would have changed it must fail. */
    bool tentative;
    unsigned guess; /* The reading to hold each cell to, or 0. */
    struct converter *children;
    size_t child_count;
} converter;

/* `seen` is what the survey found of the field, or NULL. */
void converter_init(converter *c, const upw_field *field, const survey *s, const finding *seen,
                    bool tentative);
void converter_free(converter *c);
/* The child of that name, or NO_COLUMN. It tries `likely` first. */
size_t converter_find(const converter *c, span name, size_t likely);

/* Each appends one value. `room` is scratch space. */
STATUS convert_cell(const converter *c, upw_builder *to, cell value, buffer *room, upw_error *err);
STATUS convert_json(const converter *c, upw_builder *to, json_scanner *j, upw_error *err);

#endif
