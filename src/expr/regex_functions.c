/* Regular expressions, by PCRE2. Patterns are constant, and compiled with the expression. They are
 * interpreted, since PCRE2's JIT maps memory outside our allocator and takes a global lock. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "expr/functions.h"

enum {
    MOST_PATTERN_BYTES = 64 << 10,
    MOST_STEPS = 1000000, /* Of backtracking, from each starting place. */
    MOST_HEAP_KIB = 32 << 10,
    GROUPS = 10 /* \0 to \9 */
};

static void *allocate(size_t size, void *context) {
    (void)context;
    return mem_alloc(size, 1);
}

static void release(void *memory, void *context) {
    (void)context;
    mem_free(memory);
}

typedef struct matcher {
    pcre2_match_context *limits;
    pcre2_match_data *match;
} matcher;

static void release_matcher(void *m) {
    pcre2_match_context_free(((matcher *)m)->limits);
    pcre2_match_data_free(((matcher *)m)->match);
}

static upw_status start_matcher(evaluation *run) {
    matcher *m;
    TRY(TAKE(run->run_memory, m, 1, run->err));
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    if (!memory) return FAIL_MEMORY(run->err);
    *m = (matcher){pcre2_match_context_create(memory), pcre2_match_data_create(GROUPS, memory)};
    pcre2_general_context_free(memory);
    TRY(scratch_adopt(run->run_memory, release_matcher, m, 0, run->err));
    if (!m->limits || !m->match) return FAIL_MEMORY(run->err);
    pcre2_set_match_limit(m->limits, MOST_STEPS);
    pcre2_set_heap_limit(m->limits, MOST_HEAP_KIB);
    run->matcher = m;
    return UPW_OK;
}

/* Searches the call's first argument. `*groups` is NULL without a match, and otherwise holds the
 * start and end of GROUPS groups. */
static upw_status search(call *c, size_t from, const size_t **groups) {
    if (!c->run->matcher) TRY(start_matcher(c->run));
    matcher *m = c->run->matcher;
    slice text = c->args[0].text;
    int found = pcre2_match(c->term->call.state, text.data, text.size, from,
                            from ? PCRE2_NO_UTF_CHECK : 0, m->match, m->limits);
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
    TRY(search(c, 0, &groups));
    c->result->exact = groups != NULL;
    return UPW_OK;
}

/* \0 to \9 stand for groups, and \\ for a backslash. */
static upw_status write_replacement(text_writer *w, slice text, slice with, const size_t *groups) {
    for (size_t i = 0; i < with.size; i++) {
        slice piece = slice_of(with.data + i, 1);
        uint8_t next = with.data[i] == '\\' && i + 1 < with.size ? with.data[i + 1] : 0;
        if (next >= '0' && next <= '9') {
            size_t start = groups[2 * (next - '0')], end = groups[2 * (next - '0') + 1];
            piece = start < end ? slice_of(text.data + start, end - start) : (slice){0};
        }
        i += next == '\\' || (next >= '0' && next <= '9');
        TRY(text_write(w, piece));
    }
    return UPW_OK;
}

static upw_status regexp_replace(call *c) {
    slice text = c->args[0].text;
    text_writer w = {.call = c};
    size_t copied = 0;
    for (size_t from = 0; from <= text.size;) {
        const size_t *groups;
        TRY(search(c, from, &groups));
        if (!groups) break;
        /* An empty match right after another is not a new one. */
        if (groups[1] > copied || !w.data) {
            TRY(text_write(&w, slice_of(text.data + copied, groups[0] - copied)));
            TRY(write_replacement(&w, text, c->args[1].text, groups));
            copied = groups[1];
        }
        if (!c->term->call.option) break;
        from = groups[1] > groups[0] ? groups[1] : character_end(text, groups[1]);
    }
    return text_write(&w, slice_of(text.data + copied, text.size - copied));
}

static upw_status parse_flags(binder *b, slice flags, uint32_t *options, bool *global) {
    for (size_t i = 0; i < flags.size; i++) {
        switch (flags.data[i]) {
        case 'i': *options |= PCRE2_CASELESS; break;
        case 'm': *options |= PCRE2_MULTILINE; break;
        case 's': *options |= PCRE2_DOTALL; break;
        case 'x': *options |= PCRE2_EXTENDED; break;
        case 'g': *global = true; break;
        default: return REFUSE(b, "the flags of a regular expression are g, i, m, s and x");
        }
    }
    return UPW_OK;
}

static void release_code(void *code) {
    pcre2_code_free(code);
}

static upw_status compile(binder *b, slice pattern, uint32_t options, const void **out) {
    if (pattern.size > MOST_PATTERN_BYTES)
        return FAIL(b->err, UPW_LIMIT, "a regular expression has at most %d bytes",
                    MOST_PATTERN_BYTES);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int problem = PCRE2_ERROR_HEAP_FAILED;
    size_t offset = 0, size = 0;
    pcre2_code *code =
        context ? pcre2_compile(pattern.data, pattern.size, options, &problem, &offset, context)
                : NULL;
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (!code) {
        if (problem == PCRE2_ERROR_HEAP_FAILED) return FAIL_MEMORY(b->err);
        uint8_t reason[128];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return REFUSE(b, "bad regular expression, after %zu of its bytes: %s", offset,
                      (char *)reason);
    }
    pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    *out = code;
    return scratch_adopt(b->memory, release_code, code, size, b->err);
}

/* The arguments are text, pattern, any replacement, and optional flags. */
static upw_status bind_regex(binder *b, const sql_function *f, term **args, size_t count,
                             term **out) {
    size_t required = strcspn(f->params, "|");
    const term *pattern = args[1], *flags = count > required ? args[required] : NULL;
    if (pattern->op != OP_CONSTANT || (flags && flags->op != OP_CONSTANT))
        return FAIL(b->err, UPW_UNSUPPORTED, "a regular expression and its flags must be constant");
    if (term_is_null(pattern) || (flags && term_is_null(flags)))
        return bind_null(b, plain_type(f->result), out);
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
    bool global = false;
    if (flags) TRY(parse_flags(b, flags->constant.value.text, &options, &global));
    TRY(term_new(b, OP_CALL, plain_type(f->result), (term *[]){args[0], args[required - 1]},
                 required - 1, out));
    (*out)->call.function = f->row;
    (*out)->call.option = global;
    TRY(compile(b, pattern->constant.value.text, options, &(*out)->call.state));
    return term_fold(b, out);
}

const sql_function regex_functions[] = {
    {"regexp_like", "tt|t", TYPE_BOOL, regexp_like, .bind = bind_regex},
    {"regexp_match", "tt|t", TYPE_BOOL, regexp_like, .bind = bind_regex},
    {"regexp_matches", "tt|t", TYPE_BOOL, regexp_like, .bind = bind_regex},
    {"regexp_replace", "ttt|t", TYPE_STRING, regexp_replace, .bind = bind_regex},
    {0},
};
