/* The kind of device "toy": two devices whose memory is the host's, and whose work is done at once.
 */
#ifndef TESTS_TOY_DEVICE_H
#define TESTS_TOY_DEVICE_H

#include <ophost/plugin.h>

enum { TOY_DEVICE_TYPE = 4 }; /* DLPack's for OpenCL, which no plugin of ours has */

extern const oph_device toy_device;

#endif
