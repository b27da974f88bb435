/* Runs a JSON path over one document.
 *
 * All values lie on one stack. A step reads the values at the top, pushes what it selects from
 * each, and then moves those down into their place. A filter works above them, and pops its own. */
#include <math.h>

#include "base/interrupt.h"
#include "expr/json_path.h"
#include "expr/term.h"

/* "$[0,0][0,0]..." doubles the values at each step, and "$.**.**" multiplies them too. These bound
 * the values that a selection visits, and those that it holds, by the document's size. */
enum { BASE_VISITS = 1 << 20, VISITS_PER_BYTE = 64, BASE_VALUES = 1 << 16 };

enum { VISITS_BETWEEN_CHECKS = 1 << 15 };

typedef enum { IS_FALSE, IS_TRUE, IS_UNKNOWN } truth;

typedef struct path_selection {
    jsonb_value root;
    json_matches *stack;
    size_t visits_left;
    scratch *memory;
    upw_error *err;
    size_t unchecked_visits; /* Since the interrupt was last asked. */
} path_selection;

static upw_status visit(path_selection *s, size_t values) {
    if (values > s->visits_left || s->stack->count > BASE_VALUES + s->root.payload.size)
        return FAIL(s->err, UPW_LIMIT, "the JSON path visits the same values too many times");
    s->visits_left -= values;
    s->unchecked_visits += values;
    if (s->unchecked_visits < VISITS_BETWEEN_CHECKS) return UPW_OK;
    s->unchecked_visits = 0;
    return interrupt_check(s->err);
}

static upw_status push(path_selection *s, jsonb_value v) {
    TRY(visit(s, 1));
    return VEC_PUSH(*s->stack, v, s->err);
}

static upw_status enter(path_selection *s, jsonb_value v, jsonb_cursor *out) {
    TRY(jsonb_enter(v, out, s->err));
    return visit(s, out->left);
}

/* Drops the values from `first` up to `end`, and moves down those above them. */
static void drop_between(path_selection *s, size_t first, size_t end) {
    if (first == end) return;
    memmove(s->stack->at + first, s->stack->at + end,
            (s->stack->count - end) * sizeof(jsonb_value));
    s->stack->count -= end - first;
}

/* ---- Steps ---- */

static upw_status push_next(path_selection *s, jsonb_cursor *c, size_t count) {
    for (jsonb_value item; count; count--) {
        TRY(jsonb_next(c, NULL, &item, s->err));
        TRY(push(s, item));
    }
    return UPW_OK;
}

static upw_status push_contents(path_selection *s, jsonb_value container) {
    jsonb_cursor c;
    TRY(enter(s, container, &c));
    return push_next(s, &c, c.left);
}

static upw_status push_member(path_selection *s, jsonb_value object, slice name) {
    jsonb_value member;
    bool found;
    if (object.kind != JSONB_OBJECT) return UPW_OK;
    TRY(visit(s, jsonb_count(object)));
    TRY(jsonb_member(object, name, &member, &found, s->err));
    return found ? push(s, member) : UPW_OK;
}

static upw_status push_ranges(path_selection *s, jsonb_value list, const path_range *range) {
    for (jsonb_cursor c; list.kind == JSONB_ARRAY && range; range = range->next) {
        TRY(enter(s, list, &c));
        TRY(visit(s, 1));
        int64_t end = (int64_t)c.left - 1;
        int64_t first = MAX(range->first.offset + (range->first.from_last ? end : 0), 0);
        int64_t last = MIN(range->last.offset + (range->last.from_last ? end : 0), end);
        if (first > last) continue;
        jsonb_skip(&c, (size_t)first);
        TRY(push_next(s, &c, (size_t)(last - first + 1)));
    }
    return UPW_OK;
}

static upw_status push_depths(path_selection *s, jsonb_value v, const path_step *step,
                              int64_t depth) {
    if (depth > step->greatest_depth) return UPW_OK;
    if (depth > UPW_MAX_JSON_NESTING)
        return FAIL(s->err, UPW_LIMIT, "JSON nests at most %d deep", UPW_MAX_JSON_NESTING);
    if (depth >= step->min_depth) TRY(push(s, v));
    jsonb_cursor c;
    TRY(enter(s, v, &c));
    for (jsonb_value item; c.left;) {
        TRY(jsonb_next(&c, NULL, &item, s->err));
        TRY(push_depths(s, item, step, depth + 1));
    }
    return UPW_OK;
}

static upw_status test(path_selection *s, const json_path *op, jsonb_value current, truth *out);

static upw_status take_step(path_selection *s, const path_step *step, jsonb_value v) {
    truth outcome;
    switch (step->kind) {
    case TO_MEMBER: return push_member(s, v, step->name);
    case TO_ALL_MEMBERS: return v.kind == JSONB_OBJECT ? push_contents(s, v) : UPW_OK;
    /* Anything but an array counts as an array of one. */
    case TO_ALL_ITEMS: return v.kind == JSONB_ARRAY ? push_contents(s, v) : push(s, v);
    case TO_ITEMS: return push_ranges(s, v, step->ranges);
    case TO_DEPTHS: return push_depths(s, v, step, 0);
    default:
        TRY(test(s, step->condition, v, &outcome));
        return outcome == IS_TRUE ? push(s, v) : UPW_OK;
    }
}

static upw_status push_operand(path_selection *s, const json_path *operand, jsonb_value current) {
    if (operand->kind == PATH_LITERAL) return push(s, operand->literal);
    size_t first = s->stack->count;
    TRY(push(s, operand->kind == PATH_FROM_ROOT ? s->root : current));
    for (const path_step *step = operand->steps; step && s->stack->count > first;
         step = step->next) {
        size_t end = s->stack->count;
        for (size_t i = first; i < end; i++) TRY(take_step(s, step, s->stack->at[i]));
        drop_between(s, first, end);
    }
    return UPW_OK;
}

/* To an operator, an array stands for its items. */
static upw_status push_unwrapped(path_selection *s, const json_path *operand, jsonb_value current) {
    size_t first = s->stack->count;
    TRY(push_operand(s, operand, current));
    size_t end = s->stack->count;
    for (size_t i = first; i < end; i++)
        TRY(take_step(s, &(path_step){TO_ALL_ITEMS}, s->stack->at[i]));
    drop_between(s, first, end);
    return UPW_OK;
}

/* ---- Conditions ---- */

/* A long double holds every 64-bit integer. NaN equals itself, and follows every number. */
static upw_status order_numbers(jsonb_value left, jsonb_value right, int *out, upw_error *err) {
    jsonb_number a, b;
    TRY(jsonb_read_number(left, &a, err));
    TRY(jsonb_read_number(right, &b, err));
    long double x = a.form == NUMBER_IS_INTEGER ? (long double)a.integer : a.real;
    long double y = b.form == NUMBER_IS_INTEGER ? (long double)b.integer : b.real;
    *out = isunordered(x, y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
    if (*out || a.form != NUMBER_IS_DECIMAL || b.form != NUMBER_IS_DECIMAL) return UPW_OK;
    int32_t scale = MAX(a.scale, b.scale);
    if (decimal_rescale(&a.digits, scale - a.scale) && decimal_rescale(&b.digits, scale - b.scale))
        *out = decimal_compare(a.digits, b.digits);
    return UPW_OK;
}

static bool is_boolean(jsonb_value v) {
    return v.kind == JSONB_FALSE || v.kind == JSONB_TRUE;
}

static upw_status compare_pair(path_selection *s, const json_path *op, jsonb_value left,
                               jsonb_value right, truth *out) {
    *out = IS_UNKNOWN;
    TRY(visit(s, 1 + MIN(left.payload.size, right.payload.size) / VISITS_PER_BYTE));
    if (jsonb_is_container(left) || jsonb_is_container(right)) return UPW_OK;
    if (op->kind == PATH_STARTS_WITH) {
        left.payload.size = MIN(left.payload.size, right.payload.size);
        if (left.kind == JSONB_STRING && right.kind == JSONB_STRING)
            *out = slice_equal(left.payload, right.payload) ? IS_TRUE : IS_FALSE;
        return UPW_OK;
    }
    if (left.kind != right.kind && !(is_boolean(left) && is_boolean(right))) {
        if (op->when == (WHEN_LESS | WHEN_GREATER)) *out = IS_TRUE;
        return UPW_OK;
    }
    int order = (int)left.kind - (int)right.kind;
    if (left.kind == JSONB_STRING) order = slice_compare(left.payload, right.payload);
    if (left.kind == JSONB_NUMBER) TRY(order_numbers(left, right, &order, s->err));
    unsigned outcome = order < 0 ? WHEN_LESS : order > 0 ? WHEN_GREATER : WHEN_EQUAL;
    *out = op->when & outcome ? IS_TRUE : IS_FALSE;
    return UPW_OK;
}

/* True if any pair of values makes it so, and otherwise unknown if any pair is. */
static upw_status compare(path_selection *s, const json_path *op, jsonb_value current, truth *out) {
    size_t first = s->stack->count;
    TRY(push_unwrapped(s, op->operands, current));
    size_t middle = s->stack->count;
    TRY(push_unwrapped(s, op->operands->next, current));
    *out = IS_FALSE;
    for (size_t i = first; i < middle && *out != IS_TRUE; i++) {
        for (size_t j = middle; j < s->stack->count && *out != IS_TRUE; j++) {
            truth outcome;
            TRY(compare_pair(s, op, s->stack->at[i], s->stack->at[j], &outcome));
            if (outcome != IS_FALSE) *out = outcome;
        }
    }
    s->stack->count = first;
    return UPW_OK;
}

/* Unlike in SQL, one unknown part makes the whole unknown. */
static upw_status test_junction(path_selection *s, const json_path *op, jsonb_value current,
                                truth *out) {
    truth deciding = op->kind == PATH_ANY ? IS_TRUE : IS_FALSE, outcome;
    *out = op->kind == PATH_ANY ? IS_FALSE : IS_TRUE;
    for (const json_path *part = op->operands; part && *out != IS_UNKNOWN; part = part->next) {
        TRY(test(s, part, current, &outcome));
        if (outcome == deciding || outcome == IS_UNKNOWN) *out = outcome;
    }
    return UPW_OK;
}

static upw_status test(path_selection *s, const json_path *op, jsonb_value current, truth *out) {
    size_t first = s->stack->count;
    switch (op->kind) {
    case PATH_COMPARE:
    case PATH_STARTS_WITH: return compare(s, op, current, out);
    case PATH_ALL:
    case PATH_ANY: return test_junction(s, op, current, out);
    case PATH_EXISTS:
        TRY(push_operand(s, op->operands, current));
        *out = s->stack->count > first ? IS_TRUE : IS_FALSE;
        s->stack->count = first;
        return UPW_OK;
    default: *out = IS_UNKNOWN; return UPW_OK;
    }
}

/* ---- Arithmetic ---- */

static upw_status number_at(const path_selection *s, size_t index, jsonb_number *out) {
    jsonb_value v = s->stack->at[index];
    if (v.kind == JSONB_NUMBER) return jsonb_read_number(v, out, s->err);
    return FAIL(s->err, UPW_INVALID, "arithmetic in a JSON path needs numbers");
}

static upw_status calculate_exactly(char symbol, __int128 a, __int128 b, jsonb_number *out,
                                    upw_error *err) {
    __int128 result = symbol == '+' ? a + b : symbol == '-' ? a - b : symbol == '%' ? a % b : 0;
    if ((symbol == '*' && __builtin_mul_overflow(a, b, &result)) || result < INT64_MIN ||
        result > UINT64_MAX)
        return FAIL(err, UPW_INVALID, "integer overflow in a JSON path");
    *out = (jsonb_number){NUMBER_IS_INTEGER, result};
    return UPW_OK;
}

static upw_status calculate(char symbol, const jsonb_number *a, const jsonb_number *b,
                            jsonb_number *out, upw_error *err) {
    if ((symbol == '/' || symbol == '%') && b->real == 0)
        return FAIL(err, UPW_INVALID, "division by zero in a JSON path");
    if (a->form == NUMBER_IS_INTEGER && b->form == NUMBER_IS_INTEGER && symbol != '/')
        return calculate_exactly(symbol, a->integer, b->integer, out, err);
    *out = (jsonb_number){NUMBER_IS_DOUBLE};
    switch (symbol) {
    case '+': out->real = a->real + b->real; break;
    case '-': out->real = a->real - b->real; break;
    case '*': out->real = a->real * b->real; break;
    case '/': out->real = a->real / b->real; break;
    default: out->real = fmod(a->real, b->real);
    }
    return UPW_OK;
}

/* Replaces a number on the stack with the result of an operation on it. */
static upw_status apply(path_selection *s, size_t index, char symbol, const jsonb_number *right) {
    jsonb_number left, result;
    bytes payload = {0};
    uint8_t *kept;
    upw_status rc;
    CHECK(number_at(s, index, &left));
    CHECK(calculate(symbol, &left, right, &result, s->err));
    CHECK(jsonb_append_number(&result, &payload, s->err));
    CHECK(TAKE(s->memory, kept, payload.size, s->err));
    s->stack->at[index].payload = slice_of(memcpy(kept, payload.data, payload.size), payload.size);
done:
    bytes_free(&payload);
    return rc;
}

static upw_status push_signed(path_selection *s, const json_path *op) {
    int sign = op->symbol == '-' ? -1 : 1;
    TRY(push_unwrapped(s, op->operands, s->root));
    for (size_t i = 0; i < s->stack->count; i++)
        TRY(apply(s, i, '*', &(jsonb_number){NUMBER_IS_INTEGER, sign, sign}));
    return UPW_OK;
}

static upw_status push_calculated(path_selection *s, const json_path *op) {
    TRY(push_unwrapped(s, op->operands, s->root));
    size_t on_the_left = s->stack->count;
    TRY(push_unwrapped(s, op->operands->next, s->root));
    if (on_the_left != 1 || s->stack->count != 2)
        return FAIL(s->err, UPW_INVALID, "'%c' in a JSON path needs one number on each side",
                    op->symbol);
    jsonb_number right;
    TRY(number_at(s, --s->stack->count, &right));
    return apply(s, 0, op->symbol, &right);
}

upw_status json_path_select(const json_path *path, jsonb_value document, scratch *memory,
                            json_matches *matches, upw_error *err) {
    static const jsonb_kind answers[] = {
        [IS_FALSE] = JSONB_FALSE, [IS_TRUE] = JSONB_TRUE, [IS_UNKNOWN] = JSONB_NULL};
    path_selection s = {document, matches, BASE_VISITS + VISITS_PER_BYTE * document.payload.size,
                        memory, err};
    truth outcome;
    matches->count = 0;
    switch (path->kind) {
    case PATH_FROM_ROOT: return push_operand(&s, path, document);
    case PATH_SIGN: return push_signed(&s, path);
    case PATH_ARITHMETIC: return push_calculated(&s, path);
    default:
        TRY(test(&s, path, document, &outcome));
        return push(&s, (jsonb_value){answers[outcome]});
    }
}
