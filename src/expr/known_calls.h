/* Recognises the calls that an index can answer.
 *
 * An OP_CALL holds a pointer to a function but no name, and a binder chooses the function by its
 * arguments. So a sample of each call is compiled once, and terms are compared with what that gave.
 * This covers every alias too. */
#ifndef UPW_EXPR_KNOWN_CALLS_H
#define UPW_EXPR_KNOWN_CALLS_H

#include "expr/term.h"

/* Each has two arguments. */
typedef enum {
    CALL_JSON_GET,
    CALL_JSON_GET_STRING,
    CALL_JSON_GET_INT,
    CALL_JSON_GET_FLOAT,
    CALL_JSON_GET_BOOL,
    CALL_JSON_EXTRACT,
    CALL_STARTS_WITH,
    CALL_ARRAY_HAS,
    CALL_ARRAY_HAS_ANY,
    CALL_ARRAY_HAS_ALL,
    KNOWN_CALLS,
} known_call;

/* Thread-safe. Once it has succeeded, it costs one load. */
STATUS known_calls_prepare(upw_error *err);
/* Only after that. */
bool term_is_call(const term *t, known_call which);

#endif
