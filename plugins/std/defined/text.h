/* Writing the definition of a node, in ONNX's text syntax. */
#ifndef STD_DEFINED_TEXT_H
#define STD_DEFINED_TEXT_H

#include "common.h"

/* ---- Nodes, as literals ---- */

#define OPSET(version) "<opset_import: [\"\" : " #version "]> "
#define INTEGER(name, value) #name " = Constant<value_int = " #value ">() "
#define INTEGERS(name, ...) #name " = Constant<value_ints = [" #__VA_ARGS__ "]>() "

/* A number, or a float attribute, in the type of the value `like`. */
#define REAL(name, value, like)                                                                    \
#name "_float = Constant<value_float = " #value ">() " #name " = CastLike(" #name              \
          "_float, " #like ") "

/* An int attribute, likewise. */
#define WHOLE(name, value, like)                                                                   \
#name "_int = Constant<value_int = " #value ">() " #name " = CastLike(" #name "_int, " #like   \
          ") "

#define AS_FLOAT64(name, value) #name " = Cast<to = 11>(" #value ") "
#define RANK_OF(name, value) #name "_shape = Shape(" #value ") " #name " = Size(" #name "_shape) "

/* The size of one axis, as a vector. */
#define SIZE_OF(name, value, axis, next)                                                           \
#name " = Shape<start = " #axis ", end = " #next ">(" #value ") "

/* ---- A text that depends on the node [in `define`] ---- */

/* Starts as {call}. It is kept in scratch memory, and a failure is reported by def_finish. */
typedef struct def_text {
    oph_call *call;
    char *data;
    int64_t length;
    oph_code code;
} def_text;

/* A text holds 8 KiB, so nothing may be added whose length a model decides, but for ranks. */
OPH_PRINTF(2, 3) void def_add(def_text *text, const char *format, ...);
oph_code def_finish(const def_text *text, const char **out_definition);

/* Makes `name` the float input `input`, which is called `argument`, in float32 or wider. */
void def_widen(def_text *text, const char *name, int64_t input, const char *argument);

/* The reverse: makes `name` the value `wide` in the type of that input. */
void def_narrow(def_text *text, const char *name, const char *wide, int64_t input,
                const char *argument);

#endif
