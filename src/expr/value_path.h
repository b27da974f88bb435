/* Where a value lies within a column: down through structs to a field, and then, if that field is
 * JSON, perhaps on through members and items. An index says with one what it covers, and the terms
 * of a filter are matched against it. */
#ifndef UPW_EXPR_VALUE_PATH_H
#define UPW_EXPR_VALUE_PATH_H

#include "expr/expr.h"

enum { MAX_PATH_FIELDS = 16, MAX_JSON_STEPS = 32, MAX_JSON_STEP_BYTES = 255 };

/* A JSON path that matches one value at most. Each step is a byte that says whether it goes to an
 * item, a byte of size, and then the member's name or the item's number in digits. */
typedef struct json_steps {
    uint8_t size; /* 0 if there is no path. */
    uint8_t bytes[MAX_JSON_STEP_BYTES];
} json_steps;

/* It owns nothing, and may be copied. Zeroed is the column itself. */
typedef struct value_path {
    uint32_t depth;
    uint32_t children[MAX_PATH_FIELDS]; /* Each field's position in its struct. */
    json_steps json;
} value_path;

/* The functions that read a value out of JSON. They convert differently: "7" is a number to
 * json_get_int, and keeps its quotes in json_extract. */
typedef enum {
    READ_BY_GET_STRING,
    READ_BY_GET_INT,
    READ_BY_GET_FLOAT,
    READ_BY_GET_BOOL,
    READ_BY_EXTRACT,
    JSON_READINGS,
} json_reading;

/* What a filter may test. */
typedef struct filter_operand {
    size_t column;
    const value_path *path; /* NULL for the column itself. */
    json_reading reading;   /* Only if the path goes into JSON. */
} filter_operand;

/* Sets the fields that lead from a column to the one with that id, which may be the column. False
 * if structs alone do not lead there, or too many do. */
bool value_path_locate(value_path *path, const field *top, int32_t id);

static inline const field *value_path_field(const value_path *path, const field *top) {
    for (uint32_t i = 0; i < path->depth; i++) top = &top->children[path->children[i]];
    return top;
}

/* Takes the syntax of json_path.h. UPW_INVALID unless it names one member or item. */
STATUS json_steps_parse(const char *text, json_steps *out, upw_error *err);
/* Appends their usual spelling, such as $.a."b c"[0], and leaves a NUL after it. */
STATUS json_steps_format(const json_steps *steps, bytes *to, upw_error *err);

const field *json_reading_type(json_reading reading);
/* The expression that reads the path from a batch of one JSON column. */
STATUS json_reading_compile(const json_steps *steps, json_reading reading, expr **out,
                            upw_error *err);

/* Whether the term gives the operand's value. If that is in JSON, known_calls_prepare must have
 * succeeded. */
struct term;
bool term_is_operand(const struct term *t, const filter_operand *o);

#endif
