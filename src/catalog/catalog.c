#include "catalog/catalog.h"

#include "lance/manifest_file.h"
#include "lance/publish.h"

static bool type_can_be_key(type_id t) {
    return type_is_integer(t) || layout_of(t) == LAYOUT_VARIABLE || t == TYPE_FIXED_BINARY ||
           t == TYPE_DATE32 || t == TYPE_DATE64 || t == TYPE_TIMESTAMP;
}

static upw_status check_key_type(const field *f, upw_status code, upw_error *err) {
    if (type_can_be_key(f->type)) return UPW_OK;
    return FAIL(err, code,
                "column '%s' is %s, but a key holds integers, strings, binary, dates or timestamps",
                f->name, field_type_name(f).text);
}

upw_status schema_declare_key(schema *s, const char *const *names, size_t count, upw_error *err) {
    if (count > UPW_MAX_KEY_COLUMNS)
        return FAIL(err, UPW_LIMIT, "a key has at most %d columns", UPW_MAX_KEY_COLUMNS);
    for (size_t i = 0; i < s->root.child_count; i++) s->root.children[i].key_position = 0;
    for (size_t i = 0; i < count; i++) {
        if (!names || !names[i]) return FAIL(err, UPW_INVALID, "key column %zu has no name", i);
        size_t position;
        TRY(field_resolve_child(&s->root, names[i], &position, err));
        field *f = &s->root.children[position];
        if (f->key_position) return FAIL(err, UPW_INVALID, "the key names '%s' twice", f->name);
        TRY(check_key_type(f, UPW_INVALID, err));
        f->key_position = (int32_t)i + 1;
        f->nullable = false;
    }
    return UPW_OK;
}

static upw_status refuse_nested_key(const field *parent, upw_error *err) {
    for (size_t i = 0; i < parent->child_count; i++) {
        const field *f = &parent->children[i];
        if (f->key_position)
            return FAIL(err, UPW_UNSUPPORTED,
                        "the primary key holds '%s', which is nested in '%s'; only top-level "
                        "columns can be keys",
                        f->name, parent->name);
        TRY(refuse_nested_key(f, err));
    }
    return UPW_OK;
}

/* Loading a schema numbers the key's positions from 1, without gaps. */
static upw_status find_key(catalog *c, upw_error *err) {
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        const field *f = catalog_column(c, i);
        TRY(refuse_nested_key(f, err));
        if (!f->key_position) continue;
        if (f->key_position > UPW_MAX_KEY_COLUMNS)
            return FAIL(err, UPW_LIMIT, "a key has at most %d columns", UPW_MAX_KEY_COLUMNS);
        TRY(check_key_type(f, UPW_UNSUPPORTED, err));
        c->key[f->key_position - 1] = i;
        c->key_count++;
    }
    return UPW_OK;
}

static void find_shard_column(catalog *c) {
    c->shard_column = c->shard_key = -1;
    if (c->sharding.kind != SHARDING_BUCKET && c->sharding.kind != SHARDING_IDENTITY) return;
    if (sharding_check(&c->sharding, &c->schema->root, NULL) != UPW_OK)
        return; /* Writes say why. */
    c->shard_column = field_child_with_id(&c->schema->root, c->sharding.field_id);
    if (c->shard_column >= 0)
        c->shard_key = catalog_column(c, (size_t)c->shard_column)->key_position - 1;
}

static upw_status describe(catalog *c, const mem_wal_info *spec, upw_error *err) {
    TRY(find_key(c, err));
    TRY(embeddings_read(c->schema, &c->embeddings, err));
    TRY(schema_copy(c->schema, &c->fresh_schema, err));
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        field *f = &c->fresh_schema->root.children[i];
        if (!f->key_position) f->nullable = true;
    }
    c->has_spec = spec != NULL;
    if (spec) c->sharding = spec->sharding;
    find_shard_column(c);
    return writer_settings_parse(spec ? spec->writer_defaults : NULL,
                                 spec ? spec->writer_default_count : 0, false, &c->settings, err);
}

static upw_status find_indexes(catalog *c, store *st, const catalog *earlier, upw_error *err) {
    TRY(index_defs_read(c->manifest, &c->indexes, &c->unreadable_index, err));
    TRY(adopted_indexes_read(st, c->manifest, earlier ? &earlier->adopted : NULL, &c->indexes,
                             &c->adopted, err));
    return index_defs_finish(c->manifest, &c->indexes, err);
}

static upw_status make(const manifest *m, const schema *s, const mem_wal_info *spec, catalog **out,
                       upw_error *err) {
    catalog *c;
    TRY(NEW(c, 1, err));
    refs_init(&c->refs);
    c->manifest = manifest_ref(m);
    c->version = m ? m->version : 0;
    c->schema = schema_ref(s);
    upw_status rc = describe(c, spec, err);
    if (rc == UPW_OK)
        *out = c;
    else
        catalog_unref(c);
    return rc;
}

upw_status catalog_after(const catalog *earlier, store *st, const manifest *m, catalog **out,
                         upw_error *err) {
    catalog *c;
    TRY(make(m, m->schema, m->mem_wal, &c, err));
    upw_status rc = find_indexes(c, st, earlier, err);
    if (rc == UPW_OK)
        *out = c;
    else
        catalog_unref(c);
    return rc;
}

upw_status catalog_new(store *st, const manifest *m, catalog **out, upw_error *err) {
    return catalog_after(NULL, st, m, out, err);
}

upw_status catalog_of_schema(const schema *s, catalog **out, upw_error *err) {
    mem_wal_info spec = {.sharding = {.kind = SHARDING_OTHER, .description = "unknown"}};
    return make(NULL, s, &spec, out, err);
}

catalog *catalog_ref(const catalog *c) {
    if (c) refs_add(&((catalog *)c)->refs);
    return (catalog *)c;
}

void catalog_unref(const catalog *shared) {
    catalog *c = (catalog *)shared;
    if (!c || !refs_drop(&c->refs)) return;
    mem_free(c->indexes.at);
    adopted_indexes_free(&c->adopted);
    schema_unref(c->fresh_schema);
    embeddings_free(&c->embeddings);
    schema_unref(c->schema);
    manifest_unref(c->manifest);
    mem_free(c);
}

upw_status catalog_require_key(const catalog *c, upw_error *err) {
    if (c->key_count) return UPW_OK;
    return FAIL(
        err, UPW_INVALID,
        "the table has no primary key; declare one first (upwell enable --key, or upw_set_key)");
}

bool catalogs_route_alike(const catalog *a, const catalog *b) {
    mem_wal_directory of_a = manifest_mem_wal_directory(a->manifest),
                      of_b = manifest_mem_wal_directory(b->manifest);
    if (!mem_wal_directory_equal(&of_a, &of_b)) return false;
    if (a->manifest && a->manifest->replaced_version != b->manifest->replaced_version) return false;
    if (a->has_spec != b->has_spec || a->key_count != b->key_count ||
        a->sharding.kind != b->sharding.kind || a->sharding.buckets != b->sharding.buckets ||
        a->sharding.field_id != b->sharding.field_id)
        return false;
    for (size_t i = 0; i < a->key_count; i++)
        if (catalog_column(a, a->key[i])->id != catalog_column(b, b->key[i])->id) return false;
    return true;
}

upw_status catalog_require_same_spec(const catalog *a, const catalog *b, upw_error *err) {
    if (a->has_spec && (a == b || catalogs_route_alike(a, b))) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "the table's write spec changed during the write");
}

bool catalog_was_repaired_between(const catalog *before, const catalog *after) {
    uint64_t repaired;
    return is_decimal(manifest_config(after->manifest, REPAIRED_KEY), &repaired) &&
           repaired > before->version;
}
