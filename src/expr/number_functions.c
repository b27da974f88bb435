/* Functions on numbers. Those that round keep integers and decimals exact; the rest give doubles,
 * and NaN outside their domain. */
#include <math.h>

#include "expr/functions.h"

#define ON_DOUBLE(name)                                                                            \
    static upw_status call_##name(call *c) {                                                       \
        c->result->real = name(c->args[0].real);                                                   \
        return UPW_OK;                                                                             \
    }
ON_DOUBLE(sqrt)
ON_DOUBLE(cbrt)
ON_DOUBLE(exp)
ON_DOUBLE(log)
ON_DOUBLE(log2)
ON_DOUBLE(log10)
ON_DOUBLE(sin)
ON_DOUBLE(cos)
ON_DOUBLE(tan)
ON_DOUBLE(asin)
ON_DOUBLE(acos)
ON_DOUBLE(atan)
ON_DOUBLE(sinh)
ON_DOUBLE(cosh)
ON_DOUBLE(tanh)
ON_DOUBLE(asinh)
ON_DOUBLE(acosh)
ON_DOUBLE(atanh)

static upw_status cotangent(call *c) {
    c->result->real = 1 / tan(c->args[0].real);
    return UPW_OK;
}

static upw_status call_atan2(call *c) {
    c->result->real = atan2(c->args[0].real, c->args[1].real);
    return UPW_OK;
}

static upw_status call_pow(call *c) {
    c->result->real = pow(c->args[0].real, c->args[1].real);
    return UPW_OK;
}

static upw_status log_in_base(call *c) {
    if (c->term->arg_count == 1) return call_log10(c);
    c->result->real = log10(c->args[1].real) / log10(c->args[0].real);
    return UPW_OK;
}

static upw_status is_nan(call *c) {
    c->result->exact = isnan(c->args[0].real) != 0;
    return UPW_OK;
}

static upw_status is_zero(call *c) {
    c->result->exact = c->args[0].real == 0;
    return UPW_OK;
}

static upw_status unless_nan(call *c) {
    c->result->real = c->args[isnan(c->args[0].real) != 0].real;
    return UPW_OK;
}

static upw_status radians(call *c) {
    c->result->real = c->args[0].real * (M_PI / 180);
    return UPW_OK;
}

static upw_status degrees(call *c) {
    c->result->real = c->args[0].real * (180 / M_PI);
    return UPW_OK;
}

static upw_status sign(call *c) {
    c->result->exact = (c->args[0].real > 0) - (c->args[0].real < 0);
    return UPW_OK;
}

static upw_status give_exact(call *c, bool fits, int128 value) {
    int128 least, greatest;
    exact_bounds(c->term->type, &least, &greatest);
    c->result->exact = value;
    if (fits && value >= least && value <= greatest) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "the result overflows %s",
                field_type_name(c->term->type).text);
}

static upw_status absolute(call *c) {
    if (type_is_float(c->term->type->type)) {
        c->result->real = fabs(c->args[0].real);
        return UPW_OK;
    }
    int128 value = c->args[0].exact;
    bool fits = value >= 0 || !__builtin_sub_overflow((int128)0, value, &value);
    return give_exact(c, fits, value);
}

/* The greatest common divisor, or with the option the least common multiple. */
static upw_status common_factors(call *c) {
    int128 x = MAX(c->args[0].exact, -c->args[0].exact),
           y = MAX(c->args[1].exact, -c->args[1].exact);
    int128 result = x;
    for (int128 rest = y; rest;) {
        int128 next = result % rest;
        result = rest;
        rest = next;
    }
    bool fits = !c->term->call.option || !result || !__builtin_mul_overflow(x / result, y, &result);
    return give_exact(c, fits, result);
}

static upw_status factorial(call *c) {
    if (c->args[0].exact < 0)
        return FAIL(c->err, UPW_INVALID, "a negative number has no factorial");
    int128 product = 1;
    for (int128 n = 2; n <= c->args[0].exact && fits_int64(product); n++) product *= n;
    return give_exact(c, true, product);
}

enum { ROUND_NEAREST, ROUND_DOWN, ROUND_UP, ROUND_TO_ZERO };

static double round_real(double value, int64_t places, int64_t mode) {
    double (*const to_whole[])(double) = {round, floor, ceil, trunc};
    if (places == 0) return to_whole[mode](value);
    double factor = pow(10, fabs((double)places));
    if (places < 0) return isinf(factor) ? 0 * value : to_whole[mode](value / factor) * factor;
    return isfinite(value * factor) ? to_whole[mode](value * factor) / factor : value;
}

static upw_status round_number(call *c) {
    int64_t places = call_integer(c, 1, 0), mode = c->term->call.option;
    if (type_is_float(c->term->type->type)) {
        c->result->real = round_real(c->args[0].real, places, mode);
        return UPW_OK;
    }
    int64_t dropped = MAX(scale_of(c->term->type) - places, 0);
    if (dropped > DECIMAL128_DIGITS) return give_exact(c, true, 0);
    int128 value = c->args[0].exact, step = exact_power((int32_t)dropped), rest = value % step;
    int direction = (rest > 0) - (rest < 0);
    bool outwards = mode == ROUND_NEAREST ? direction * rest >= step / 2
                                          : mode == (rest < 0 ? ROUND_DOWN : ROUND_UP);
    bool fits = !__builtin_add_overflow(value - rest, outwards ? direction * step : 0, &value);
    return give_exact(c, fits, value);
}

/* The result has the widest type of its argument's sort. */
static upw_status bind_same_sort(binder *b, const sql_function *f, term **args, size_t count,
                                 term **out) {
    const field *given = args[0]->type;
    const field *type = plain_type(type_is_float(given->type)   ? TYPE_FLOAT64
                                   : given->type == TYPE_UINT64 ? TYPE_UINT64
                                                                : TYPE_INT64);
    if (type_is_decimal(given->type)) TRY(decimal_type(b, given->scale, &type));
    return bind_call(b, f->row, f->option, type, args, count, out);
}

static upw_status bind_mod(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)f, (void)count;
    return bind_arithmetic(b, '%', args[0], args[1], out);
}

static upw_status bind_pi(binder *b, const sql_function *f, term **args, size_t count, term **out) {
    (void)f, (void)args, (void)count;
    return bind_constant(b, plain_type(TYPE_FLOAT64), (datum){.real = M_PI}, out);
}

static uint64_t random_bits(const call *c) {
    env *source = (env *)c->term->call.state;
    return source->random(source);
}

static upw_status random_fraction(call *c) {
    c->result->real = (double)(random_bits(c) >> 11) * 0x1p-53;
    return UPW_OK;
}

/* Version 4, as text. */
static upw_status random_uuid(call *c) {
    uint8_t uuid[UUID_BYTES];
    value_text room;
    store_u64(uuid, random_bits(c));
    store_u64(uuid + 8, random_bits(c));
    uuid[6] = 0x40 | (uuid[6] & 0x0f);
    uuid[8] = 0x80 | (uuid[8] & 0x3f);
    return keep_text(c, uuid_to_text(uuid, &room), c->result);
}

/* It is not folded, so each row gets its own. A call needs an argument, and this one is unused. */
static upw_status bind_random(binder *b, const sql_function *f, term **args, size_t count,
                              term **out) {
    (void)args, (void)count;
    term *unused;
    TRY(bind_constant(b, plain_type(TYPE_BOOL), (datum){0}, &unused));
    TRY(term_new(b, OP_CALL, plain_type(f->result), &unused, 1, out));
    (*out)->call.function = f->row;
    (*out)->call.state = b->input->clock ? b->input->clock : env_system();
    return UPW_OK;
}

const sql_function number_functions[] = {
    {"abs", "n", .row = absolute, .bind = bind_same_sort},
    {"round", "n|i", .row = round_number, ROUND_NEAREST, bind_same_sort},
    {"trunc", "n|i", .row = round_number, ROUND_TO_ZERO, bind_same_sort},
    {"floor", "n", .row = round_number, ROUND_DOWN, bind_same_sort},
    {"ceil", "n", .row = round_number, ROUND_UP, bind_same_sort},
    {"ceiling", "n", .row = round_number, ROUND_UP, bind_same_sort},
    {"sign", "f", TYPE_INT64, sign},
    {"signum", "f", TYPE_INT64, sign},
    {"mod", "nn", .bind = bind_mod},
    {"pi", "", .bind = bind_pi},
    {"isnan", "f", TYPE_BOOL, is_nan},
    {"iszero", "f", TYPE_BOOL, is_zero},
    {"nanvl", "ff", TYPE_FLOAT64, unless_nan},
    {"gcd", "ii", TYPE_INT64, common_factors, false},
    {"lcm", "ii", TYPE_INT64, common_factors, true},
    {"factorial", "i", TYPE_INT64, factorial},
    {"random", "", TYPE_FLOAT64, random_fraction, .bind = bind_random},
    {"uuid", "", TYPE_STRING, random_uuid, .bind = bind_random},
    {"sqrt", "f", TYPE_FLOAT64, call_sqrt},
    {"cbrt", "f", TYPE_FLOAT64, call_cbrt},
    {"exp", "f", TYPE_FLOAT64, call_exp},
    {"ln", "f", TYPE_FLOAT64, call_log},
    {"log", "f|f", TYPE_FLOAT64, log_in_base},
    {"log2", "f", TYPE_FLOAT64, call_log2},
    {"log10", "f", TYPE_FLOAT64, call_log10},
    {"pow", "ff", TYPE_FLOAT64, call_pow},
    {"power", "ff", TYPE_FLOAT64, call_pow},
    {"sin", "f", TYPE_FLOAT64, call_sin},
    {"cos", "f", TYPE_FLOAT64, call_cos},
    {"tan", "f", TYPE_FLOAT64, call_tan},
    {"asin", "f", TYPE_FLOAT64, call_asin},
    {"acos", "f", TYPE_FLOAT64, call_acos},
    {"atan", "f", TYPE_FLOAT64, call_atan},
    {"atan2", "ff", TYPE_FLOAT64, call_atan2},
    {"cot", "f", TYPE_FLOAT64, cotangent},
    {"sinh", "f", TYPE_FLOAT64, call_sinh},
    {"cosh", "f", TYPE_FLOAT64, call_cosh},
    {"tanh", "f", TYPE_FLOAT64, call_tanh},
    {"asinh", "f", TYPE_FLOAT64, call_asinh},
    {"acosh", "f", TYPE_FLOAT64, call_acosh},
    {"atanh", "f", TYPE_FLOAT64, call_atanh},
    {"radians", "f", TYPE_FLOAT64, radians},
    {"degrees", "f", TYPE_FLOAT64, degrees},
    {0},
};
