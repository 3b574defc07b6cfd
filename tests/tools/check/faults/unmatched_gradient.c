/* Names itself as its gradient, though its output is not the gradient of an input. */
#include "fault.h"

FAULTY(COPY, .compute = copy, .gradient = "Faulty")
