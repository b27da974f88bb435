/* SQLite's side of the loops in loops.c. sqlite.py hands over the functions of its C API, so that
 * nothing but the benchmark's run needs SQLite. */
#include <string.h>
#include <upwell.h>

enum { SQLITE_OK = 0, SQLITE_DONE = 101, KEY_BYTES = 8, TEXT_BYTES = 100 };

typedef struct sqlite {
    void *upsert; /* A statement that takes a key, a text and a vector. */
    int (*bind_int64)(void *statement, int index, int64_t value);
    int (*bind_text)(void *statement, int index, const char *text, int size, void (*drop)(void *));
    int (*bind_blob)(void *statement, int index, const void *bytes, int size, void (*drop)(void *));
    int (*step)(void *statement);
    int (*reset)(void *statement);
} sqlite;

/* Commits each row by itself, and gives SQLite's status. The rows are as rocks.py packs them. */
UPW_API int sqlite_commits(const sqlite *s, const char *rows, size_t size, size_t count);

int sqlite_commits(const sqlite *s, const char *rows, size_t size, size_t count) {
    int status = SQLITE_OK, vector_bytes = (int)size - KEY_BYTES - TEXT_BYTES;
    for (const char *row = rows; row < rows + size * count && status == SQLITE_OK; row += size) {
        int64_t key;
        memcpy(&key, row, sizeof key);
        const char *text = row + KEY_BYTES, *vector = text + TEXT_BYTES;
        status = s->bind_int64(s->upsert, 1, key);
        if (status == SQLITE_OK) status = s->bind_text(s->upsert, 2, text, TEXT_BYTES, NULL);
        if (status == SQLITE_OK) status = s->bind_blob(s->upsert, 3, vector, vector_bytes, NULL);
        if (status == SQLITE_OK) status = s->step(s->upsert);
        if (status == SQLITE_DONE) status = s->reset(s->upsert);
    }
    return status;
}
