#include "table/reported_versions.h"

static bool is_latest(const reported_versions *r, uint64_t version) {
    return r->count && r->recent[(r->count - 1) % COUNT_OF(r->recent)] == version;
}

void reported_versions_add(reported_versions *r, uint64_t version, int64_t now_ns) {
    mutex_lock(&r->lock);
    if (!is_latest(r, version)) r->recent[r->count++ % COUNT_OF(r->recent)] = version;
    r->last_ns = now_ns;
    r->complete = 0;
    mutex_unlock(&r->lock);
}

bool reported_versions_have(reported_versions *r, uint64_t version) {
    bool found = false;
    mutex_lock(&r->lock);
    for (size_t i = 0; i < MIN(r->count, COUNT_OF(r->recent)); i++)
        found |= r->recent[i] == version;
    mutex_unlock(&r->lock);
    return found;
}

bool reported_versions_end_with(reported_versions *r, uint64_t version, int64_t since_ns) {
    mutex_lock(&r->lock);
    bool found = is_latest(r, version) && r->last_ns >= since_ns;
    mutex_unlock(&r->lock);
    return found;
}
