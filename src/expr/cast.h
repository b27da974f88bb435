/* Between the files that cast. Each of these converts a value in place. */
#ifndef UPW_EXPR_CAST_H
#define UPW_EXPR_CAST_H

#include "expr/bind.h"
#include "expr/text.h"

/* cast.c */

bool can_cast(const field *from, const field *to);
STATUS cast_datum(call *c, const field *from, const field *to, datum *value);

/* cast_nested.c: where either type is a list, a map or a struct. */

bool can_cast_nested(const field *from, const field *to);
STATUS cast_nested(call *c, const field *from, const field *to, datum *value);

/* json_functions.c */

STATUS cast_to_json(call *c, const field *from, datum *value);
STATUS cast_json_to_text(call *c, datum *value);

#endif
