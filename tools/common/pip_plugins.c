/* The plugins that pip has installed. _ophost_plugins.py writes the list that this reads. */
#include "common/pip_plugins.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/tensor.h>

struct pip_plugin {
    struct pip_plugin *next;
    char *domain;
    char *path;
};

static void release(struct pip_plugin *plugin) {
    free(plugin->domain);
    free(plugin->path);
    free(plugin);
}

static bool read_text(FILE *listing, char **out_text) {
    size_t capacity = 0;
    return getdelim(out_text, &capacity, '\0', listing) > 0;
}

/* Says whether there was one more pair. A pair with no domain holds a warning. */
static bool read_pair(pip_plugins *plugins, FILE *listing) {
    struct pip_plugin *plugin = calloc(1, sizeof *plugin);
    if (!plugin) return false;
    bool is_whole = read_text(listing, &plugin->domain) && read_text(listing, &plugin->path);
    if (is_whole && *plugin->domain) {
        plugin->next = plugins->first;
        plugins->first = plugin;
        return true;
    }
    if (is_whole) plugins->log(NULL, OPH_LOG_WARNING, plugin->path);
    release(plugin);
    return is_whole;
}

static bool has_python(void) {
    const char *python = secure_getenv("OPHOST_PYTHON");
    return python && *python;
}

/* -P keeps the current folder off Python's path. */
static void ask_python(pip_plugins *plugins) {
    if (!has_python()) return;
    /* NOLINTNEXTLINE(cert-env33-c): the text is fixed, and the variable stays one word */
    FILE *listing = popen("exec \"$OPHOST_PYTHON\" -P -m _ophost_plugins </dev/null", "re");
    while (listing && read_pair(plugins, listing)) continue;
    if (!listing || pclose(listing) != 0)
        plugins->log(NULL, OPH_LOG_WARNING,
                     "the Python that OPHOST_PYTHON names did not list its plugins");
}

uint64_t pip_plugins_find(void *user_data, const char *domain, char *path, uint64_t capacity) {
    pip_plugins *plugins = user_data;
    pthread_mutex_lock(&plugins->lock);
    if (!plugins->is_listed) ask_python(plugins);
    plugins->is_listed = true;
    const struct pip_plugin *plugin = plugins->first;
    while (plugin && strcmp(plugin->domain, domain) != 0) plugin = plugin->next;
    int length = snprintf(path, capacity, "%s", plugin ? plugin->path : "");
    pthread_mutex_unlock(&plugins->lock);
    return (uint64_t)length;
}

const char *pip_plugins_advice(const char *failure) {
    if (has_python() || !strstr(failure, "OPHOST_PLUGIN_PATH")) return "";
    return "; for a plugin in a wheel, use pip's ophost command, or set OPHOST_PYTHON";
}

void pip_plugins_forget(pip_plugins *plugins) {
    pthread_mutex_lock(&plugins->lock);
    for (struct pip_plugin *plugin; (plugin = plugins->first); release(plugin))
        plugins->first = plugin->next;
    plugins->is_listed = false;
    pthread_mutex_unlock(&plugins->lock);
}
