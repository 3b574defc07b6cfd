/* Crashes in its entry point. */
#include "fault.h"

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    return *(const oph_plugin **)api->version;
}
