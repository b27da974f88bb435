/* Checking UTF-8. Overlong forms, surrogates and code points past U+10FFFF are invalid. */
#ifndef UPW_ARROW_UTF8_H
#define UPW_ARROW_UTF8_H

#include "base/buffer.h"

/* How many bytes come before the first that is not ASCII. */
size_t ascii_prefix(slice text);
bool utf8_is_valid(slice text);

#endif
