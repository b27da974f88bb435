/* What our keys in a manifest's config say of the table's past. */
#include "lance/change.h"
#include "lance/renames.h"

upw_status change_set_config(manifest_draft *d, setting entry, upw_error *err) {
    return entries_set(d->pool, &d->manifest->config, &d->manifest->n_config, entry, err);
}

upw_status change_set_config_number(manifest_draft *d, const char *key, uint64_t number,
                                    upw_error *err) {
    setting entry = {key, pb_decimal(d->pool, number)};
    return entry.value ? change_set_config(d, entry, err) : FAIL_MEMORY(err);
}

/* These are about the series of versions, so neither an overwrite nor a restore takes them back. */
static const char *const lasting_keys[] = {FOREIGN_VERSION_KEY, LANCE_RELEASE_KEY, BARRIER_KEY,
                                           REPLACED_KEY, REPAIRED_KEY};

void change_forget_contents(manifest_draft *d) {
    Pb__Manifest *m = d->manifest;
    size_t kept = 0;
    for (size_t i = 0; i < m->n_config; i++)
        if (strncmp(m->config[i]->key, "upwell.", strlen("upwell.")) != 0)
            m->config[kept++] = m->config[i];
    m->n_config = kept;
}

static upw_status note_replacement(manifest_draft *d, upw_error *err) {
    for (size_t i = 0; i < COUNT_OF(lasting_keys); i++)
        TRY(change_set_config(
            d, (setting){lasting_keys[i], manifest_config(d->base, lasting_keys[i])}, err));
    return change_set_config_number(d, REPLACED_KEY, d->manifest->version, err);
}

static upw_status note_upkeep(manifest_draft *d, upw_error *err) {
    if (!d->change->is_upkeep) {
        TRY(change_set_config(d, (setting){UPKEEP_KEY}, err));
        TRY(change_set_config(d, (setting){USER_VERSION_KEY}, err));
        return change_set_config(d, (setting){UPKEEP_SINCE_KEY}, err);
    }
    const Pb__Timestamp *now = d->manifest->timestamp;
    int64_t since_ns = now->seconds * NS_PER_SECOND + now->nanos;
    /* A time that a wrong clock put in the future is not passed on. */
    if (manifest_is_upkeep(d->base)) since_ns = MIN(since_ns, d->base->upkeep_since_ns);
    TRY(change_set_config_number(d, UPKEEP_KEY, d->manifest->version, err));
    TRY(change_set_config_number(d, USER_VERSION_KEY, d->base->user_version, err));
    return change_set_config_number(d, UPKEEP_SINCE_KEY, (uint64_t)MAX(since_ns, 0), err);
}

upw_status change_note_history(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    bool replaces = c->kind == CHANGE_OVERWRITE || c->restored;
    if (replaces) TRY(note_replacement(d, err));
    if (replaces || d->transaction->merge)
        TRY(change_set_config_number(d, BARRIER_KEY, d->manifest->version, err));
    if (!d->base->ours) {
        TRY(change_set_config_number(d, FOREIGN_VERSION_KEY, d->base->version, err));
        TRY(change_set_config_number(d, LANCE_RELEASE_KEY, d->base->lance_release, err));
    }
    TRY(change_set_config(d, (setting){PARENT_LINEAGE_KEY, manifest_config(d->base, LINEAGE_KEY)},
                          err));
    TRY(change_set_config_number(d, LINEAGE_KEY, d->env->random(d->env), err));
    TRY(note_upkeep(d, err));
    if (c->kind == CHANGE_PROJECT) TRY(renames_record(d, &c->schema->root, err));
    /* Lance gives a new field the highest id in use plus one. If the field with the highest id has
     * been dropped, its id would be used again, so our config remembers it. */
    if (manifest_max_field_id(d->manifest) >= d->base->next_field_id - 1) return UPW_OK;
    return change_set_config_number(d, MAX_FIELD_ID_KEY, (uint64_t)d->base->next_field_id - 1, err);
}
