/* A cell's candidates: the types that would keep its value, as a set of bits. "7" could be an
 * integer, a float or text, and "7.5" only a float or text. A column is inferred to have the first
 * type that is a candidate of all its cells, which for those two is a float. */
#ifndef UPW_CLI_CANDIDATES_H
#define UPW_CLI_CANDIDATES_H

#include "input/cell.h"
#include "input/numbers.h"

enum {
    READ_BLANK = 1 << 0, /* Nothing but missing values. */
    READ_BOOL = 1 << 1,
    READ_INT = 1 << 2,
    READ_UINT = 1 << 3,
    READ_FLOAT = 1 << 4,
    READ_SINGLE = 1 << 5, /* A float32 keeps every digit. For the items of vectors. */
    READ_DATE = 1 << 6,
    READ_LOCAL_MICROS = 1 << 7,
    READ_LOCAL_NANOS = 1 << 8,
    READ_UTC_MICROS = 1 << 9,
    READ_UTC_NANOS = 1 << 10,
    READ_LIST = 1 << 11,
    READ_STRUCT = 1 << 12,
    READ_TEXT = 1 << 13,

    /* Comes with the candidates of a date such as 7/15/18, which holds only with --date-order. */
    READ_SHORT_YEAR = 1 << 14,

    READ_ANYTHING = 2 * READ_TEXT - 1,
    READ_NUMBERS = READ_INT | READ_UINT | READ_FLOAT | READ_SINGLE,
    READ_DATETIMES =
        READ_DATE | READ_LOCAL_MICROS | READ_LOCAL_NANOS | READ_UTC_MICROS | READ_UTC_NANOS,
};

/* NA, null and the like, which stand for no value in any column but one of text. */
bool means_missing(span text);

/* For numerals of more than 15 digits, or with an exponent, or when READ_SINGLE is asked for. */
unsigned candidates_by_precision(const numeral *n, span text);

/* Those of `asked` that a numeral allows. */
static inline unsigned numeral_candidates(const numeral *n, span text, unsigned asked) {
    if (n->padded) return 0;
    if (n->digits > 15 || n->has_exponent || asked & READ_SINGLE)
        return candidates_by_precision(n, text) & asked;
    return asked & (READ_FLOAT | (n->has_point  ? 0
                                  : n->negative ? READ_INT
                                                : READ_INT | READ_UINT));
}

/* What a numeral says about whether its column holds versions, in which 1.10 is not 1.1. */
typedef enum {
    VERSION_POSSIBLE,
    VERSION_SHORT,      /* One digit follows the point, as in 1.9. */
    VERSION_ENDS_IN_0,  /* Two do, and a float would lose the second, as in 1.10. */
    VERSION_IMPOSSIBLE, /* As -1.5, 1.05 and 1.2345 are. */
} version_sign;

static inline version_sign version_sign_of(const numeral *n, span text) {
    if (n->negative || n->has_exponent || n->fraction > 3) return VERSION_IMPOSSIBLE;
    if (n->fraction < 2) return n->fraction ? VERSION_SHORT : VERSION_POSSIBLE;
    if (text.data[text.size - n->fraction] == '0') return VERSION_IMPOSSIBLE;
    return n->fraction == 2 && n->value % 10 == 0 ? VERSION_ENDS_IN_0 : VERSION_POSSIBLE;
}

unsigned cell_candidates(cell c, convention by);

#endif
