/* Times as text in a format of the user's, such as "%d/%m/%Y %H:%M".
 *
 * The specifiers are those of Rust's chrono, which LanceDB takes. Most are strftime's, and go to
 * the C library in its own locale. Fractions and offsets, which that lacks or would take from the
 * process's zone, are done here. */
#ifndef UPW_EXPR_TIME_FORMAT_H
#define UPW_EXPR_TIME_FORMAT_H

#include "expr/text.h"

/* Of a format that is read by, and of the text. */
enum { MAX_TIME_TEXT_BYTES = 255 };

STATUS time_write(text_writer *w, slice format, const written_time *time);
/* False if the text does not fit the format. What that leaves out is as in 1970-01-01 00:00. */
bool time_read(slice text, slice format, written_time *out);
/* Whether a time that is read by the format has an offset. */
bool format_has_offset(slice format);

#endif
