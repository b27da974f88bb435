/* Vector indexes in the format of release 0.1.0, which only that release can build. */
#ifndef UPW_TESTS_OLD_GRAPH_H
#define UPW_TESTS_OLD_GRAPH_H

#include "index/vector/vector.h"

/* The same codes with a plain graph in place of any lists. Each node is linked both ways to its
 * nearest earlier ones, by brute force, and one in 32 is on a second level. */
buffer *as_old_graph(const vector_index *index);

#endif
