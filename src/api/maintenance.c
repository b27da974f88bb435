/* upw_gc, upw_verify and upw_repair. */
#include "api/arguments.h"
#include "api/handles.h"
#include "api/json_output.h"
#include "api/options.h"
#include "repair/duplicates.h"
#include "repair/repair.h"
#include "repair/verify.h"
#include "store/cache_trust.h"

typedef struct removals {
    json_t *files;
    uint64_t bytes;
} removals;

static upw_status note_removal(void *context, const char *path, const char *kind, uint64_t size,
                               upw_error *err) {
    removals *r = context;
    r->bytes += size;
    return json_push(r->files,
                     json_pack("{so ss sI}", "path", json_of_text(path), "kind", kind, "bytes",
                               (json_int_t)size),
                     err);
}

upw_status upw_gc(upw_table *t, const upw_gc_options *options, char **json, upw_error *err) {
    REQUIRE(t, err);
    upw_gc_options o;
    TRY(OPTIONS_READ(options, o, err));
    TRY(table_check_usable(t, !o.dry_run, err));
    if (o.retention_seconds < -1)
        return FAIL(err, UPW_INVALID, "retention_seconds is %d; it must be -1 or more",
                    (int)o.retention_seconds);
    removals removed = {json ? json_array() : NULL};
    if (json && !removed.files) return FAIL_MEMORY(err);
    gc_params request = gc_default_params(&t->res);
    if (o.retention_seconds)
        request.retention_ns = request.history_ns = MAX(o.retention_seconds, 0) * NS_PER_SECOND;
    request.dry_run = o.dry_run;
    request.foreign_versions = o.foreign_versions;
    request.thorough = true;
    request.report = json ? note_removal : NULL;
    request.context = &removed;
    upw_status rc = gc_collect(&t->collector, &request, err);
    if (rc == UPW_OK && json)
        rc = json_hand_out(json_pack("{sI sI sO}", "files",
                                     (json_int_t)json_array_size(removed.files), "bytes",
                                     (json_int_t)removed.bytes, "removed", removed.files),
                           json, err);
    json_decref(removed.files);
    return rc;
}

static upw_status note_damage(void *context, const char *path, const char *problem,
                              bool rebuildable, upw_error *err) {
    return json_push(context,
                     json_pack("{so so sb}", "path", json_of_text(path), "problem",
                               json_of_text(problem), "rebuildable", rebuildable),
                     err);
}

/* It takes an open table, so it is done only if every file is intact. */
static upw_status verify_keys(store *st, json_t *damage, upw_error *err) {
    for (size_t i = 0; i < json_array_size(damage); i++)
        if (!json_is_true(json_object_get(json_array_get(damage, i), "rebuildable"))) return UPW_OK;
    duplicate_survey duplicates;
    upw_open_options reading = {sizeof reading, .read_only = true};
    upw_status rc = duplicate_survey_take(st, env_system(), reading, &duplicates, err);
    if (rc == UPW_OK && duplicates.rows.count)
        rc = note_damage(damage, duplicates.path.text, duplicates.problem.message, false, err);
    duplicate_survey_free(&duplicates);
    return rc;
}

upw_status upw_verify(const char *uri, const upw_open_options *options,
                      const upw_progress *progress, char **json, upw_error *err) {
    REQUIRE(uri, err);
    REQUIRE(json, err);
    store *st;
    TRY(open_store(uri, options, &st, err));
    store_distrust_cache(st);
    json_t *damage = json_array();
    verify_request request = {note_damage, damage, progress ? *progress : (upw_progress){0}};
    verify_totals totals;
    upw_status rc = verify_table(st, &request, &totals, err);
    if (rc == UPW_OK) rc = verify_keys(st, damage, err);
    if (rc == UPW_OK)
        rc = json_hand_out(json_pack("{sI sI sO}", "files", (json_int_t)totals.files, "bytes",
                                     (json_int_t)totals.bytes, "damage", damage),
                           json, err);
    json_decref(damage);
    store_unref(st);
    return rc;
}

upw_status upw_repair(const char *uri, const upw_open_options *options,
                      const upw_repair_options *repair, char **json, upw_error *err) {
    REQUIRE(uri, err);
    REQUIRE(json, err);
    upw_open_options opening;
    upw_repair_options o;
    TRY(OPTIONS_READ(options, opening, err));
    TRY(OPTIONS_READ(repair, o, err));
    if (!o.dry_run && (opening.read_only || opening.fresh_only || opening.version))
        return FAIL(err, UPW_INVALID, "a repair writes, so read_only goes only with dry_run");
    repair_request request = {o.dry_run, opening.takeover, opening.busy_timeout_ms, o.progress};
    store *st;
    TRY(open_store(uri, options, &st, err));
    store_distrust_cache(st);
    upw_status rc = repair_table(st, env_system(), &request, json, err);
    store_unref(st);
    return rc;
}
