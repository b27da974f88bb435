#include "follow/repeated_keys.h"

#include "base/interrupt.h"
#include "lance/row_order.h"
#include "segment/key_index.h"
#include "snapshot/key_search.h"

typedef struct key_check {
    follower *follower;
    snapshot *draft;
    uint64_t first_unchecked;
    row_moves moves; /* Loaded when the first repeated key is found. */
    bool has_moves;
    uint32_t view, first_row;
    bool guessed;
} key_check;

static upw_status load_moves(key_check *c, upw_error *err) {
    const manifest *m = c->draft->catalog->manifest;
    TRY(row_moves_load(c->follower->res->store, m, c->first_unchecked, c->follower->unmoved_through,
                       &c->moves, err));
    if (!c->moves.count && !c->moves.unknown_below) c->follower->unmoved_through = m->version;
    c->has_moves = c->draft->needs_row_order = true;
    return UPW_OK;
}

static row_place origin(const key_check *c, key_row r) {
    return row_moves_origin(&c->moves,
                            (row_place){c->draft->views.at[r.view].segment->number, r.row});
}

static upw_status hide_the_earlier(void *context, key_row other, upw_error *err) {
    key_check *c = context;
    key_row own = {other.key, c->view, c->first_row + other.key};
    if (other.view == own.view && other.row == own.row) return UPW_OK;
    if (!c->has_moves) TRY(load_moves(c, err));
    row_place own_origin = origin(c, own), other_origin = origin(c, other);
    if (MAX(own_origin.fragment, other_origin.fragment) < c->first_unchecked) return UPW_OK;
    c->guessed |= MAX(own_origin.fragment, other_origin.fragment) < c->moves.unknown_below &&
                  own_origin.fragment != other_origin.fragment &&
                  MIN(own_origin.fragment, other_origin.fragment) >= c->first_unchecked;
    key_row earlier = row_place_precedes(other_origin, own_origin) ? other : own;
    view *v = &c->draft->views.at[earlier.view];
    TRY(row_set_edit_row(&v->repeated, v->rows, earlier.row, err));
    TRY(row_set_edit_row(&v->dead, v->rows, earlier.row, err));
    row_set_add(v->repeated, earlier.row);
    row_set_add(v->dead, earlier.row);
    return UPW_OK;
}

static upw_status check_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    key_check *c = context;
    const view *v = &c->draft->views.at[c->view];
    key_search p = {c->draft, k, NULL, 0, hide_the_earlier, c};
    c->first_row = first_row;
    TRY(interrupt_check(err));
    TRY(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++)
        if (!row_set_has(v->deleted, first_row + i) && !row_set_has(v->outside, first_row + i))
            p.pending[p.pending_count++] = i;
    upw_status rc = key_search_views(&p, (view_range){0, c->draft->base_count}, err);
    mem_free(p.pending);
    return rc;
}

upw_status draft_hide_repeated_keys(follower *f, snapshot *d, const bool *which, upw_error *err) {
    const catalog *c = d->catalog;
    d->unchecked_rows = 0;
    if (!c->has_spec || !c->key_count || f->res->options.version) return UPW_OK;
    key_check check = {f, d};
    bool warned = d->needs_row_order;
    upw_status rc =
        manifest_first_unchecked_fragment(f->res->store, c->manifest, &check.first_unchecked, err);
    for (; rc == UPW_OK && check.view < d->base_count; check.view++) {
        const view *v = &d->views.at[check.view];
        if (v->segment->number < check.first_unchecked || view_is_outside(v)) continue;
        d->unchecked_rows += v->rows;
        if (which[check.view]) rc = view_each_key(v, c, check_keys, &check, err);
    }
    d->needs_row_order &= d->unchecked_rows > 0;
    if (check.guessed && !warned)
        log_message(
            f->res, UPW_LOG_WARNING,
            "another tool has added a key twice and cleaned up the versions that tell which "
            "row is the later; the one in the last fragment stands");
    mem_free(check.moves.at);
    return rc;
}
