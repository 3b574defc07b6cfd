/* Running Scan. */
#ifndef OPHOST_SESSION_SCAN_H
#define OPHOST_SESSION_SCAN_H

#include "session/control.h"

MUST_USE oph_error *scan_run(struct step *step);
void scan_free(struct control *control);

#endif
