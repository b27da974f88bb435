/* Turns (turns.h) on a store without a board, such as S3.
 *
 * A *turn file* is an empty object, _upwell/turns/QUEUE.NUMBER.HANDLE. A handle lists the queue,
 * puts a file with the next number, and waits until its own is the first. It puts the file again
 * now and then, and removes it when it is done. Anyone removes a file that has not been put for
 * some seconds, as told by the store's own clock. */
#ifndef UPW_SHARD_TURN_FILES_H
#define UPW_SHARD_TURN_FILES_H

#include "lance/shard_manifest.h"
#include "segment/resources.h"

/* Set the first member, and zero the rest. */
typedef struct turn_file {
    uint64_t queue;
    uint64_t number; /* 0 while it is not in the queue. */
    int64_t put_ns;
    struct turn_file *next;
} turn_file;

/* One handle's files. */
typedef struct turn_files {
    resources *res;
    uint64_t handle;
    mutex lock; /* Guards the list of those whose turn it is, and is held while they are put. */
    turn_file *served;
} turn_files;

void turn_files_init(turn_files *files, resources *res, uint64_t handle);

/* As turn_take. Unless it sets `*served`, the file is out of the queue. */
STATUS turn_file_take(turn_files *files, turn_file *t, bool waits, bool *served, upw_error *err);
void turn_file_remove(turn_files *files, turn_file *t);
bool turn_files_show_rival(const turn_files *files, uint64_t queue);
/* Keeps those that are being served from lapsing, and says whether there are any. */
bool turn_files_pulse(turn_files *files);

#endif
