/* Copies what its sample says that it doubles. */
#include "fault.h"

FAULTY(COPY, .compute = copy,
       .samples = "[{\"inputs\": {\"x\": [0, 2]}, \"expected\": {\"y\": [0, 4]}}]")
