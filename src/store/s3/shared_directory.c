#include "store/s3/shared_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"

/* A process has one or two. Any beyond these get descriptors of their own. */
static struct open_directory {
    unsigned users;
    int descriptor;
    dev_t device;
    ino_t inode;
} directories[8];
static mutex lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) {
    mutex_lock(&lock);
}

static void release_lock(void) {
    mutex_unlock(&lock);
}

static void watch_forks(void) {
    pthread_atfork(take_lock, release_lock, release_lock);
}

static int open_directory(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    if (mkdir(path, 0700) != 0 && errno != EEXIST) return -1;
    return access(path, W_OK) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

int shared_directory_open(char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct stat info;
    int opened = open_directory(path);
    if (opened < 0 || fstat(opened, &info) != 0) return opened;
    take_lock();
    struct open_directory *same = NULL, *unused = NULL;
    for (struct open_directory *d = directories; d < directories + COUNT_OF(directories); d++) {
        if (!d->users) unused = d;
        if (d->users && d->device == info.st_dev && d->inode == info.st_ino) same = d;
    }
    if (same) {
        close(opened);
        opened = same->descriptor;
        same->users++;
    } else if (unused) {
        *unused = (struct open_directory){1, opened, info.st_dev, info.st_ino};
    }
    release_lock();
    return opened;
}

void shared_directory_close(int descriptor) {
    bool is_last = true;
    take_lock();
    for (struct open_directory *d = directories; d < directories + COUNT_OF(directories); d++)
        if (d->users && d->descriptor == descriptor) is_last = !--d->users;
    release_lock();
    if (is_last) close(descriptor);
}
