/* One descriptor for each directory, however many of the process's caches are kept there. */
#ifndef UPW_STORE_S3_SHARED_DIRECTORY_H
#define UPW_STORE_S3_SHARED_DIRECTORY_H

/* Makes the directory if need be. -1, with errno set, unless it can be written. */
int shared_directory_open(char *path);
void shared_directory_close(int descriptor);

#endif
