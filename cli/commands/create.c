/* create, enable and spec. */
#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "input/names.h"
#include "terminal.h"

static void take_sharding(invocation *call, upw_write_spec *spec) {
    const char *text = flag_text(call, FLAG_SHARD);
    if (!text) return;
    const char *first = strchrnul(text, ':'), *end = first + strlen(first);
    int kind = word_index(span_between(text, first), "unsharded|bucket|identity");
    bool valid = kind == UPW_UNSHARDED ? first == end : kind > 0;
    if (valid && kind == UPW_SHARD_BUCKET) {
        char *rest = NULL;
        end = strrchr(text, ':');
        unsigned long count = end && is_digit(end[1]) ? strtoul(end + 1, &rest, 10) : 0;
        valid = count >= 1 && count <= UPW_MAX_BUCKETS && !*rest;
        spec->buckets = (uint32_t)count;
    }
    if (!valid || (kind != UPW_UNSHARDED && end <= first + 1))
        usage_error(call,
                    "--shard takes bucket:COL:N, with N from 1 to %d, or identity:COL, not '%s'",
                    UPW_MAX_BUCKETS, text);
    spec->sharding = (upw_sharding)kind;
    if (kind == UPW_UNSHARDED) return;
    text_list_add(&call->items[FLAG_SHARD], span_between(first + 1, end));
    spec->column = call->items[FLAG_SHARD].items[0];
}

static upw_write_spec chosen_spec(invocation *call) {
    static const char *const no_indexes[1];
    upw_write_spec spec = {.struct_size = sizeof spec};
    take_sharding(call, &spec);
    const char *maintained = flag_text(call, FLAG_MAINTAIN);
    if (maintained && !maintained[0]) {
        spec.maintained_indexes = no_indexes;
    } else {
        spec.maintained_indexes = text_list_items(flag_items(call, FLAG_MAINTAIN));
        spec.maintained_index_count = flag_items(call, FLAG_MAINTAIN)->count;
    }
    spec.defaults = flag_settings(call, FLAG_DEFAULT, &spec.default_count);
    return spec;
}

static bool asks_for_spec(const invocation *call) {
    return has_flag(call, FLAG_SHARD) || has_flag(call, FLAG_MAINTAIN) ||
           has_flag(call, FLAG_DEFAULT);
}

/* Replaces a name as the user typed it with the schema's. */
static upw_status resolve_name(const upw_schema *schema, flag_id id, const char **name,
                               upw_error *err) {
    size_t index;
    upw_status rc = require_column(upw_schema_root(schema), *name, &index, err);
    if (rc == UPW_OK)
        *name = upw_field_name(upw_field_child(upw_schema_root(schema), index));
    else
        prefix_error(err, "--%s: ", flags[id].name);
    return rc;
}

typedef struct key_and_spec {
    const char *key[UPW_MAX_KEY_COLUMNS];
    size_t key_count;
    upw_write_spec spec;
} key_and_spec;

static key_and_spec chosen_key_and_spec(invocation *call) {
    const text_list *key = flag_items(call, FLAG_KEY);
    if (key->count > UPW_MAX_KEY_COLUMNS)
        usage_error(call, "a key has at most %d columns", UPW_MAX_KEY_COLUMNS);
    key_and_spec l = {.key_count = key->count, .spec = chosen_spec(call)};
    for (size_t i = 0; i < key->count; i++) l.key[i] = key->items[i];
    return l;
}

static upw_status resolve_key_and_spec(const upw_schema *schema, key_and_spec *l, upw_error *err) {
    for (size_t i = 0; i < l->key_count; i++) TRY(resolve_name(schema, FLAG_KEY, &l->key[i], err));
    return l->spec.column ? resolve_name(schema, FLAG_SHARD, &l->spec.column, err) : UPW_OK;
}

static upw_status begin_creation(invocation *call, const upw_schema *schema, key_and_spec l,
                                 upw_creation **out, upw_error *err) {
    TRY(resolve_key_and_spec(schema, &l, err));
    upw_create_options create = {sizeof create,
                                 l.key,
                                 l.key_count,
                                 asks_for_spec(call) ? &l.spec : NULL,
                                 .overwrite = has_flag(call, FLAG_OVERWRITE),
                                 .exist_ok = has_flag(call, FLAG_EXIST_OK)};
    upw_open_options options = open_options(call, TO_WRITE);
    upw_status rc = upw_creation_begin(table_path(call), schema, &create, &options, out, err);
    if (rc != UPW_OK && names_column(err) && !has_flag(call, FLAG_SCHEMA))
        extend_error(err, " (--types sets a column's type)");
    return rc;
}

/* The table has no other rows, so its count shows how many were replaced. That spares a file
 * without repeated keys the cost of watching them. */
static upw_status count_repeats(load *l, upw_error *err) {
    if (l->action != LOAD_UPSERT || l->input->op_column) return UPW_OK;
    uint64_t rows;
    TRY(upw_count(l->table, &(upw_query){.struct_size = sizeof(upw_query)}, &rows, err));
    l->repeated = l->rows - MIN(rows, l->rows);
    return UPW_OK;
}

/* `f` is NULL for a table without rows. `*made` is false if --exist-ok has found one. */
static upw_status create_and_fill(invocation *call, const key_and_spec *shape, feed *f, load *l,
                                  bool *made, upw_error *err) {
    *l = (load){.input = l->input, .write = chosen_write_options(call)};
    TRY(begin_creation(call, f ? feed_schema(f) : call->types, *shape, &l->creation, err));
    upw_status rc = UPW_OK;
    if (f && upw_creation_takes_rows(l->creation)) {
        feed_go_bulk(f);
        rc = load_as_read(l, f, err);
    }
    if (rc == UPW_OK) rc = upw_creation_commit(l->creation, &call->table, err);
    *made = upw_creation_takes_rows(l->creation);
    upw_creation_free(l->creation);
    l->creation = NULL;
    TRY(rc);
    l->table = call->table;
    TRY(upw_table_schema(call->table, &call->schema, err));
    l->action = has_key(call->schema) ? LOAD_UPSERT : LOAD_APPEND;
    if (!*made) summarize("%s exists, and is left as it is.", table_path(call));
    return f && *made ? count_repeats(l, err) : UPW_OK;
}

static void summarize_columns(const invocation *call) {
    const upw_field *root = upw_schema_root(call->schema);
    buffer text = {0};
    for (size_t i = 0; i < upw_field_child_count(root) && text.size < 1000; i++) {
        const upw_field *field = upw_field_child(root, i);
        char *type;
        if (upw_field_type_text(field, &type, NULL) != UPW_OK) break;
        buffer_printf(&text, "%s%s %s%s", i ? ", " : "", upw_field_name(field), type,
                      upw_field_key_position(field) ? " (key)" : "");
        upw_free(type);
    }
    summarize("Created %s: %s", table_path(call), buffer_text(&text));
    buffer_free(&text);
}

static upw_status create_from_file(invocation *call, const key_and_spec *shape, upw_error *err) {
    double started = seconds_now();
    input_options input = chosen_input(call);
    bool infers = !has_flag(call, FLAG_SCHEMA);
    input.types = infers ? call->types : NULL;
    input.new_key = shape->key;
    input.new_key_count = shape->key_count;
    catch_interrupts();
    feed *f;
    TRY(feed_open(flag_text(call, FLAG_FROM), &input, infers ? NULL : call->types, NULL, false, &f,
                  err));
    load l = {.input = &input};
    bool made = false;
    upw_status rc = create_and_fill(call, shape, f, &l, &made, err);
    /* Types that were guessed from the first rows may be all that differs from an existing table.
     */
    bool differs = rc == UPW_EXISTS && has_flag(call, FLAG_EXIST_OK);
    if (!call->table && feed_may_recover(f, differs ? UPW_INVALID : rc)) {
        rc = feed_reconsider(f, err);
        if (rc == UPW_OK) rc = create_and_fill(call, shape, f, &l, &made, err);
    }
    if (rc == UPW_OK && made) {
        call->has_written = !has_flag(call, FLAG_NO_MAINTENANCE);
        l.skipped = feed_skipped(f);
        feed_tell_guesses(f);
        if (l.repeated) load_tell_repeats(&l, f, call->schema);
        summarize_columns(call);
        rc = conclude_load(&l, "Loaded", started, rc, err);
    } else if (rc == UPW_CANCELLED && !call->table) {
        extend_error(err, has_flag(call, FLAG_OVERWRITE) ? "; nothing was changed"
                                                         : "; no table was made");
    }
    feed_close(f);
    return rc;
}

upw_status run_create(invocation *call, upw_error *err) {
    if (!has_flag(call, FLAG_SCHEMA) && !has_flag(call, FLAG_FROM))
        usage_error(call, "create needs --schema or --from");
    refuse_together(call, FLAG_SCHEMA, FLAG_TYPES);
    refuse_together(call, FLAG_OVERWRITE, FLAG_EXIST_OK);
    key_and_spec shape = chosen_key_and_spec(call);
    flag_id declaring = has_flag(call, FLAG_SCHEMA) ? FLAG_SCHEMA : FLAG_TYPES;
    if (has_flag(call, declaring) &&
        upw_schema_parse(flag_text(call, declaring), &call->types, err) != UPW_OK) {
        prefix_error(err, "--%s: ", flags[declaring].name);
        return err->code;
    }
    if (has_flag(call, FLAG_FROM)) return create_from_file(call, &shape, err);
    bool made;
    TRY(create_and_fill(call, &shape, NULL, &(load){0}, &made, err));
    if (made) summarize_columns(call);
    return UPW_OK;
}

static bool is_the_key(const upw_schema *schema, const key_and_spec *l) {
    const upw_field *root = upw_schema_root(schema);
    size_t count = 0;
    for (size_t i = 0; i < upw_field_child_count(root); i++) {
        const upw_field *field = upw_field_child(root, i);
        if (!upw_field_key_position(field)) continue;
        bool listed = false;
        for (size_t k = 0; k < l->key_count; k++)
            listed |= !strcmp(l->key[k], upw_field_name(field));
        if (!listed) return false;
        count++;
    }
    return count == l->key_count;
}

upw_status run_enable(invocation *call, upw_error *err) {
    key_and_spec shape = chosen_key_and_spec(call);
    TRY(open_table(call, TO_ADMINISTER, err));
    if (!shape.key_count && !has_key(call->schema))
        usage_error(call, "the table has no primary key, so enable needs --key");
    TRY(resolve_key_and_spec(call->schema, &shape, err));
    uint64_t duplicates = 0;
    if (shape.key_count && !is_the_key(call->schema, &shape))
        TRY(upw_set_key(call->table, shape.key, shape.key_count, &duplicates, err));
    if (duplicates)
        warn("the table has %s; an upsert or a deletion of a key replaces all its copies",
             counted(duplicates, "duplicate key").text);
    TRY(upw_set_write_spec(call->table, &shape.spec, err));
    note("on any table with a write spec, LanceDB itself refuses some calls, such as a hybrid "
         "search, unless they go through `upwell serve`; see docs/compatibility.md");
    summarize("%s now takes streaming writes.", table_path(call));
    return UPW_OK;
}

static json_t *describe_spec(const upw_write_spec *spec) {
    static const char *const shardings[] = {"unsharded", "bucket", "identity"};
    if (!spec) return json_null();
    json_t *indexes = spec->maintained_indexes ? json_array() : json_null();
    for (size_t i = 0; spec->maintained_indexes && i < spec->maintained_index_count; i++)
        json_array_append_new(indexes, json_string(spec->maintained_indexes[i]));
    json_t *defaults = json_object();
    for (size_t i = 0; i < spec->default_count; i++)
        json_object_set_new(defaults, spec->defaults[i].key, json_string(spec->defaults[i].value));
    return json_pack("{ss ss? so so so}", "sharding", shardings[spec->sharding], "column",
                     spec->column, "buckets",
                     spec->sharding == UPW_SHARD_BUCKET ? json_integer(spec->buckets) : json_null(),
                     "maintained_indexes", indexes, "defaults", defaults);
}

static upw_status show_spec(invocation *call, upw_error *err) {
    upw_write_spec *spec;
    TRY(open_table(call, TO_READ, err));
    TRY(upw_get_write_spec(call->table, &spec, err));
    if (!spec) summarize("No write spec: each write commits to the base table.");
    json_t *report = describe_spec(spec);
    upw_status rc = print_report(report, err);
    json_decref(report);
    upw_free(spec);
    return rc;
}

upw_status run_spec(invocation *call, upw_error *err) {
    enum { SHOW, SET, UNSET };
    const char *word = call->operands.count > 1 ? call->operands.items[1] : "show";
    int action = word_index(span_of(word), "show|set|unset");
    if (action < 0) usage_error(call, "expected set or unset, not '%s'", word);
    if (action != SET && asks_for_spec(call))
        usage_error(call, "--shard, --maintain and --default go with `spec TABLE set`");
    if (action == SHOW) return show_spec(call, err);
    key_and_spec shape = chosen_key_and_spec(call);
    TRY(open_table(call, TO_ADMINISTER, err));
    if (action == UNSET) return upw_unset_write_spec(call->table, err);
    TRY(resolve_key_and_spec(call->schema, &shape, err));
    return upw_set_write_spec(call->table, &shape.spec, err);
}
