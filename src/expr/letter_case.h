/* Upper and lower case, by Unicode's simple rules: one character for one. */
#ifndef UPW_EXPR_LETTER_CASE_H
#define UPW_EXPR_LETTER_CASE_H

#include "expr/term.h"

typedef enum { TO_LOWER, TO_UPPER, TO_CAPITALS } case_change;

/* lower, upper and initcap, with a case_change as the option. Bytes that are not UTF-8 are kept,
 * which ILIKE relies on. */
STATUS change_case(call *c);

/* The characters besides itself that TO_LOWER or TO_UPPER turns into this one. Gives how many there
 * are, of which it writes up to `most`. */
size_t case_sources(case_change how, int32_t point, int32_t *out, size_t most);

#endif
