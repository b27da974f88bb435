/* RocksDB's side of the loops in loops.c. rocks.py hands over the functions of its C API, so that
 * nothing but the benchmark's run needs RocksDB. */
#include <string.h>
#include <upwell.h>

typedef struct rocks {
    void *db, *read_options, *write_options, *batch;
    void *(*get_pinned)(void *db, void *options, const char *key, size_t size, char **error);
    const char *(*pinned_value)(void *pinned, size_t *size);
    void (*pinned_destroy)(void *pinned);
    void (*batch_clear)(void *batch);
    void (*batch_put)(void *batch, const char *key, size_t key_size, const char *value,
                      size_t value_size);
    void (*write)(void *db, void *options, void *batch, char **error);
} rocks;

/* All give RocksDB's message, or NULL. A row is `size` bytes, and starts with its 8-byte key. */
UPW_API char *rocks_write(const rocks *r, const char *rows, size_t size, size_t count);
UPW_API char *rocks_commits(const rocks *r, const char *rows, size_t size, size_t count);
UPW_API char *rocks_gets(const rocks *r, const int64_t *keys, size_t count, int64_t *sum);

char *rocks_write(const rocks *r, const char *rows, size_t size, size_t count) {
    char *error = NULL;
    r->batch_clear(r->batch);
    for (const char *row = rows; row < rows + size * count; row += size)
        r->batch_put(r->batch, row, sizeof(int64_t), row, size);
    r->write(r->db, r->write_options, r->batch, &error);
    return error;
}

/* Commits each row by itself. */
char *rocks_commits(const rocks *r, const char *rows, size_t size, size_t count) {
    char *error = NULL;
    for (size_t i = 0; i < count && !error; i++) error = rocks_write(r, rows + i * size, size, 1);
    return error;
}

char *rocks_gets(const rocks *r, const int64_t *keys, size_t count, int64_t *sum) {
    char *error = NULL;
    *sum = 0;
    for (size_t i = 0; i < count && !error; i++) {
        void *row = r->get_pinned(r->db, r->read_options, (const char *)&keys[i], 8, &error);
        if (!row) continue;
        size_t size;
        int64_t key;
        memcpy(&key, r->pinned_value(row, &size), sizeof key);
        *sum += key;
        r->pinned_destroy(row);
    }
    return error;
}
