/* Stand-ins for the files in which Lance's indexes keep their settings. */
#ifndef UPW_TESTS_INDEX_FILES_H
#define UPW_TESTS_INDEX_FILES_H

#include "lance/manifest.h"

store_path index_file_path(const index_info *index, const char *name);
/* Writes a data file without rows, whose schema has that one entry of metadata. */
STATUS index_file_put(store *st, const index_info *index, const char *name, const char *key,
                      slice value, upw_error *err);

#endif
