/* A plugin that exports all its symbols, shares their names with glibc's, and changes the
 * floating-point environment as it is loaded, entered and unloaded. */
#include <fenv.h>
#include <ophost/plugin.h>

int helper_version(void);
int step(int x);

int optind = 20;
static int at_start;

int step(int x) {
    return x + 100;
}

__attribute__((constructor, destructor)) static void spoil_environment(void) {
    int (*volatile own)(int) = step;
    at_start = own(optind);
    fenv_t environment;
    fegetenv(&environment);
#if defined(__x86_64__)
    environment.__mxcsr |= 0x8040;          /* as -Ofast does */
    environment.__control_word &= ~0x0300U; /* as -mpc32 does */
#endif
    fesetenv(&environment);
    feraiseexcept(FE_OVERFLOW);
    fesetround(FE_DOWNWARD);
    feenableexcept(FE_DIVBYZERO);
}

static oph_code compute(oph_call *call) {
    *oph_i32(oph_output(call, 0)) = at_start + helper_version();
    return OPH_OK;
}

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op op = {
        .size = sizeof op, .signature = "Get() -> (y: int32[])", .compute = compute};
    static const oph_op *const ops[] = {&op, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "careless", .ops = ops, .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    fesetround(FE_UPWARD);
    return &plugin;
}
