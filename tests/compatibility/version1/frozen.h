/* What the two files of the plugin share. */
#ifndef OPHOST_TESTS_FROZEN_H
#define OPHOST_TESTS_FROZEN_H

#include <ophost/plugin.h>

#define REACHED(call) oph_log(call, OPH_LOG_DEBUG, "reached %s.", __func__)

extern const oph_device heap_device;

#endif
