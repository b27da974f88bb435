/* Turns cells and JSON values into the values of a column. */
#ifndef UPW_CLI_CONVERT_H
#define UPW_CLI_CONVERT_H

#include "input/survey.h"

typedef struct converter converter;
typedef upw_status cell_function(const converter *c, upw_builder *to, const cell *value,
                                 upw_error *err);

/* The plan for one field. Threads share it. */
struct converter {
    cell_function *convert; /* For a cell that is not null. */
    const upw_field *field;
    span name; /* As the file spells it, if the column could not be called that. */
    span null_word;
    upw_type type;
    size_t width;
    const input_options *options;
    convention convention;
    bool assumes_point; /* While unsettled, 1.234 is a little more than 1. */
    bool inferred;
    bool in_key; /* For a column. */
    /* Say that the survey saw only the first rows, and guessed integers. A later "007" must fail
     * rather than be stored as 7, so that the whole file is surveyed and the column becomes text.
     */
    bool tentative;
    unsigned guess;            /* The candidate that each cell must have, or 0. */
    version_sign awaited_sign; /* With a guess: a numeral that shows this may overturn it. */
    converter *children;
    size_t child_count;
};

/* `seen` is what the survey found of the field, or NULL. It is borrowed. */
void converter_init(converter *c, const upw_field *field, const survey *s,
                    const column_profile *seen, bool tentative);
void converter_free(converter *c);
/* The child of that name, or NO_COLUMN. It tries `likely` first. */
size_t converter_find(const converter *c, span name, size_t likely);

/* Each appends one value. */
static inline STATUS convert_cell(const converter *c, upw_builder *to, const cell *value,
                                  upw_error *err) {
    if (value->kind == CELL_NULL || (c->null_word.data && span_equal(value->text, c->null_word)))
        return upw_builder_append(to, (upw_value){UPW_NULL}, err);
    return c->convert(c, to, value, err);
}

STATUS convert_json(const converter *c, upw_builder *to, json_scanner *j, upw_error *err);

#endif
