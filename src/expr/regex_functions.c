/* Regular expressions, by PCRE2. A constant pattern is compiled with the expression. Patterns are
 * interpreted, since PCRE2's JIT maps memory outside our allocator and takes a global lock.
 *
 * A search can take minutes over a short text, so PCRE2 calls back before each step, and is told to
 * give up if the caller has been interrupted. A repeat of one character or class, such as \w+, is a
 * single step however much text it spans. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "expr/functions.h"

enum {
    MAX_PATTERN_BYTES = 64 << 10,
    MAX_STEPS = 1000000, /* Of backtracking, from each starting place. */
    MAX_HEAP_KIB = 32 << 10,
    GROUPS = 10,            /* \0 to \9 */
    AUTOMATIC_CALLOUT = 255 /* The number that PCRE2 gives those of PCRE2_AUTO_CALLOUT. */
};

/* In a call's option, above PCRE2's own. */
#define EVERY_MATCH (INT64_C(1) << 32)

static void *allocate(size_t size, void *context) {
    (void)context;
    return mem_alloc(size, 1);
}

static void release(void *memory, void *context) {
    (void)context;
    mem_free(memory);
}

/* The callouts take room, and a compiled pattern has 64 KiB. One that is too long to have them at
 * each step gets a single one, which comes before each attempt to match. */
static pcre2_code *compile_with_callouts(slice pattern, uint32_t options,
                                         pcre2_compile_context *context, int *problem,
                                         size_t *offset) {
    pcre2_code *code = pcre2_compile(pattern.data, pattern.size, options | PCRE2_AUTO_CALLOUT,
                                     problem, offset, context);
    if (code || *problem != PCRE2_ERROR_PATTERN_TOO_LARGE) return code;
    static const char callout[] = "(?C)";
    uint8_t *longer = mem_alloc(strlen(callout) + pattern.size, 1);
    *problem = PCRE2_ERROR_HEAP_FAILED;
    if (!longer) return NULL;
    memcpy(mempcpy(longer, callout, strlen(callout)), pattern.data, pattern.size);
    code = pcre2_compile(longer, strlen(callout) + pattern.size, options, problem, offset, context);
    mem_free(longer);
    return code;
}

static upw_status compile(slice pattern, uint32_t options, pcre2_code **out, upw_error *err) {
    if (pattern.size > MAX_PATTERN_BYTES)
        return FAIL(err, UPW_LIMIT, "a regular expression has at most %d bytes", MAX_PATTERN_BYTES);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int problem = PCRE2_ERROR_HEAP_FAILED;
    size_t offset = 0;
    *out = context ? compile_with_callouts(pattern, options, context, &problem, &offset) : NULL;
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (*out) return UPW_OK;
    if (problem == PCRE2_ERROR_HEAP_FAILED) return FAIL_MEMORY(err);
    uint8_t reason[128];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return FAIL(err, UPW_INVALID, "bad regular expression, after %zu of its bytes: %s", offset,
                (char *)reason);
}

typedef struct regex_matcher {
    pcre2_match_context *limits;
    pcre2_match_data *match;
    const pcre2_code *code; /* Of the row at hand. */
    /* The last pattern that was not constant, which the next row often has too. */
    pcre2_code *last_code;
    bytes last_pattern;
    int64_t last_option;
} regex_matcher;

static void release_matcher(void *thing) {
    regex_matcher *m = thing;
    pcre2_match_context_free(m->limits);
    pcre2_match_data_free(m->match);
    pcre2_code_free(m->last_code);
    bytes_free(&m->last_pattern);
}

/* A step may read the whole text, though few do. */
static int before_step(pcre2_callout_block *step, void *run) {
    size_t work = step->callout_number == AUTOMATIC_CALLOUT ? 1 + step->subject_length / 256
                                                            : WORK_BETWEEN_CHECKS;
    return eval_stops(run, work) ? PCRE2_ERROR_CALLOUT : 0;
}

static upw_status start_matcher(evaluation *run) {
    regex_matcher *m;
    TRY(TAKE(run->run_memory, m, 1, run->err));
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    if (!memory) return FAIL_MEMORY(run->err);
    *m = (regex_matcher){pcre2_match_context_create(memory),
                         pcre2_match_data_create(GROUPS, memory)};
    pcre2_general_context_free(memory);
    TRY(scratch_own(run->run_memory, release_matcher, m, 0, run->err));
    if (!m->limits || !m->match) return FAIL_MEMORY(run->err);
    pcre2_set_match_limit(m->limits, MAX_STEPS);
    pcre2_set_heap_limit(m->limits, MAX_HEAP_KIB);
    if (interrupt_is_set()) pcre2_set_callout(m->limits, before_step, run);
    run->matcher = m;
    return UPW_OK;
}

static upw_status compile_for_row(call *c, regex_matcher *m) {
    slice pattern = c->args[1].text;
    int64_t option = c->term->call.option;
    if (m->last_code && option == m->last_option &&
        slice_equal(pattern, bytes_slice(&m->last_pattern)))
        return UPW_OK;
    pcre2_code_free(m->last_code);
    m->last_code = NULL;
    m->last_pattern.size = 0;
    m->last_option = option;
    TRY(eval_spend(c->run, CALL_WORK * pattern.size));
    TRY(bytes_append(&m->last_pattern, pattern.data, MIN(pattern.size, MAX_PATTERN_BYTES), c->err));
    return compile(pattern, (uint32_t)option, &m->last_code, c->err);
}

/* Comes before a row's searches. The call's arguments start with the text and the pattern. */
static upw_status begin_row(call *c) {
    if (!c->run->matcher) TRY(start_matcher(c->run));
    regex_matcher *m = c->run->matcher;
    if (!c->term->call.state) TRY(compile_for_row(c, m));
    m->code = c->term->call.state ? c->term->call.state : m->last_code;
    if (text_is_utf8(c, c->args[0].text)) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "a regular expression's text is not valid UTF-8");
}

static uint32_t count_groups(const call *c) {
    uint32_t count = 0;
    pcre2_pattern_info(((regex_matcher *)c->run->matcher)->code, PCRE2_INFO_CAPTURECOUNT, &count);
    return count;
}

/* Searches the call's first argument. `*groups` is NULL without a match, and otherwise holds the
 * start and end of GROUPS groups. */
static upw_status search(call *c, size_t from, const size_t **groups) {
    regex_matcher *m = c->run->matcher;
    slice text = c->args[0].text;
    int found =
        pcre2_match(m->code, text.data, text.size, from, PCRE2_NO_UTF_CHECK, m->match, m->limits);
    TRY(eval_spend(c->run, CALL_WORK));
    size_t *places = pcre2_get_ovector_pointer(m->match);
    *groups = found >= 0 ? places : NULL;
    for (int unset = 2 * found; found > 0 && unset < 2 * GROUPS; unset++)
        places[unset] = PCRE2_UNSET;
    if (found >= 0 || found == PCRE2_ERROR_NOMATCH) return UPW_OK;
    if (found == PCRE2_ERROR_NOMEMORY) return FAIL_MEMORY(c->err);
    uint8_t reason[128];
    pcre2_get_error_message(found, reason, sizeof reason);
    bool limited = found == PCRE2_ERROR_MATCHLIMIT || found == PCRE2_ERROR_HEAPLIMIT ||
                   found == PCRE2_ERROR_DEPTHLIMIT;
    return FAIL(c->err, limited ? UPW_LIMIT : UPW_INVALID, "the regular expression gave up: %s",
                (char *)reason);
}

static upw_status regexp_like(call *c) {
    const size_t *groups;
    TRY(begin_row(c));
    TRY(search(c, 0, &groups));
    c->result->exact = groups != NULL;
    return UPW_OK;
}

static slice group_text(slice text, const size_t *groups, size_t group) {
    size_t start = groups[2 * group], end = groups[2 * group + 1];
    return start < end ? part_of(text, start, end) : (slice){0};
}

/* The groups of the first match, or the match itself if the pattern has none. */
static upw_status append_groups(call *c, builder *list) {
    const size_t *groups;
    TRY(begin_row(c));
    size_t count = count_groups(c);
    if (count >= GROUPS)
        return FAIL(c->err, UPW_LIMIT, "regexp_match gives at most %d groups", GROUPS - 1);
    TRY(search(c, 0, &groups));
    c->is_null = !groups;
    for (size_t i = count > 0; groups && i <= count; i++)
        TRY(groups[2 * i] == PCRE2_UNSET
                ? builder_append_nulls(list->children, 1, c->err)
                : builder_append_value(list->children, group_text(c->args[0].text, groups, i),
                                       c->err));
    return UPW_OK;
}
BUILT_BY(regexp_groups, append_groups)

/* Where to search after a match. */
static size_t after_match(slice text, const size_t *groups) {
    return groups[1] > groups[0] ? groups[1] : character_end(text, groups[1]);
}

/* From a character's place, if a third argument gives one. */
static upw_status regexp_count(call *c) {
    slice text = c->args[0].text;
    int64_t first = call_integer(c, 2, 1);
    if (first < 1) return FAIL(c->err, UPW_INVALID, "regexp_count counts characters from 1");
    TRY(begin_row(c));
    c->result->exact = 0;
    for (size_t from = skip_characters(c, text, 0, first - 1); from <= text.size;) {
        const size_t *groups;
        TRY(search(c, from, &groups));
        if (!groups) break;
        c->result->exact++;
        from = after_match(text, groups);
    }
    return UPW_OK;
}

static bool is_digit_at(slice text, size_t at) {
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

/* The size of a reference to a group at the start of the text, or 0. It is \1, or $1 or ${1} as in
 * LanceDB. A dollar is itself unless the pattern has that group, so '$5' can be a price. */
static size_t read_reference(const call *c, slice with, size_t *group) {
    bool dollar = with.data[0] == '$', braced = dollar && with.size > 3 && with.data[1] == '{';
    if ((!dollar && with.data[0] != '\\') || !is_digit_at(with, 1 + braced)) return 0;
    *group = with.data[1 + braced] - '0';
    if (!dollar) return 2;
    if (*group > count_groups(c) || (braced ? with.data[3] != '}' : is_digit_at(with, 2))) return 0;
    return braced ? 4 : 2;
}

/* \\ stands for a backslash. */
static upw_status write_replacement(text_writer *w, slice text, slice with, const size_t *groups) {
    for (size_t size, group; with.size; with = part_of(with, size, with.size)) {
        size = read_reference(w->call, with, &group);
        TRY(text_write(w, size ? group_text(text, groups, group) : part_of(with, 0, 1)));
        if (!size) size = with.size > 1 && with.data[0] == '\\' && with.data[1] == '\\' ? 2 : 1;
    }
    return UPW_OK;
}

static upw_status regexp_replace(call *c) {
    slice text = c->args[0].text;
    text_writer w = {.call = c};
    size_t copied = 0;
    TRY(begin_row(c));
    for (size_t from = 0; from <= text.size;) {
        const size_t *groups;
        TRY(search(c, from, &groups));
        if (!groups) break;
        /* An empty match right after another is not a new one. */
        if (groups[1] > copied || !w.data) {
            TRY(text_write(&w, slice_of(text.data + copied, groups[0] - copied)));
            TRY(write_replacement(&w, text, c->args[2].text, groups));
            copied = groups[1];
        }
        if (!(c->term->call.option & EVERY_MATCH)) break;
        from = after_match(text, groups);
    }
    return text_write(&w, slice_of(text.data + copied, text.size - copied));
}

static upw_status parse_flags(binder *b, slice flags, int64_t *options) {
    for (size_t i = 0; i < flags.size; i++) {
        switch (flags.data[i]) {
        case 'i': *options |= PCRE2_CASELESS; break;
        case 'm': *options |= PCRE2_MULTILINE; break;
        case 's': *options |= PCRE2_DOTALL; break;
        case 'x': *options |= PCRE2_EXTENDED; break;
        case 'g': *options |= EVERY_MATCH; break;
        default: return REFUSE(b, "the flags of a regular expression are g, i, m, s and x");
        }
    }
    return UPW_OK;
}

static void release_code(void *code) {
    pcre2_code_free(code);
}

/* The flags, if they are given, are the last parameter. */
static upw_status bind_regex(binder *b, const sql_function *f, term **args, size_t count,
                             term **out) {
    const term *pattern = args[1], *flags = count == strlen(f->params) - 1 ? args[--count] : NULL;
    const field *type = plain_type(f->result);
    if (flags && flags->op != OP_CONSTANT)
        return FAIL(b->err, UPW_UNSUPPORTED, "a regular expression's flags must be constant");
    if (flags && term_is_null(flags)) return bind_null(b, type, out);
    int64_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
    if (flags) TRY(parse_flags(b, flags->constant.value.text, &options));
    pcre2_code *code = NULL;
    if (pattern->op == OP_CONSTANT && !term_is_null(pattern)) {
        size_t size = 0;
        TRY(compile(pattern->constant.value.text, (uint32_t)options, &code, b->err));
        pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
        TRY(scratch_own(b->memory, release_code, code, size, b->err));
    }
    term *made;
    TRY(bind_call_with(b, f->row, options, code, type, args, count, &made));
    if (f->option) { /* Not folded, since it is seldom used. */
        TRY(list_type(b, plain_type(TYPE_STRING), &type));
        TRY(term_new(b, OP_CALL, type, args, count, &made->as_list));
        made->as_list->call.function = regexp_groups;
        made->as_list->call.option = options;
        made->as_list->call.state = code;
    }
    *out = made;
    return UPW_OK;
}

const sql_function regex_functions[] = {
    {"regexp_like", "tt|t", TYPE_BOOL, regexp_like, .bind = bind_regex},
    {"regexp_match", "tt|t", TYPE_BOOL, regexp_like, true, bind_regex},
    {"regexp_matches", "tt|t", TYPE_BOOL, regexp_like, .bind = bind_regex},
    {"regexp_count", "tt|it", TYPE_INT64, regexp_count, .bind = bind_regex},
    {"regexp_replace", "ttt|t", TYPE_STRING, regexp_replace, .bind = bind_regex},
    {0},
};
