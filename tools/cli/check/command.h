/* The command line of `ophost check`, which is part of `ophost` too, for its manual. */
#ifndef OPHOST_CHECK_COMMAND_H
#define OPHOST_CHECK_COMMAND_H

#include "common/options.h"

extern const command check_command;

#endif
