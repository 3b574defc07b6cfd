/* The calls that a child is making: one example, or the steps of a history. A failure lists them,
 * and saves them as a model with its inputs. */
#ifndef OPHOST_CHECK_SCENE_H
#define OPHOST_CHECK_SCENE_H

#include "verdict.h"

struct example;

/* It must come before the memory of the examples is taken back. */
void scene_clear(void);

/* Makes this the one example, unless there are steps. */
void scene_show(const struct example *example);

/* Appends a step: a call, or else `words`. Either may be NULL, and the words must last. */
void scene_add_step(const struct example *example, const char *words);

/* Appends the release of a resource that a step has made. */
void scene_add_release(const struct example *maker);

/* A model would stop at this call, so it is saved only if it is the last. */
void scene_note_refusal(const struct example *example);

void scene_write_steps(struct verdict *verdict);

/* Writes model.onnxtxt, a .npy file for each input and a copy of each file that an attribute
 * names, if a folder has been set and there is a call. */
void scene_set_folder(const char *folder);
void scene_save(void);

#endif
