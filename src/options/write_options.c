/* The options of writes. */
#include "options/tables.h"

upw_status read_lsm_use(const given_option *o) {
    _Static_assert((int)UPW_LSM_REQUIRED == (int)UPW_TIERS_LSM, "");
    _Static_assert((int)UPW_LSM_BYPASS == (int)UPW_TIERS_BASE, "");
    bool use;
    TRY(option_flag(o, &use));
    *(int *)option_member(o) = use ? UPW_LSM_REQUIRED : UPW_LSM_BYPASS;
    return UPW_OK;
}

#define TARGET upw_write_options
static const option write_rows[] = {
    CHOICE("durability", durability, DURABILITIES),
    READ_BY(USE_LSM, read_lsm_use, use_lsm),
    FLAG("partial", partial),
    OPPOSITE("wait", no_wait),
    FLAG("no_wait", no_wait),
    FLAG("check_only", check_only),
    FLAG("assume_pre_sharded", assume_pre_sharded),
    PAIR("params", read_values, parameters, parameter_count),
    ONLY("on_bad_vectors", "error"),
    ONLY("progress", "false"),
    IGNORED("fill_value|write_parallelism"),
    {0},
};
const option_table write_options = {"upw_write_options", write_rows, sizeof(TARGET),
                                    &(const TARGET){sizeof(TARGET)}};
#undef TARGET

#define TARGET upw_merge
static const option merge_insert_rows[] = {
    PAIR("on", read_texts, on, on_count),
    FLAG("when_matched_update_all", update_matched),
    TEXT("when_matched_update_all_filt", update_if),
    FLAG("when_not_matched_insert_all", insert_unmatched),
    FLAG("when_not_matched_by_source_delete", delete_unmatched_by_source),
    TEXT("when_not_matched_by_source_delete_filt", delete_if),
    FLAG("replace_whole_rows", replace_whole_rows),
    IGNORED("use_index"),
    {0},
};
const option_table merge_insert_options = {"upw_merge", merge_insert_rows, sizeof(TARGET),
                                           &(const TARGET){sizeof(TARGET)}};
