/* Arithmetic on numbers, dates and durations. Whole numbers are computed in 128 bits and then
 * checked against the result's type, so nothing wraps. */
#include <math.h>

#include "expr/bind.h"
#include "expr/convert.h"
#include "expr/narrow_numbers.h"

static const char *spelling_of(char op) {
    static const char *const all[] = {"+", "-", "*", "/", "%", "&", "|", "<<", ">>"};
    size_t i = 0;
    while (i + 1 < COUNT_OF(all) && *all[i] != op) i++;
    return all[i];
}

static upw_status fail_zero(upw_error *err) {
    return FAIL(err, UPW_INVALID, "division by zero");
}

/* The divisor is not zero. False on overflow. */
static inline bool divide_exact(char op, int128 a, int128 b, int128 *out) {
    if (b == -1) {
        *out = 0;
        return op == '%' || !__builtin_sub_overflow((int128)0, a, out);
    }
    if ((uint128)(a | b) <= UINT32_MAX) /* Narrower divisions are several times as fast. */
        *out = op == '/' ? (uint32_t)a / (uint32_t)b : (uint32_t)a % (uint32_t)b;
    else if (fits_int64(a) && fits_int64(b))
        *out = op == '/' ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b;
    else
        *out = op == '/' ? a / b : a % b;
    return true;
}

static inline bool apply_exact(char op, int128 a, int128 b, int128 *out) {
    switch (op) {
    case '+': return !__builtin_add_overflow(a, b, out);
    case '-': return !__builtin_sub_overflow(a, b, out);
    case '*': return !__builtin_mul_overflow(a, b, out);
    case '&': *out = a & b; return true;
    case '|': *out = a | b; return true;
    case '<': return b >= 0 && b < 64 && !__builtin_mul_overflow(a, (int128)1 << b, out);
    case '>': *out = a >> (b & 63); return b >= 0 && b < 64;
    default: return b != 0 && divide_exact(op, a, b, out);
    }
}

static inline double apply_real(char op, double a, double b) {
    switch (op) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return a / b;
    default: return fmod(a, b);
    }
}

static upw_status run_exact(const term *t, const chunk_rows *rows, datum *left, const datum *right,
                            upw_error *err) {
    char op = t->arithmetic;
    int128 least, greatest;
    exact_bounds(t->type, &least, &greatest);
    FOR_EACH_ROW(i, rows) {
        int128 result = 0;
        if (UNLIKELY(!apply_exact(op, left[i].exact, right[i].exact, &result) || result < least ||
                     result > greatest)) {
            if (right[i].exact == 0 && (op == '/' || op == '%')) return fail_zero(err);
            return FAIL(err, UPW_INVALID, "the result of '%s' overflows %s", spelling_of(op),
                        field_type_name(t->type).text);
        }
        left[i].exact = result;
    }
    return UPW_OK;
}

static void make_real(const term *t, const chunk_rows *rows, datum *values) {
    int32_t scale = scale_of(t->type);
    if (term_kind(t) == KIND_REAL) return;
    FOR_EACH_ROW(i, rows) values[i].real = exact_to_real(values[i].exact, scale);
}

upw_status eval_arithmetic(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    datum *right;
    bool done = false;
    if (t->is_narrow) TRY(narrow_values(run, t, rows, values, &done));
    if (done) return UPW_OK;
    TRY(eval_values(run, t->args[0], rows, values));
    TRY(eval_borrow(run, &right));
    TRY(eval_values(run, t->args[1], rows, right));
    if (type_is_float(t->type->type)) {
        char op = t->arithmetic;
        make_real(t->args[0], rows, values);
        make_real(t->args[1], rows, right);
        FOR_EACH_ROW(i, rows) values[i].real = apply_real(op, values[i].real, right[i].real);
    } else {
        TRY(run_exact(t, rows, values, right, run->err));
    }
    eval_give_back(run, right);
    return UPW_OK;
}

static upw_status new_operation(binder *b, char op, const field *type, term *left, term *right,
                                term **out) {
    TRY(term_new(b, OP_ARITHMETIC, type, (term *[]){left, right}, 2, out));
    (*out)->arithmetic = op;
    (*out)->is_narrow = narrow_suits(*out);
    return term_fold(b, out);
}

static upw_status refuse_operands(binder *b, char op, const term *left, const term *right) {
    return REFUSE(b, "cannot apply '%s' to %s and %s", spelling_of(op),
                  field_type_name(left->type).text, field_type_name(right->type).text);
}

static upw_status divide_decimals(call *c) {
    if (c->args[1].exact == 0) return fail_zero(c->err);
    c->result->real = exact_to_real(c->args[0].exact, scale_of(c->term->args[0]->type)) /
                      exact_to_real(c->args[1].exact, scale_of(c->term->args[1]->type));
    return UPW_OK;
}

static upw_status to_scale(binder *b, term **t, int32_t scale) {
    if (scale_of((*t)->type) == scale) return UPW_OK;
    const field *type;
    TRY(decimal_type(b, scale, &type));
    return bind_cast(b, *t, type, false, t);
}

static upw_status on_decimals(binder *b, char op, term *left, term *right, term **out) {
    if (op == '/')
        return bind_call(b, divide_decimals, 0, plain_type(TYPE_FLOAT64), (term *[]){left, right},
                         2, out);
    int32_t l = MAX(scale_of(left->type), 0), r = MAX(scale_of(right->type), 0);
    int32_t scale = op == '*' ? l + r : MAX(l, r);
    const field *type;
    TRY(decimal_type(b, scale, &type));
    TRY(to_scale(b, &left, op == '*' ? l : scale));
    TRY(to_scale(b, &right, op == '*' ? r : scale));
    return new_operation(b, op, type, left, right, out);
}

static bool never_negative(const term *t) {
    return type_is_unsigned(t->type->type) ||
           (t->op == OP_CONSTANT && t->constant.value.exact >= 0);
}

static upw_status on_integers(binder *b, char op, term *left, term *right, term **out) {
    const field *type = plain_type(TYPE_INT64);
    if (left->type->type == TYPE_UINT64 || right->type->type == TYPE_UINT64) {
        type = plain_type(TYPE_UINT64);
        if (!never_negative(left) || !never_negative(right)) TRY(decimal_type(b, 0, &type));
    }
    return new_operation(b, op, type, left, right, out);
}

static upw_status on_numbers(binder *b, char op, term *left, term *right, term **out) {
    if (type_is_integer(left->type->type) && type_is_integer(right->type->type))
        return on_integers(b, op, left, right, out);
    if (strchr("&|<>", op)) return refuse_operands(b, op, left, right);
    if (type_is_decimal(left->type->type)) TRY(bind_adapt(b, &right, left->type));
    if (type_is_decimal(right->type->type)) TRY(bind_adapt(b, &left, right->type));
    if (term_kind(left) == KIND_EXACT && term_kind(right) == KIND_EXACT)
        return on_decimals(b, op, left, right, out);
    return new_operation(b, op, plain_type(TYPE_FLOAT64), left, right, out);
}

static bool is_date(const term *t) {
    return type_is_date(t->type->type);
}

static upw_status add_days(binder *b, char op, term *date, term *days, term **out) {
    term *day;
    const field *type = temporal_type(KIND_DURATION, UNIT_SECOND);
    TRY(bind_constant(b, type, (datum){.exact = NS_PER_DAY}, &day));
    TRY(new_operation(b, '*', type, days, day, &days));
    return new_operation(b, op, date->type, date, days, out);
}

/* Months move the date and keep the clock. In a time zone so do days, which may have 23 or 25 hours
 * there. What is left of the interval is elapsed time. */
static upw_status add_duration(binder *b, char op, term *instant, term *duration, term **out) {
    const field *type;
    TRY(wider_type(b, instant->type, temporal_type(KIND_INSTANT, duration->type->unit), &type));
    bool is_constant = duration->op == OP_CONSTANT, zoned = field_has_local_zone(type);
    int32_t months = is_constant ? duration->constant.months : 0;
    int128 in_days = is_constant && zoned ? (int128)duration->constant.days * NS_PER_DAY : 0;
    term *days = NULL;
    if (months || in_days) {
        datum rest = {.exact = duration->constant.value.exact - in_days};
        TRY(bind_constant(b, temporal_type(KIND_DURATION, UNIT_SECOND), (datum){in_days}, &days));
        TRY(bind_constant(b, duration->type, rest, &duration));
    } else if (zoned && duration->type == calendar_days_type()) {
        days = duration;
        TRY(bind_cast(b, instant, type, false, &instant));
        TRY(bind_constant(b, duration->type, (datum){0}, &duration));
    }
    if (days) {
        if (op == '-') TRY(bind_negate(b, days, &days));
        TRY(bind_move_date(b, instant, op == '+' ? months : -months, days, &instant));
    }
    return new_operation(b, op, type, instant, duration, out);
}

static upw_status days_between(call *c) {
    c->result->exact = wide_floor_divide(c->args[0].exact, NS_PER_DAY) -
                       wide_floor_divide(c->args[1].exact, NS_PER_DAY);
    return UPW_OK;
}

static upw_status on_times(binder *b, char op, term *left, term *right, term **out) {
    datum_kind l = term_kind(left), r = term_kind(right);
    bool adds = op == '+' || op == '-', by_integer = type_is_integer(right->type->type);
    if (adds && is_date(left) && by_integer) return add_days(b, op, left, right, out);
    if (adds && l == KIND_INSTANT && r == KIND_DURATION)
        return add_duration(b, op, left, right, out);
    if (op == '-' && is_date(left) && is_date(right))
        return bind_call(b, days_between, 0, plain_type(TYPE_INT64), (term *[]){left, right}, 2,
                         out);
    if (op == '*' && l == KIND_DURATION && by_integer)
        return new_operation(b, op, left->type, left, right, out);
    if (l == r && type_is_temporal(left->type->type) && (l == KIND_DURATION ? adds : op == '-')) {
        ordering unused;
        TRY(bind_comparable(b, &left, &right, false, &unused)); /* For their zones. */
        const field *type =
            temporal_type(KIND_DURATION, MAX(unit_of(left->type), unit_of(right->type)));
        if (left->type == calendar_days_type() && right->type == left->type) type = left->type;
        return new_operation(b, op, type, left, right, out);
    }
    return refuse_operands(b, op, left, right);
}

/* A parameter can only give a time or an interval as text. */
static upw_status read_beside_instant(binder *b, term **t, const term *other) {
    if (term_kind(other) != KIND_INSTANT || term_kind(*t) != KIND_TEXT || (*t)->op != OP_CONSTANT ||
        term_is_null(*t))
        return UPW_OK;
    slice text = (*t)->constant.value.text;
    bool is_instant = text_to_time(KIND_INSTANT, text, &(written_time){0});
    return bind_temporal(b, is_instant ? KIND_INSTANT : KIND_DURATION, text, t);
}

upw_status bind_arithmetic(binder *b, char op, term *left, term *right, term **out) {
    TRY(read_beside_instant(b, &right, left));
    TRY(read_beside_instant(b, &left, right));
    datum_kind l = term_kind(left), r = term_kind(right);
    if (l == KIND_NULL || r == KIND_NULL)
        return bind_null(b, l == KIND_NULL ? right->type : left->type, out);
    if (kind_is_number(l) && kind_is_number(r)) return on_numbers(b, op, left, right, out);
    bool swaps = (op == '+' && r == KIND_INSTANT) || (op == '*' && r == KIND_DURATION);
    return swaps ? on_times(b, op, right, left, out) : on_times(b, op, left, right, out);
}

upw_status bind_negate(binder *b, term *t, term **out) {
    if (t->op == OP_CONSTANT && (t->constant.months || t->constant.days)) {
        TRY(bind_constant(b, t->type, (datum){.exact = -t->constant.value.exact}, out));
        (*out)->constant.months = -t->constant.months;
        (*out)->constant.days = -t->constant.days;
        return UPW_OK;
    }
    datum_kind kind = term_kind(t);
    if (!kind_is_number(kind) && kind != KIND_DURATION && kind != KIND_NULL)
        return REFUSE(b, "cannot negate %s", field_type_name(t->type).text);
    term *minus_one;
    TRY(bind_constant(b, plain_type(TYPE_INT64), (datum){.exact = -1}, &minus_one));
    return bind_arithmetic(b, '*', t, minus_one, out);
}
