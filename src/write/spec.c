#include "write/spec.h"

#include <jansson.h>

#include "commit/transaction.h"
#include "follow/stray.h"
#include "repair/rescue.h"
#include "shard/unlist.h"
#include "wal/files.h"

void stored_spec_free(stored_spec *stored) {
    mem_free(stored->defaults);
    mem_free(stored->disowned.at);
    mem_free(stored->lances.at);
    bytes_free(&stored->maintained);
    *stored = (stored_spec){0};
}

static int append_json(const char *text, size_t size, void *to) {
    return bytes_append(to, text, size, NULL) == UPW_OK ? 0 : -1;
}

static upw_status names_to_json(const char *const *names, size_t count, bytes *to, upw_error *err) {
    json_t *list = json_array();
    bool failed = !list;
    for (size_t i = 0; i < count && !failed; i++)
        failed = json_array_append_new(list, json_string(names[i])) != 0;
    failed = failed || json_dump_callback(list, append_json, to, JSON_COMPACT) != 0;
    json_decref(list);
    return failed ? FAIL_MEMORY(err) : bytes_append(to, "", 1, err);
}

/* The names of the maintained indexes whose columns are among these. Free `*out`. */
static upw_status maintained_names(const catalog *c, const field *root, const char ***out,
                                   size_t *count, upw_error *err) {
    TRY(ALLOC(*out, c->indexes.count, err));
    *count = 0;
    for (size_t i = 0; i < c->indexes.count; i++) {
        const index_def *def = &c->indexes.at[i];
        if (def->maintained && field_find_id(root, def->field_id)) (*out)[(*count)++] = def->name;
    }
    return UPW_OK;
}

upw_status spec_maintained_among(const catalog *c, const field *root, bytes *json, upw_error *err) {
    const char **names;
    size_t count;
    TRY(maintained_names(c, root, &names, &count, err));
    upw_status rc = names_to_json(names, count, json, err);
    mem_free(names);
    return rc;
}

static upw_status prepare_sharding(const upw_write_spec *spec, const field *root, sharding *out,
                                   upw_error *err) {
    *out = (sharding){SHARDING_UNSHARDED, NO_FIELD_ID, spec->buckets, NULL};
    if ((unsigned)spec->sharding > UPW_SHARD_IDENTITY)
        return FAIL(err, UPW_INVALID, "%d is no kind of sharding", (int)spec->sharding);
    if (spec->buckets && spec->sharding != UPW_SHARD_BUCKET)
        return FAIL(err, UPW_INVALID, "only bucket sharding takes a number of buckets");
    if (spec->sharding == UPW_UNSHARDED)
        return spec->column ? FAIL(err, UPW_INVALID, "an unsharded write spec takes no column")
                            : UPW_OK;
    if (!spec->column) return FAIL(err, UPW_INVALID, "the write spec needs a column to shard on");
    size_t position;
    TRY(field_resolve_child(root, spec->column, &position, err));
    out->kind = spec->sharding == UPW_SHARD_BUCKET ? SHARDING_BUCKET : SHARDING_IDENTITY;
    out->field_id = root->children[position].id;
    return sharding_check(out, root, err);
}

static upw_status prepare_defaults(const upw_write_spec *spec, stored_spec *out, upw_error *err) {
    TRY(ALLOC(out->defaults, spec->default_count, err));
    for (size_t i = 0; i < spec->default_count; i++) {
        const upw_setting *given = &spec->defaults[i];
        if (settings_get(out->defaults, i, given->key))
            return FAIL(err, UPW_INVALID, "the writer default '%s' is given twice", given->key);
        out->defaults[i] = (setting){given->key, given->value};
    }
    out->mem_wal.writer_defaults = out->defaults;
    out->mem_wal.writer_default_count = spec->default_count;
    writer_settings parsed;
    return writer_settings_parse(out->defaults, spec->default_count, true, &parsed, err);
}

/* Lance 13 knows only the list, so with "all" it gets the indexes that it can search in full. */
static upw_status list_lances_indexes(const upw_write_spec *spec, const manifest *m,
                                      stored_spec *out, upw_error *err) {
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++) {
        bool wanted =
            !spec->maintained_indexes &&
            (!x->is_vector || (lance_skips_unindexed_rows(m) && index_covers_table(m, x->name)));
        for (size_t i = 0; spec->maintained_indexes && i < spec->maintained_index_count; i++)
            wanted |= strcmp(spec->maintained_indexes[i], x->name) == 0;
        if (wanted && index_can_be_listed(m, x) && x == manifest_index(m, x->name))
            TRY(VEC_PUSH(out->lances, x->name, err));
    }
    out->mem_wal.maintained = out->lances.at;
    out->mem_wal.maintained_count = out->lances.count;
    return UPW_OK;
}

static upw_status prepare_maintained(const upw_write_spec *spec, const catalog *c, stored_spec *out,
                                     upw_error *err) {
    bool log_only = mem_wal_is_log_only(&out->mem_wal);
    out->config[0].key = MAINTAINED_CONFIG_KEY;
    out->mem_wal.maintained_choice =
        spec->maintained_indexes || log_only ? MAINTAINS_LISTED : MAINTAINS_ALL;
    for (size_t i = 0; spec->maintained_indexes && i < spec->maintained_index_count; i++) {
        const char *name = spec->maintained_indexes[i];
        if (!c || (!index_defs_named(&c->indexes, name) && !manifest_index(c->manifest, name)))
            return FAIL(err, UPW_INVALID,
                        "the table has no index named '%s' to maintain; create it first", name);
    }
    if (c && !log_only) TRY(list_lances_indexes(spec, c->manifest, out, err));
    if (!spec->maintained_indexes) return UPW_OK;
    TRY(names_to_json(spec->maintained_indexes, spec->maintained_index_count, &out->maintained,
                      err));
    out->config[0].value = (const char *)out->maintained.data;
    return UPW_OK;
}

upw_status spec_prepare(const upw_write_spec *spec, const schema *s, const catalog *existing,
                        stored_spec *out, change *c, upw_error *err) {
    TRY(prepare_sharding(spec, &s->root, &out->mem_wal.sharding, err));
    TRY(prepare_defaults(spec, out, err));
    TRY(prepare_maintained(spec, existing, out, err));
    c->mem_wal = &out->mem_wal;
    out->config[1].key = IMPLIED_SPEC_KEY;
    c->config = out->config;
    c->config_count = COUNT_OF(out->config);
    return UPW_OK;
}

/* The base is looked at again before the manifest moves: had another process set a spec meanwhile,
 * the entries might be its own. If it sets one later, its claim races for the same manifest. */
static upw_status disown_wal(table *t, const manifest *base, shard_manifest *m, upw_error *err) {
    store *st = table_store(t);
    number_list positions = {0};
    TRY(wal_positions(st, m->shard, &positions, err));
    uint64_t last = last_number(&positions);
    mem_free(positions.at);
    if (last <= m->replay_after) return UPW_OK;
    manifest *latest;
    TRY(manifest_refresh(st, base, &latest, err));
    bool changed = latest != base;
    manifest_unref(latest);
    if (changed) return FAIL(err, UPW_CONFLICT, "the table changed while its write spec was set");
    m->replay_after = m->last_seen_position = last;
    return shard_manifest_publish(st, table_env(t), m, true, err);
}

/* What an earlier spec left in a shard is compacted or discarded by now, and would otherwise
 * outrank all that was written since. */
static upw_status disown_shards(table *t, const manifest *base, mem_wal_directory directory,
                                stored_spec *stored, upw_error *err) {
    store *st = table_store(t);
    shard_list shards = {0};
    upw_status rc = list_shards(st, directory, &shards, err);
    for (size_t i = 0; i < shards.count && rc == UPW_OK; i++) {
        shard_manifest m = {0};
        rc = shard_manifest_load_latest(st, shards.at[i], &m, err);
        if (rc == UPW_OK) rc = disown_wal(t, base, &m, err);
        if (rc == UPW_OK && m.next_generation > 1) {
            shard_generation last = {shards.at[i].id, m.next_generation - 1};
            rc = VEC_PUSH(stored->disowned, last, err);
        }
        shard_manifest_free(&m);
    }
    mem_free(shards.at);
    stored->mem_wal.compacted = stored->disowned.at;
    stored->mem_wal.compacted_count = stored->disowned.count;
    return rc;
}

upw_status spec_disown_past(table *t, const manifest *base, mem_wal_directory directory,
                            stored_spec *stored, upw_error *err) {
    const mem_wal_info *w = base->mem_wal;
    stored->disowned.count = 0;
    if (!w || !mem_wal_directory_equal(&w->directory, &directory))
        return disown_shards(t, base, directory, stored, err);
    stored->mem_wal.compacted = w->compacted;
    stored->mem_wal.compacted_count = w->compacted_count;
    return UPW_OK;
}

upw_status spec_unlist_compacted(table *t, const manifest *last, bool goes_on, upw_error *err) {
    for (size_t i = 0; last->mem_wal && i < last->mem_wal->compacted_count; i++) {
        const shard_generation *through = &last->mem_wal->compacted[i];
        shard_address where = {last->mem_wal->directory, through->shard};
        TRY(shard_unlist_generations(&t->res, where, through->generation,
                                     goes_on || !mem_wal_is_reused(&where.directory), err));
    }
    return UPW_OK;
}

typedef struct spec_setter {
    table *table;
    const upw_write_spec *spec;
    stored_spec stored;
    bool has_stray_rows; /* So nothing was committed. */
} spec_setter;

static upw_status plan_set(spec_setter *setter, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    if (s->catalog->has_spec)
        return FAIL(err, UPW_INVALID, "the table already has an LSM write spec; unset it first");
    stored_spec_free(&setter->stored);
    tx->change.kind = CHANGE_SET_MEM_WAL;
    TRY(spec_prepare(setter->spec, s->catalog->schema, s->catalog, &setter->stored, &tx->change,
                     err));
    stray_survey survey;
    TRY(stray_survey_take(table_store(setter->table), s->catalog->manifest, &survey, err));
    tx->skip = setter->has_stray_rows = survey.has_rows;
    stray_survey_free(&survey);
    return tx->skip ? UPW_OK
                    : disown_shards(setter->table, s->catalog->manifest, MEM_WAL_DIRECTORY,
                                    &setter->stored, err);
}

static upw_status commit_spec(spec_setter *setter, upw_error *err) {
    transaction tx = {&setter->table->committer};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_set(setter, &tx, err);
    return rc;
}

static upw_status set_spec(table *t, const upw_write_spec *spec, upw_error *err) {
    spec_setter setter = {.table = t, .spec = spec};
    upw_status rc;
    CHECK(commit_spec(&setter, err));
    if (!setter.has_stray_rows) goto done;
    CHECK(table_rescue(t, false, NULL, err));
    CHECK(commit_spec(&setter, err));
    if (setter.has_stray_rows)
        rc = FAIL(err, UPW_CONFLICT, "another process is still writing under the last write spec");
done:
    stored_spec_free(&setter.stored);
    return rc;
}

/* A spec that is refused must leave the implied one in place, so it is checked first. */
upw_status table_set_spec(table *t, const upw_write_spec *spec, upw_error *err) {
    catalog *c;
    stored_spec checked = {0};
    TRY(table_catalog(t, &c, err));
    bool gives_way = c->has_spec && manifest_config(c->manifest, IMPLIED_SPEC_KEY);
    upw_status rc =
        gives_way ? spec_prepare(spec, c->schema, c, &checked, &(change){0}, err) : UPW_OK;
    stored_spec_free(&checked);
    catalog_unref(c);
    TRY(rc);
    if (gives_way) TRY(table_unset_spec(t, err));
    return set_spec(t, spec, err);
}

/* `*last` gets the last version with the spec. */
static upw_status plan_unset(manifest **last, transaction *tx, upw_error *err) {
    static const setting no_list = {MAINTAINED_CONFIG_KEY, NULL};
    if (!tx->snapshot->catalog->has_spec)
        return FAIL(err, UPW_INVALID, "the table has no LSM write spec");
    manifest_unref(*last);
    *last = manifest_ref(tx->snapshot->catalog->manifest);
    tx->change = (change){.kind = CHANGE_UNSET_MEM_WAL, .config = &no_list, .config_count = 1};
    return UPW_OK;
}

/* The record of what is compacted goes with the spec, so a spec that LanceDB sets later would bring
 * back every generation that is still listed. */
upw_status table_unset_spec(table *t, upw_error *err) {
    manifest *last = NULL;
    transaction tx = {&t->committer, COMMIT_EXCLUSIVE};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_unset(&last, &tx, err);
    CHECK(rc);
    ASSERT(last);
    CHECK(spec_unlist_compacted(t, last, false, err));
    rc = shards_close_writers(&t->shards, err);
done:
    manifest_unref(last);
    return rc;
}

static const char *pack_text(char **room, const char *text) {
    const char *copy = *room;
    *room = stpcpy(*room, text) + 1;
    return copy;
}

/* Lays out the struct, its settings, its names and then all their text. */
static upw_status pack_spec(const catalog *c, const char *const *names, size_t name_count,
                            upw_write_spec **out, upw_error *err) {
    const mem_wal_info *w = c->manifest->mem_wal;
    const char *sharded_on = c->shard_column < 0 ? NULL : catalog_column(c, c->shard_column)->name;
    size_t size = sizeof **out + (sharded_on ? strlen(sharded_on) + 1 : 0);
    for (size_t i = 0; i < w->writer_default_count; i++)
        size += sizeof(upw_setting) + strlen(w->writer_defaults[i].key) +
                strlen(w->writer_defaults[i].value) + 2;
    for (size_t i = 0; i < name_count; i++) size += sizeof *names + strlen(names[i]) + 1;
    upw_write_spec *spec = mem_alloc(size, 1);
    if (!spec) return FAIL_MEMORY(err);
    upw_setting *defaults = (upw_setting *)(spec + 1);
    const char **maintained = (const char **)(defaults + w->writer_default_count);
    char *room = (char *)(maintained + name_count);
    for (size_t i = 0; i < w->writer_default_count; i++) {
        defaults[i].key = pack_text(&room, w->writer_defaults[i].key);
        defaults[i].value = pack_text(&room, w->writer_defaults[i].value);
    }
    for (size_t i = 0; i < name_count; i++) maintained[i] = pack_text(&room, names[i]);
    *spec = (upw_write_spec){
        .struct_size = sizeof *spec,
        .sharding = w->sharding.kind == SHARDING_BUCKET     ? UPW_SHARD_BUCKET
                    : w->sharding.kind == SHARDING_IDENTITY ? UPW_SHARD_IDENTITY
                                                            : UPW_UNSHARDED,
        .column = sharded_on ? pack_text(&room, sharded_on) : NULL,
        .buckets = w->sharding.buckets,
        .maintained_indexes = names ? maintained : NULL,
        .maintained_index_count = name_count,
        .defaults = defaults,
        .default_count = w->writer_default_count,
    };
    *out = spec;
    return UPW_OK;
}

upw_status spec_describe(const catalog *c, upw_write_spec **out, upw_error *err) {
    const mem_wal_info *w = c->manifest ? c->manifest->mem_wal : NULL;
    if (!w) {
        *out = NULL;
        return UPW_OK;
    }
    if (w->sharding.kind == SHARDING_OTHER)
        TRY(sharding_check(&w->sharding, &c->schema->root, err));
    if (!manifest_config(c->manifest, MAINTAINED_CONFIG_KEY)) {
        static const char *const none[1];
        bool all = manifest_maintains_all(c->manifest) || mem_wal_is_log_only(w);
        /* A spec that LanceDB set may list Lance's own indexes. */
        return pack_spec(c,
                         all                   ? NULL
                         : w->maintained_count ? w->maintained
                                               : none,
                         all ? 0 : w->maintained_count, out, err);
    }
    const char **names;
    size_t count;
    TRY(maintained_names(c, &c->schema->root, &names, &count, err));
    upw_status rc = pack_spec(c, names, count, out, err);
    mem_free(names);
    return rc;
}
