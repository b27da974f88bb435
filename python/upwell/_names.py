"""LanceDB's current names for the fields of results."""

from typing import Any

# names/generate.py: table
CURRENT_FIELDS = {
    "lsm_write_spec": "rte_spec",
    "lsm_stats": "rte_stats",
    "buckets": "table_shards",
    "generations": "sstables",
}
# end of generated names


def with_current_fields(result: Any) -> Any:
    """Goes only into renamed fields, since others may be keyed by the user's own names."""
    if isinstance(result, list):
        return [with_current_fields(item) for item in result]
    if not isinstance(result, dict):
        return result
    return {
        CURRENT_FIELDS.get(name, name): with_current_fields(v) if name in CURRENT_FIELDS else v
        for name, v in result.items()
    }
