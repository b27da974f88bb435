/* Text as the command writes it in CSV, and how input knows such a file again.
 *
 * A spreadsheet would run the cell =1+1, so it is written with a guard: "'=1+1". Another program's
 * file may hold those very bytes and mean the apostrophe. An export that may have guards therefore
 * signs its header, by quoting one name that needs no quotes, as in id,"title". Other readers see
 * no difference, and input takes guards off only below a header that is signed so. */
#ifndef UPW_CLI_CSV_TEXT_H
#define UPW_CLI_CSV_TEXT_H

#include "support.h"

/* Whether put_csv_text quotes it. */
bool csv_needs_quotes(span text);
/* Whether it gets a guard: a spreadsheet would run it, or it looks guarded already. */
bool csv_needs_guard(span text);
span csv_without_guard(span text);

void put_csv_text(buffer *to, span text);
/* Without a line break. */
void put_csv_header(buffer *to, const text_list *names, bool is_signed);

#endif
