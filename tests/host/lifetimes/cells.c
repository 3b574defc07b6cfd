/* Stamps copies of the cell plugin, whose path the build gives as CELL_PLUGIN. */
#include "cells.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

char cells_folder[PATH_MAX];

static char image[1 << 20];
static size_t image_bytes, stamp_offset;

void require(bool condition, const char *format, ...) {
    if (condition) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
    abort();
}

void require_ok(oph_error *error) {
    require(!error, "%s", oph_error_message(error));
}

static void read_image(void) {
    FILE *file = fopen(CELL_PLUGIN, "rb");
    assert_non_null(file);
    image_bytes = fread(image, 1, sizeof image, file);
    assert_true(feof(file));
    assert_int_equal(fclose(file), 0);
    static const struct stamp start = {STAMP_MARK, "cells", .generation = 1};
    const char *mark = memmem(image, image_bytes, &start, offsetof(struct stamp, cell_type));
    assert_non_null(mark);
    stamp_offset = (size_t)(mark - image);
}

int cells_setup(void **state) {
    if (!image_bytes) read_image();
    const char *parent = getenv("TMPDIR");
    (void)snprintf(cells_folder, sizeof cells_folder, "%s/cells-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(cells_folder) || oph_test_setup(state) != 0) return -1;
    oph_test_reopen(*state, OPH_HOST_RELOAD | OPH_HOST_NO_SEARCH, 1);
    return 0;
}

/* Once all is released, no code may be mapped and no hidden copy may be left. */
int cells_teardown(void **state) {
    int status = oph_test_teardown(state);
    assert_int_equal(count_mappings(cells_folder), 0);
    DIR *folder = opendir(cells_folder);
    if (!folder) return -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    assert_int_equal(rmdir(cells_folder), 0);
    return status;
}

struct path cells_path(const char *domain) {
    struct path path;
    int length = snprintf(path.text, sizeof path.text, "%s/%s.so", cells_folder, domain);
    require(length < PATH_MAX, "the temporary folder's path is too long");
    return path;
}

void cells_write(const char *domain, int64_t generation, int64_t layout, size_t bytes) {
    struct stamp stamp;
    memcpy(&stamp, image + stamp_offset, sizeof stamp);
    (void)snprintf(stamp.domain, sizeof stamp.domain, "%s", domain);
    stamp.generation = generation;
    stamp.cell_type.version = layout;
    int file = open(cells_path(domain).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    require(file >= 0 && write(file, image, image_bytes) == (ssize_t)image_bytes &&
                pwrite(file, &stamp, sizeof stamp, (off_t)stamp_offset) == sizeof stamp &&
                (!bytes || ftruncate(file, (off_t)bytes) == 0) && close(file) == 0,
            "cannot write the plugin");
}

oph_error *cells_load(oph_host *host, const char *domain, int64_t generation, int64_t layout,
                      oph_library **out_library) {
    cells_write(domain, generation, layout, 0);
    return oph_host_load_plugin(host, cells_path(domain).text, out_library);
}

oph_error *cells_parse(oph_host *host, const char *domain, enum source source,
                       const char *container, const char *name, oph_graph **out_graph) {
    char maker[128] = "", text[512];
    if (source == SOURCE_SHARED)
        (void)snprintf(maker, sizeof maker,
                       "cell = %s.Load<container = \"%s\", shared_name = \"%s\">()", domain,
                       container, name);
    else if (source != SOURCE_INPUT)
        (void)snprintf(maker, sizeof maker, "cell = %s.%s()", domain,
                       source == SOURCE_FRESH ? "Fresh" : "Load");
    int length = snprintf(text, sizeof text,
                          "<ir_version: 10, opset_import: [\"%s\" : 1]>\n"
                          "model (%s) => (int64[3] reading, int64 cell) {\n"
                          "    %s\n"
                          "    reading = %s.Read(cell)\n"
                          "}\n",
                          domain, source == SOURCE_INPUT ? "int64 cell" : "", maker, domain);
    return oph_graph_parse(host, text, (uint64_t)length, OPH_FORMAT_ONNX_TEXT, NULL, out_graph);
}

oph_error *cells_create_session(oph_host *host, enum source source, oph_session **out_session) {
    oph_graph *graph = NULL;
    *out_session = NULL;
    oph_error *error = cells_parse(host, "cells", source, "", "shared", &graph);
    if (!error) error = oph_session_create(graph, NULL, out_session);
    oph_graph_release(graph);
    return error;
}

oph_error *cells_run(oph_session *session, const oph_value *input, struct reading *out_reading,
                     oph_value **out_cell) {
    const oph_tensor *view = input ? oph_value_tensor(input) : NULL;
    oph_value *outputs[2];
    oph_error *error = oph_session_run(session, NULL, &view, input ? 1 : 0, NULL, outputs, 2);
    if (error) return error;
    *out_reading = *(struct reading *)oph_value_tensor(outputs[0])->data;
    oph_value_release(outputs[0]);
    if (out_cell)
        *out_cell = outputs[1];
    else
        oph_value_release(outputs[1]);
    return NULL;
}

int count_entries(const char *folder) {
    DIR *stream = opendir(folder);
    if (!stream) return -1;
    int count = -2; /* for . and .. */
    while (readdir(stream)) count++;
    closedir(stream);
    return count;
}

int count_mappings(const char *text) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return -1;
    int count = 0;
    for (char line[PATH_MAX + 128]; fgets(line, sizeof line, maps);) count += !!strstr(line, text);
    (void)fclose(maps);
    return count;
}
