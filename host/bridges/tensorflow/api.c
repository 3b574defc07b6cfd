/* Finds TensorFlow's functions in the process, and translates its types and codes. */
#include <dlfcn.h>

#include "tensorflow.h"

tf_api tf;

bridge_error *tf_bind(void) {
    /* The reference is never given back: TensorFlow keeps pointers to our code, and we to its. */
    void *library = dlopen(TENSORFLOW_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return oph_bridge_error(OPH_UNSUPPORTED, "%s is not loaded; the bridge needs TensorFlow 2",
                                TENSORFLOW_LIBRARY);
#define SLOT(result, name, ...) {"TF_" #name, (void **)&tf.name},
    static const struct {
        const char *name;
        void **slot;
    } functions[] = {TENSORFLOW_FUNCTIONS(SLOT)};
#undef SLOT
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        *functions[i].slot = dlsym(library, functions[i].name);
        if (!*functions[i].slot)
            return oph_bridge_error(OPH_UNSUPPORTED,
                                    "this TensorFlow lacks %s, which the bridge needs; upgrade it",
                                    functions[i].name);
    }
    return NULL;
}

void report(TF_Status *status, bridge_error *error) {
#define ENTRY(ours, theirs, number) [ours] = (number),
    static const tf_code codes[] = {TENSORFLOW_CODES(ENTRY)};
#undef ENTRY
#define COUNT(...) +1 /* NOLINT(bugprone-macro-parentheses) */
    enum { ROW_COUNT = 0 TENSORFLOW_CODES(COUNT), CODE_COUNT = 0 OPH_CODES(COUNT) };
    _Static_assert(ROW_COUNT == CODE_COUNT, "each code has a row");
#undef COUNT
    if (!error) return;
    bool is_known = error->code > OPH_OK && (size_t)error->code < sizeof codes / sizeof *codes;
    if (is_ok(status))
        tf.SetStatus(status, codes[is_known ? error->code : OPH_FAILED], error->message);
    oph_bridge_error_release(error);
}
