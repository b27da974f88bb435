/* Declaring, dropping and listing indexes. */
#include "api/arguments.h"
#include "api/handles.h"
#include "api/options.h"
#include "arrow/column_path.h"
#include "arrow/utf8.h"
#include "base/json.h"
#include "commit/transaction.h"
#include "query/plan.h"
#include "table/table.h"

enum { MAX_NAME_BYTES = 512 };

/* The config entries of one commit, which own their text. */
typedef VEC(setting) config_edit;

static void config_edit_clear(config_edit *edit) {
    for (size_t i = 0; i < edit->count; i++) {
        mem_free((char *)edit->at[i].key);
        mem_free((char *)edit->at[i].value);
    }
    mem_free(edit->at);
    *edit = (config_edit){0};
}

/* Without `def` it removes the index. */
static upw_status config_edit_add(config_edit *edit, const catalog *c, const char *name,
                                  const index_def *def, upw_error *err) {
    TRY(VEC_RESERVE(*edit, 1, err));
    setting *entry = &edit->at[edit->count++];
    *entry = (setting){.key = mem_format(INDEX_CONFIG_PREFIX "%s", name)};
    if (!entry->key) return FAIL_MEMORY(err);
    char *value = NULL;
    if (def) TRY(index_def_encode(def, catalog_column(c, def->column), &value, err));
    entry->value = value;
    return UPW_OK;
}

/* Has all of Lance's indexes of that type on that field ignored from now on. */
static upw_status config_edit_ignore(config_edit *edit, const catalog *c, upw_index_type type,
                                     int32_t field_id, upw_error *err) {
    for (size_t i = 0; i < c->adopted.all.count; i++) {
        const lance_index *x = &c->adopted.all.at[i];
        if (x->type != type || x->field->id != field_id) continue;
        TRY(VEC_RESERVE(*edit, 1, err));
        setting *entry = &edit->at[edit->count++];
        *entry = (setting){mem_format(IGNORED_INDEX_CONFIG_PREFIX "%s", x->lance_name),
                           mem_format("%d", (int)field_id)};
        if (!entry->key || !entry->value) return FAIL_MEMORY(err);
    }
    return UPW_OK;
}

static change config_change(const config_edit *edit) {
    return (change){.kind = CHANGE_CONFIG, .config = edit->at, .config_count = edit->count};
}

/* ---- Creating ---- */

typedef struct creation {
    upw_index asked;
    char *name;
    config_edit edit;
} creation;

/* Text that is a column's name means that column, even if it has a dot or a backtick. */
static upw_status find_field(const catalog *c, const char *text, index_def *def, upw_error *err) {
    upw_status rc = resolve_column(c, text, &def->column, err);
    if (rc != UPW_INVALID || !text || !strpbrk(text, ".`")) return rc;
    column_place place;
    TRY(column_path_find((field *)&c->schema->root, text, &place, err));
    if (index_def_locate(def, c->schema, column_at(place)->id)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "'%s' cannot have an index, since it lies in a list, a map or more than %d structs",
                text, MAX_PATH_FIELDS);
}

static const field *covered_field(const catalog *c, const index_def *def) {
    return value_path_field(&def->path, catalog_column(c, def->column));
}

/* The column's name as it is, or the path of a field in it. */
static upw_status format_field(const catalog *c, const index_def *def, bytes *to, upw_error *err) {
    const field *f = catalog_column(c, def->column);
    if (!def->path.depth) return bytes_format(to, err, "%s", f->name);
    TRY(column_path_append(to, f->name, err));
    for (uint32_t i = 0; i < def->path.depth; i++) {
        f = &f->children[def->path.children[i]];
        TRY(column_path_append(to, f->name, err));
    }
    return UPW_OK;
}

static upw_status define(const upw_index *asked, const catalog *c, index_def *def, upw_error *err) {
    *def = (index_def){.type = asked->type,
                       .vector = {asked->metric, asked->m, asked->ef_construction},
                       .text = {.keep_suffixes = asked->keep_suffixes,
                                .keep_case = asked->keep_case,
                                .keep_accents = asked->keep_accents,
                                .drop_stop_words = asked->remove_stop_words}};
    TRY(find_field(c, asked->column, def, err));
    bool holds_vectors = covered_field(c, def)->type == TYPE_FIXED_LIST;
    if (!def->type) def->type = holds_vectors ? UPW_INDEX_VECTOR : UPW_INDEX_SCALAR;
    /* Speeding up the searches of an adopted table must not change their metric unasked. */
    const index_def *old = index_defs_find(&c->indexes, def->type, def->column);
    if (old && old->adopted && !asked->metric) def->vector.metric = old->vector.metric;
    if (asked->language) TRY(text_options_set_language(&def->text, asked->language, err));
    if (asked->path && def->type != UPW_INDEX_SCALAR)
        return FAIL(err, UPW_INVALID, "path belongs to a scalar index");
    if (asked->path) TRY(json_steps_parse(asked->path, &def->path.json, err));
    TRY(index_def_complete(def, catalog_column(c, def->column), err));
    if (def->type != UPW_INDEX_VECTOR && (asked->metric || asked->m || asked->ef_construction))
        return FAIL(err, UPW_INVALID,
                    "metric, m and ef_construction belong to a vector index, not a %s index",
                    index_type_name(def->type));
    if (def->type != UPW_INDEX_TEXT &&
        (asked->language || asked->keep_case || asked->keep_accents || asked->keep_suffixes ||
         asked->remove_stop_words))
        return FAIL(err, UPW_INVALID,
                    "language, remove_stop_words, keep_suffixes, keep_case and keep_accents "
                    "belong to a text index, not a %s index",
                    index_type_name(def->type));
    return UPW_OK;
}

/* It is "price_idx", "meta.tenant_idx" or for a JSON path "body.user.name_idx". It gets the type in
 * it where a different index has the plain one already. */
static upw_status default_name(const catalog *c, const index_def *def, char **out, upw_error *err) {
    upw_status rc;
    bytes column_text = {0}, json_text = {0};
    CHECK(format_field(c, def, &column_text, err));
    CHECK(json_steps_format(&def->path.json, &json_text, err));
    const char *stem = (char *)column_text.data, *steps = (char *)json_text.data + strlen("$");
    *out = mem_format("%s%s_idx", stem, steps);
    const index_def *other = *out ? index_defs_named(&c->indexes, *out) : NULL;
    if (other && !index_defs_are_rivals(other, def)) {
        mem_free(*out);
        *out = mem_format("%s%s_%s_idx", stem, steps, index_type_name(def->type));
    }
    if (!*out) rc = FAIL_MEMORY(err);
done:
    bytes_free(&json_text);
    bytes_free(&column_text);
    return rc;
}

static upw_status choose_name(creation *cr, const catalog *c, const index_def *def,
                              upw_error *err) {
    const char *given = cr->asked.name;
    if (given &&
        (!given[0] || strlen(given) > MAX_NAME_BYTES || !utf8_is_valid(slice_of_text(given))))
        return FAIL(err, UPW_INVALID, "an index's name must be from 1 to %d bytes of UTF-8",
                    MAX_NAME_BYTES);
    mem_free(cr->name);
    cr->name = NULL;
    return given ? STRDUP(cr->name, given, err) : default_name(c, def, &cr->name, err);
}

/* An adopted index is in the way of nothing: a declared one hides it, or takes its name. */
static const index_def *if_declared(const index_def *def) {
    return def && !def->adopted ? def : NULL;
}

static upw_status plan_creation(creation *cr, transaction *tx, upw_error *err) {
    const catalog *cat = tx->snapshot->catalog;
    index_def def;
    TRY(define(&cr->asked, cat, &def, err));
    TRY(choose_name(cr, cat, &def, err));
    const index_def *namesake = if_declared(index_defs_named(&cat->indexes, cr->name));
    const index_def *rival = if_declared(index_defs_rival(&cat->indexes, &def));
    const index_def *existing = rival ? rival : namesake;
    if (cr->asked.exist_ok && (cr->asked.name ? namesake : rival)) {
        tx->skip = true;
        return UPW_OK;
    }
    if (existing && (!cr->asked.replace || cr->asked.exist_ok))
        return FAIL(err, UPW_EXISTS,
                    "column '%s' already has the %s index '%s'; replace it or drop it first",
                    covered_field(cat, existing)->name, index_type_name(existing->type),
                    existing->name);
    tx->skip = rival && rival == namesake && rival->fingerprint == def.fingerprint;
    config_edit_clear(&cr->edit);
    if (rival && rival != namesake) TRY(config_edit_add(&cr->edit, cat, rival->name, NULL, err));
    TRY(config_edit_add(&cr->edit, cat, cr->name, &def, err));
    tx->change = config_change(&cr->edit);
    return UPW_OK;
}

static upw_status build(table *t, const creation *cr, upw_error *err) {
    snapshot *s;
    TRY(follower_for_write(&t->follower, (shard_choice){0}, &s, err));
    /* Someone else may have dropped it already. */
    const index_def *def = index_defs_named(&s->catalog->indexes, cr->name);
    upw_status rc =
        def ? indexes_build(s, def, table_options(t)->threads, cr->asked.progress, err) : UPW_OK;
    if (rc != UPW_OK)
        error_append(err, "; index '%s' is declared, and maintenance will build the rest of it",
                     cr->name);
    snapshot_unref(s);
    return rc;
}

upw_status upw_create_index(upw_table *t, const upw_index *index, upw_error *err) {
    REQUIRE(index, err);
    TRY(check_table(t, FOR_WRITING, err));
    creation cr = {0};
    TRY(OPTIONS_READ(index, cr.asked, err));
    indexer_hold(&t->indexer, true);
    transaction tx = {&t->committer};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_creation(&cr, &tx, err);

    if (rc == UPW_OK) rc = build(t, &cr, err);
    indexer_hold(&t->indexer, false);
    config_edit_clear(&cr.edit);
    mem_free(cr.name);
    return rc;
}

/* ---- Dropping and listing ---- */

typedef struct removal {
    const char *name;
    config_edit edit;
} removal;

static upw_status plan_removal(removal *r, transaction *tx, upw_error *err) {
    const catalog *cat = tx->snapshot->catalog;
    const index_def *def = index_defs_named(&cat->indexes, r->name);
    const lance_index *adopted = adopted_indexes_named(&cat->adopted, r->name);
    config_edit_clear(&r->edit);
    TRY(config_edit_add(&r->edit, cat, r->name, NULL, err));
    /* Asking the config finds those that cannot be read too. */
    if (!adopted && !manifest_config(cat->manifest, r->edit.at[0].key))
        return index_defs_refuse_name(&cat->indexes, r->name, err);
    /* An index of Lance's that a declared one was hiding must not come back in its place. */
    if (def || adopted)
        TRY(config_edit_ignore(&r->edit, cat, def ? def->type : adopted->type,
                               def ? def->field_id : adopted->field->id, err));
    tx->change = config_change(&r->edit);
    return UPW_OK;
}

upw_status upw_drop_index(upw_table *t, const char *name, upw_error *err) {
    REQUIRE(name, err);
    TRY(check_table(t, FOR_WRITING, err));
    removal r = {.name = name};
    transaction tx = {&t->committer};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_removal(&r, &tx, err);

    config_edit_clear(&r.edit);
    return rc;
}

/* Returns the new object, which the list owns, or NULL if memory ran out. */
static json_t *list_index(json_t *list, const char *name, upw_index_type type,
                          const char *column_text, bool adopted) {
    json_t *object = json_pack("{ss ss ss ss*}", "name", name, "type", index_type_name(type),
                               "column", column_text, "source", adopted ? "lance" : NULL);
    return json_array_append_new(list, object) == 0 ? object : NULL;
}

static bool list_definition(json_t *list, const catalog *c, const index_def *def) {
    bytes text = {0};
    json_t *object = NULL;
    if (format_field(c, def, &text, NULL) == UPW_OK)
        object = list_index(list, def->name, def->type, (char *)text.data, def->adopted);
    bytes_free(&text);
    bool of_items = def->type == UPW_INDEX_SCALAR && covered_field(c, def)->child_count;
    return object && index_def_describe(def, object) &&
           (!def->path.depth || json_object_set_new(object, "nested", json_true()) == 0) &&
           (!of_items || json_object_set_new(object, "items", json_true()) == 0);
}

static json_t *list_json(const catalog *c) {
    json_t *list = json_array(), *object;
    bool whole = true;
    for (size_t i = 0; whole && i < c->indexes.count; i++)
        whole = list_definition(list, c, &c->indexes.at[i]);
    for (size_t i = 0; whole && i < c->adopted.all.count; i++) {
        const lance_index *x = &c->adopted.all.at[i];
        if (!x->problem) continue;
        object = list_index(list, x->name, x->type, x->field->name, true);
        whole = json_object_set_new(object, "problem", json_of_text(x->problem)) == 0;
    }
    if (whole) return list;
    json_decref(list);
    return NULL;
}

upw_status upw_list_indexes(upw_table *t, char **json, upw_error *err) {
    REQUIRE(json, err);
    TRY(check_table(t, FOR_READING, err));
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    upw_status rc = json_to_text(list_json(s->catalog), json, err);
    snapshot_unref(s);
    return rc;
}
