/* Finds a child of a wide struct by its name, so that matching all of them takes linear time.
 * It is only an aid: without one, as when memory is short, the children are scanned. */
#ifndef UPW_ARROW_NAME_INDEX_H
#define UPW_ARROW_NAME_INDEX_H

#include "arrow/schema.h"

/* Indexes the children that were added since the last call, if there are enough to need it. */
void name_index_extend(field *parent);
/* Must precede any other change to the children's names or order. */
void name_index_drop(field *parent);

#endif
