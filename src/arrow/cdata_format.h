/* The format strings of the C Data Interface. */
#ifndef UPW_ARROW_CDATA_FORMAT_H
#define UPW_ARROW_CDATA_FORMAT_H

#include "arrow/schema.h"

/* The letter of each time_unit. */
#define CDATA_UNITS "smun"

/* A type's whole format, or the part before its parameters. */
static inline const char *cdata_format_prefix(type_id type) {
    static const char prefixes[][4] = {
        "n", "b", "c",  "s",  "i",   "l",   "C",  "S",   "I",  "L",  "e",
        "f", "g", "d:", "d:", "tdD", "tdm", "tt", "tt",  "ts", "tD", "w:",
        "u", "U", "z",  "Z",  "+l",  "+L",  "+m", "+w:", "+s",
    };
    _Static_assert(COUNT_OF(prefixes) == TYPE_STRUCT + 1, "one for each type");
    return prefixes[type];
}

#endif
