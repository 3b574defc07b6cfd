/* The plugins that pip has installed for the Python that OPHOST_PYTHON names. The wheel's command
 * sets that variable, and without it there are none. [any thread] */
#ifndef OPHOST_COMMON_PIP_PLUGINS_H
#define OPHOST_COMMON_PIP_PLUGINS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct pip_plugins {
    void (*log)(void *user_data, int32_t level, const char *message); /* as a host's; gets NULL */
    pthread_mutex_t lock;
    bool is_listed;
    struct pip_plugin *first;
} pip_plugins;

#define PIP_PLUGINS(logger)                                                                        \
    { .log = (logger), .lock = PTHREAD_MUTEX_INITIALIZER }

/* A host's `find_plugin`, whose user data is the list. The first call runs Python to fill that. */
uint64_t pip_plugins_find(void *user_data, const char *domain, char *path, uint64_t capacity);

/* Words to add to a failure, if it is of a missing plugin and no Python could be asked; or "". */
const char *pip_plugins_advice(const char *failure);

/* Empties the list, so that the next search asks Python again. */
void pip_plugins_forget(pip_plugins *plugins);

#endif
