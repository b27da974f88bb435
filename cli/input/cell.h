#ifndef UPW_CLI_CELL_H
#define UPW_CLI_CELL_H

#include "support.h"

typedef enum {
    CELL_NULL,
    CELL_BARE,    /* CSV without quotes, trimmed. */
    CELL_QUOTED,  /* CSV in quotes. */
    CELL_STRING,  /* A JSON string. */
    CELL_LITERAL, /* A JSON number, true or false. */
} cell_kind;

/* One scalar of the input, without its quotes and escapes. */
typedef struct cell {
    span text;
    cell_kind kind;
} cell;

#endif
