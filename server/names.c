#include "names.h"

static const struct renaming {
    name_kind kind;
    const char *old, *current;
} renamings[] = {
    /* names/generate.py: table */
    {NAME_OF_CALL, "set_lsm_write_spec", "enable_rte"},
    {NAME_OF_CALL, "unset_lsm_write_spec", "disable_rte"},
    {NAME_OF_CALL, "get_lsm_write_spec", "get_rte_spec"},
    {NAME_OF_CALL, "flush_lsm", "flush_rte"},
    {NAME_OF_CALL, "compact_lsm", "compact_rte"},
    {NAME_OF_CALL, "checkpoint_lsm", "checkpoint_rte"},
    {NAME_OF_CALL, "get_lsm_stats", "get_rte_stats"},
    {NAME_OF_CALL, "close_lsm_writers", "close_rte_writers"},
    {NAME_OF_CALL, "use_lsm", "use_rte"},
    {NAME_OF_OPTION, "use_lsm", "use_rte"},
    {NAME_OF_OPTION, "include_generation_rows", "include_sstable_rows"},
    {NAME_OF_FIELD, "lsm_write_spec", "rte_spec"},
    {NAME_OF_FIELD, "lsm_stats", "rte_stats"},
    {NAME_OF_FIELD, "buckets", "table_shards"},
    {NAME_OF_FIELD, "generations", "sstables"},
    /* end of generated names */
};

const char *current_name(name_kind kind, const char *old) {
    for (size_t i = 0; i < COUNT_OF(renamings); i++)
        if (renamings[i].kind == kind && strcmp(renamings[i].old, old) == 0)
            return renamings[i].current;
    abort();
}

const char *old_name_of_call(span current) {
    for (size_t i = 0; i < COUNT_OF(renamings); i++)
        if (renamings[i].kind == NAME_OF_CALL && span_equal(span_of(renamings[i].current), current))
            return renamings[i].old;
    return NULL;
}
