/* The options of each struct. Names and defaults are LanceDB's, wherever it has the option. */
#ifndef UPW_OPTIONS_TABLES_H
#define UPW_OPTIONS_TABLES_H

#include "options/reader.h"

extern const option_table open_options, create_options, spec_options, gc_options, repair_options;
extern const option_table write_options, merge_insert_options;
extern const option_table get_options, query_options, text_search_options;
extern const option_table index_options, column_change_options;

/* What several tables share. */
#define DURABILITIES "|async|os|sync"
#define USE_LSM "use_lsm|use_rte"
option_read read_lsm_use; /* Into a upw_lsm_use, or a upw_tiers. */
option_read read_metric;

#endif
