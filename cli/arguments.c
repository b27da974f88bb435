#include "arguments.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "input/candidates.h"
#include "terminal.h"

void usage_error(const invocation *call, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    complain("%s", message);
    if (call)
        fprintf(stderr, "Usage: upwell %s %s [FLAGS]\nTry 'upwell %s --help'.\n",
                call->command->name, call->command->operands, call->command->name);
    else
        fputs("Try 'upwell --help'.\n", stderr);
    _Exit(EXIT_USAGE);
}

/* What other tools call the same thing. */
static const char *familiar_command(const char *name) {
    static const struct {
        const char *names, *ours;
    } familiar[] = {
        {"insert|import|load|add|put|append|merge", "upsert"},
        {"search|select|scan|count|export|show|head|find", "query"},
        {"remove|rm|del", "delete"},
        {"describe|columns", "schema"},
        {"status|info", "stats"},
        {"vacuum|clean|cleanup", "gc"},
        {"init|new", "create"},
        {"fsck|check", "verify"},
        {"fix|recover|salvage", "repair"},
        {"indexes|indices", "index"},
    };
    for (size_t i = 0; i < COUNT_OF(familiar); i++)
        if (is_one_of(span_of(name), familiar[i].names)) return familiar[i].ours;
    return NULL;
}

const command *find_command(const char *name) {
    suggestion nearest = {span_of(name)};
    for (const command *c = commands; c->name; c++) {
        if (strcmp(name, c->name) == 0) return c;
        suggestion_offer(&nearest, c->name);
    }
    const char *meant = familiar_command(name) ? familiar_command(name) : nearest.best;
    if (meant) usage_error(NULL, "unknown command '%s'; did you mean '%s'?", name, meant);
    usage_error(NULL, name[0] == '-' ? "a command must come before '%s'" : "unknown command '%s'",
                name);
}

static flag_id find_flag(const invocation *call, span written) {
    bool is_long = span_starts(written, "--");
    span name = span_after(written, 1 + is_long);
    suggestion nearest = {name};
    for (const flag_id *id = call->command->flags; *id; id++) {
        const flag *f = &flags[*id];
        if (is_long ? span_equal(name, span_of(f->name))
                    : name.size == 1 && *name.data == f->letter)
            return *id;
        suggestion_offer(&nearest, f->name);
    }
    if (nearest.best)
        usage_error(call, "unknown flag '%s'; did you mean --%s?", excerpt(written).text,
                    nearest.best);
    usage_error(call, "%s has no flag '%s'", call->command->name, excerpt(written).text);
}

/* Returns how many arguments it took. */
static size_t take_flag(invocation *call, char **arguments) {
    const char *equals = strchrnul(arguments[0], '=');
    flag_id id = find_flag(call, span_between(arguments[0], equals));
    const flag *f = &flags[id];
    const char *value = *equals ? equals + 1 : f->value ? arguments[1] : "";
    if (*equals && !f->value) usage_error(call, "--%s takes no value", f->name);
    if (!value) usage_error(call, "--%s needs a value: %s", f->name, f->value);
    if (has_choices(f) && !is_one_of(span_of(value), f->value))
        usage_error(call, "--%s takes %s, not '%s'", f->name, f->value, value);
    if (f->value && !f->repeats && has_flag(call, id))
        usage_error(call, "--%s is given twice", f->name);
    text_list_add(&call->values[id], span_of(value));
    /* The value may be a secret, and any user of the machine can list a process's arguments. */
    if (id == FLAG_STORAGE) memset(strchrnul(value, '='), 0, strlen(strchrnul(value, '=')));
    return f->value && !*equals ? 2 : 1;
}

/* "-" and negative numbers are operands. */
static bool looks_like_flag(const char *argument) {
    return argument[0] == '-' && argument[1] && !is_digit(argument[1]) && argument[1] != '.';
}

/* A value may be a secret, so no message repeats it. */
static void split_storage(invocation *call) {
    const text_list *pairs = &call->values[FLAG_STORAGE];
    call->storage = allocate(pairs->count, sizeof *call->storage);
    for (size_t i = 0; i < pairs->count; i++) {
        char *equals = strchr(pairs->items[i], '=');
        if (!equals) usage_error(call, "--storage takes KEY=VALUE");
        *equals = '\0';
        call->storage[i] = (upw_setting){pairs->items[i], equals + 1};
    }
}

void parse_arguments(invocation *call, char **arguments) {
    const command *c = call->command = find_command(*arguments++);
    for (bool flags_ended = false; *arguments;) {
        if (flags_ended || !looks_like_flag(*arguments)) {
            text_list_add(&call->operands, span_of(*arguments++));
        } else if (strcmp(*arguments, "--") == 0) {
            flags_ended = true;
            arguments++;
        } else {
            arguments += take_flag(call, arguments);
        }
    }
    if (has_flag(call, FLAG_HELP)) return;
    split_storage(call);
    if (call->operands.count < c->fewest_operands)
        usage_error(call, "%s needs %s", c->name, c->operands);
    if (call->operands.count > c->most_operands)
        usage_error(call, "unexpected argument '%s'; a value with spaces needs quotes",
                    call->operands.items[c->most_operands]);
}

static void free_values(upw_value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i].kind == UPW_LIST)
            free_values((upw_value *)values[i].as.list.items, values[i].as.list.count);
    free(values);
}

void invocation_free(invocation *call) {
    if (call->parameters) free_values(call->parameters, call->values[FLAG_PARAM].count);
    text_list_free(&call->operands);
    for (size_t id = 0; id < FLAG_LIMIT_OF_IDS; id++) {
        text_list_free(&call->values[id]);
        text_list_free(&call->items[id]);
    }
    free(call->settings);
    free(call->storage);
    json_decref(call->lists);
    upw_schema_free(call->types);
    upw_schema_free(call->schema);
}

bool has_flag(const invocation *call, flag_id id) {
    return call->values[id].count > 0;
}

const char *flag_text(const invocation *call, flag_id id) {
    return has_flag(call, id) ? call->values[id].items[0] : NULL;
}

int flag_choice(const invocation *call, flag_id id) {
    return has_flag(call, id) ? word_index(span_of(flag_text(call, id)), flags[id].value) : -1;
}

__attribute__((noreturn)) static void refuse_value(const invocation *call, flag_id id,
                                                   const char *wanted) {
    usage_error(call, "--%s takes %s, not '%s'", flags[id].name, wanted, flag_text(call, id));
}

uint64_t flag_number(const invocation *call, flag_id id, uint64_t least, uint64_t most) {
    const char *text = flag_text(call, id);
    if (!text) return 0;
    char *end, wanted[80];
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (is_digit(text[0]) && !*end && !errno && number >= least && number <= most) return number;
    snprintf(wanted, sizeof wanted, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    refuse_value(call, id, least == 0 && most >= INT64_MAX ? "a whole number" : wanted);
}

/* The number that starts the value, and in `*unit` the rest. */
static double leading_number(const invocation *call, flag_id id, span *unit) {
    const char *text = flag_text(call, id);
    char *end;
    double number = strtod(text, &end);
    *unit = span_trim(span_of(end));
    return end > text ? number : NAN;
}

double flag_real(const invocation *call, flag_id id) {
    if (!has_flag(call, id)) return 0;
    span unit;
    double number = leading_number(call, id, &unit);
    if (isnan(number) || unit.size) refuse_value(call, id, "a number");
    return number;
}

double flag_share(const invocation *call, flag_id id) {
    double share = flag_real(call, id);
    if (has_flag(call, id) && (share <= 0 || share > 1))
        refuse_value(call, id, "a number above 0 and at most 1");
    return share;
}

uint64_t flag_bytes(const invocation *call, flag_id id) {
    if (!has_flag(call, id)) return 0;
    span unit;
    double number = leading_number(call, id, &unit);
    int index = word_index(unit, "|k|m|g|b|kb|mb|gb|bytes|kib|mib|gib");
    number = ldexp(number, 10 * (index % 4));
    if (index < 0 || !(number >= 1 && number < 0x1p62))
        refuse_value(call, id, "a size such as 512M or 2G");
    return (uint64_t)number;
}

int32_t flag_time(const invocation *call, flag_id id, int units_per_second) {
    static const double seconds[] = {1, 1, 0.001, 60, 3600, 86400};
    if (!has_flag(call, id)) return 0;
    span unit;
    double number = leading_number(call, id, &unit);
    int index = word_index(unit, "|s|ms|m|h|d");
    if (index < 0 || !(number >= 0)) refuse_value(call, id, "a time such as 30s, 5m, 2h or 7d");
    number = ceil(number * seconds[index] * units_per_second);
    return number == 0 ? -1 : (int32_t)MIN(number, INT32_MAX);
}

const text_list *flag_items(invocation *call, flag_id id) {
    text_list *items = &call->items[id];
    if (items->count) return items;
    for (size_t i = 0; i < call->values[id].count; i++)
        text_list_split(items, call->values[id].items[i]);
    for (size_t i = 0; i < items->count; i++)
        if (!items->items[i][0]) refuse_value(call, id, flags[id].value);
    return items;
}

const upw_setting *flag_settings(invocation *call, flag_id id, size_t *count) {
    const text_list *pairs = flag_items(call, id);
    *count = pairs->count;
    call->settings = allocate(pairs->count, sizeof *call->settings);
    for (size_t i = 0; i < pairs->count; i++) {
        char *pair = pairs->items[i], *equals = strchr(pair, '=');
        if (!equals || equals == pair) refuse_value(call, id, flags[id].value);
        const char *value = span_trim(span_of(equals + 1)).data;
        pair[span_trim(span_between(pair, equals)).size] = '\0';
        call->settings[i] = (upw_setting){pair, value};
    }
    return call->settings;
}

/* Text is borrowed. */
static upw_value value_of_json(const json_t *json) {
    size_t count = json_array_size(json);
    upw_value *items;
    switch (json_typeof(json)) {
    case JSON_INTEGER: return upw_int(json_integer_value(json));
    case JSON_REAL: return upw_float(json_real_value(json));
    case JSON_STRING: return upw_text(json_string_value(json));
    case JSON_TRUE:
    case JSON_FALSE: return (upw_value){UPW_BOOL, .as.boolean = json_is_true(json)};
    case JSON_ARRAY:
        items = allocate(count + 1, sizeof *items);
        for (size_t i = 0; i < count; i++) items[i] = value_of_json(json_array_get(json, i));
        return (upw_value){UPW_LIST, .as.list = {items, count}};
    default: return (upw_value){.kind = UPW_NULL};
    }
}

static bool holds_object(const json_t *json) {
    for (size_t i = 0; i < json_array_size(json); i++)
        if (holds_object(json_array_get(json, i))) return true;
    return json_is_object(json);
}

static upw_value parameter_of(invocation *call, const char *written) {
    json_t *list = *written == '[' ? json_loads(written, 0, NULL) : NULL;
    if (list && !call->lists) call->lists = json_array();
    if (list && json_array_append_new(call->lists, list) == 0 && !holds_object(list))
        return value_of_json(list);
    span text = span_of(written);
    numeral n;
    unsigned candidates = is_numeral(text, &n) ? numeral_candidates(&n, text, READ_NUMBERS) : 0;
    if (candidates & READ_INT) return upw_int(strtoll(written, NULL, 10));
    if (candidates & READ_UINT)
        return (upw_value){UPW_UINT, .as.uinteger = strtoull(written, NULL, 10)};
    if (candidates & READ_FLOAT) return upw_float(strtod(written, NULL));
    int word = word_index(text, "false|true|null");
    if (word >= 0) return (upw_value){word == 2 ? UPW_NULL : UPW_BOOL, .as.boolean = word == 1};
    if (text.size >= 2 && written[0] == '\'' && written[text.size - 1] == '\'')
        text = (span){written + 1, text.size - 2};
    return (upw_value){UPW_TEXT, .as.bytes = {text.data, text.size}};
}

const upw_value *flag_parameters(invocation *call, size_t *count) {
    const text_list *values = &call->values[FLAG_PARAM];
    *count = values->count;
    if (call->parameters) return call->parameters;
    call->parameters = allocate(values->count, sizeof *call->parameters);
    for (size_t i = 0; i < values->count; i++)
        call->parameters[i] = parameter_of(call, values->items[i]);
    return call->parameters;
}

void refuse_together(const invocation *call, flag_id a, flag_id b) {
    if (has_flag(call, a) && has_flag(call, b))
        usage_error(call, "--%s and --%s cannot be used together", flags[a].name, flags[b].name);
}

void refuse_without(const invocation *call, flag_id given, flag_id needed) {
    if (has_flag(call, given) && !has_flag(call, needed))
        usage_error(call, "--%s needs --%s", flags[given].name, flags[needed].name);
}
