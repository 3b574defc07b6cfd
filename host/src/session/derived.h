/* Derived weights: a weight that a step converts to another type, as Cast and DequantizeLinear do,
 * and what the next few steps make of that alone.
 *
 * Folding leaves these to the run if they come from a parameter or an input's default, or are past
 * its budget. The first run to need one keeps it as a value, which other runners share and ops can
 * prepare. It is computed again only after one of its sources has been assigned or fed. */
#ifndef OPHOST_SESSION_DERIVED_H
#define OPHOST_SESSION_DERIVED_H

#include "session/step.h"

/* For a step whose inputs have changed: forgets the weight that it gave. If the one for these
 * inputs has been computed, gives that, and sets `step->derived`. */
MUST_USE oph_error *derived_recall(struct step *step);

/* After its kernel has run: if the result is a derived weight, keeps it likewise. */
MUST_USE oph_error *derived_keep(struct step *step);

void derived_free(struct step *step);

#endif
