/* Turns a crash, an abort, an exit or a hang into a failure that says where it happened. */
#ifndef OPHOST_CHECK_FAULTS_H
#define OPHOST_CHECK_FAULTS_H

void faults_start(void);

/* A signal whose handler is in a plugin, or zero. */
int find_plugins_signal_handler(void);

#endif
