/* The parser: recursive descent, calling a binder as it finishes each construct. parser.c has the
 * operators, and parse_operand.c what they apply to. */
#ifndef UPW_EXPR_PARSER_H
#define UPW_EXPR_PARSER_H

#include "expr/bind.h"
#include "expr/lexer.h"

/* Parses and binds all of b->input->text. After an error, b->position is where it lies. */
STATUS sql_parse(binder *b, term **out);

typedef struct sql_parser {
    binder *b;
    sql_token token; /* The next one, not yet consumed. */
    size_t nesting;
    size_t unnumbered_params; /* How many `?` were met. */
    bool numbered_params;
    uint8_t *params_used; /* A bit for each. */
} sql_parser;

/* How tightly operators bind, from the loosest. */
typedef enum {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_IS,
    LEVEL_COMPARE,
    LEVEL_MATCH, /* IN, BETWEEN, LIKE */
    LEVEL_OTHER, /* || & | ~ << >> */
    LEVEL_ADD,
    LEVEL_MULTIPLY,
    LEVEL_SIGN,
} sql_level;

/* Whether the next token is that symbol or keyword, given as a literal in lower case. */
#define AT(p, literal) (memcmp((p)->token.word, literal, sizeof(literal)) == 0)

static inline uint32_t sql_position(const sql_parser *p) {
    return (uint32_t)(p->token.start - p->b->input->text) + 1;
}

/* The binder, set to blame a construct that began earlier. */
static inline binder *binder_at(sql_parser *p, uint32_t position) {
    p->b->position = position;
    return p->b;
}

STATUS sql_advance(sql_parser *p);
/* The token after the next; its kind is SQL_END if it is malformed. */
sql_token sql_peek(const sql_parser *p);
void sql_set_unexpected(sql_parser *p, const char *expected);
#define FAIL_EXPECTED(p, expected) (sql_set_unexpected(p, expected), UPW_INVALID)
STATUS sql_expect(sql_parser *p, const char *word);

/* An expression inside another, without operators looser than `level`. */
STATUS sql_parse_nested(sql_parser *p, sql_level level, term **out);
/* Expressions between commas, perhaps none, and the closing symbol. */
STATUS sql_parse_list(sql_parser *p, const char *closing, term_list *out);
/* An operand, with any fields, subscripts and :: casts after it. */
STATUS sql_parse_operand(sql_parser *p, term **out);
STATUS sql_parse_type(sql_parser *p, const field **out);

#endif
