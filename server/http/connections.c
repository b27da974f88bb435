#include "http/connections.h"

#include <sys/socket.h>

#include "terminal.h"

connection *connection_add(connections *all, int socket, double deadline) {
    connection *c = allocate(1, sizeof *c);
    pthread_mutex_lock(&all->lock);
    *c = (connection){all->first, &all->first, socket, .deadline = deadline};
    if (c->next) c->next->link = &c->next;
    all->first = c;
    pthread_mutex_unlock(&all->lock);
    return c;
}

void connection_remove(connections *all, connection *c) {
    pthread_mutex_lock(&all->lock);
    *c->link = c->next;
    if (c->next) c->next->link = c->link;
    all->admitted -= c->admitted;
    pthread_mutex_unlock(&all->lock);
    free(c->target);
    free(c);
}

bool connection_admit(connections *all, connection *c) {
    if (c->admitted) return true;
    pthread_mutex_lock(&all->lock);
    c->admitted = all->admitted < all->most;
    all->admitted += c->admitted;
    pthread_mutex_unlock(&all->lock);
    return c->admitted;
}

void connection_set_deadline(connections *all, connection *c, double deadline) {
    pthread_mutex_lock(&all->lock);
    c->deadline = deadline;
    pthread_mutex_unlock(&all->lock);
}

void connections_drop_overdue(connections *all) {
    double now = seconds_now();
    pthread_mutex_lock(&all->lock);
    for (const connection *c = all->first; c; c = c->next)
        if (c->deadline < now) shutdown(c->socket, SHUT_RDWR);
    pthread_mutex_unlock(&all->lock);
}
