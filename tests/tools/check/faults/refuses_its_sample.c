/* Its sample does not fit its signature. */
#include "fault.h"

FAULTY("Faulty(x: float32[3]) -> (y: float32[3])", .compute = copy,
       .samples = "[{\"inputs\": {\"x\": [1, 2]}}]")
