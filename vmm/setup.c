#include "vmm/setup.h"

#include <errno.h>
#include <fcntl.h>

#include "base/document.h"
#include "vmm/logger.h"
#include "vmm/paths.h"

/* The file may be this many times the size limit, because whitespace does not count towards it. */
#define METADATA_FILE_FACTOR 16

static int read_file(const char *path, size_t max, struct blob *text, struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);

    TRY(fd);
    return file_read_fd(fd, max, text, err);
}

static int load_metadata(struct mmds *mmds, const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(read_file(path, MAX(MIB, METADATA_FILE_FACTOR * mmds->size_max), &text, err));
    /* Each value takes at least one byte, so this rejects oversized data before parsing it. */
    if (json_measure((char *)text.data, text.size).values > mmds->size_max)
        return error_set(err, EFBIG, "it has too many values, and its limit is %zu bytes",
                         mmds->size_max);

    AUTO_JSON *data = json_parse_value(text.data, text.size, err);
    return data ? mmds_put(mmds, data, err) : -1;
}

static int set_logger(const struct options *options, struct error *err)
{
    AUTO_JSON *settings = json_pack("{sb sb}", "show_level", options->show_level, "show_log_origin",
                                    options->show_origin);

    json_object_set_new(settings, "log_path", json_string_nocheck(options->log_path));
    json_object_set_new(settings, "level", json_string_nocheck(options->level));
    json_object_set_new(settings, "module", json_string_nocheck(options->module));
    return logger_configure(settings, err);
}

static int set_metrics(struct metrics *metrics, const char *path, struct error *err)
{
    AUTO_JSON *settings = json_pack("{so}", "metrics_path", json_string_nocheck(path));

    return metrics_configure(metrics, settings, err);
}

int setup_from_flags(struct api *api, const struct options *options, struct error *err)
{
    struct mmds *mmds = &api->machine->mmds;

    mmds->size_max = options->metadata_max;
    if (set_logger(options, err) < 0)
        return error_wrap(err, "log");
    if (options->metrics_path && set_metrics(&api->metrics, options->metrics_path, err) < 0)
        return error_wrap(err, "metrics");
    if (options->metadata_file && load_metadata(mmds, options->metadata_file, err) < 0)
        return error_wrap(err, "metadata file %s", options->metadata_file);
    return 0;
}

/* Removes and returns a section that is not part of the machine. Returns NULL if it is absent. */
static json_t *take_section(json_t *document, const char *name)
{
    json_t *section = json_incref(json_object_get(document, name));

    json_object_del(document, name);
    return json_is_null(section) ? NULL : section;
}

static int describe(struct api *api, json_t *document, struct error *err)
{
    AUTO_JSON *logger = take_section(document, "logger");
    AUTO_JSON *metrics = take_section(document, "metrics");
    AUTO_JSON *serial = take_section(document, "serial");

    if (logger && logger_configure(logger, err) < 0)
        return error_wrap(err, "logger");
    if (metrics && metrics_configure(&api->metrics, metrics, err) < 0)
        return error_wrap(err, "metrics");
    if (serial && machine_configure_serial(api->machine, serial, err) < 0)
        return error_wrap(err, "serial");
    TRY(config_load(&api->machine->config, document, err));
    return claims_update(&api->machine->claims, &(struct config){0}, &api->machine->config, err);
}

static int read_description(struct api *api, const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(read_file(path, CONFIG_SIZE_MAX, &text, err));

    AUTO_JSON *document = document_parse(text.data, text.size, err);
    return document ? describe(api, document, err) : -1;
}

int setup_from_file(struct api *api, const char *path, struct error *err)
{
    return read_description(api, path, err) < 0 ? error_wrap(err, "config file %s", path) : 0;
}

static int64_t us_since(clockid_t clock, uint64_t start_us)
{
    return MAX(clock_ns(clock) / NS_PER_US - (int64_t)start_us, 0);
}

void setup_note_start(struct metrics *metrics, const struct options *options)
{
    if (options->start_us != OPTION_ABSENT)
        metrics_set(metrics, "api_server", "process_startup_time_us",
                    us_since(CLOCK_MONOTONIC, options->start_us));
    if (options->start_cpu_us != OPTION_ABSENT)
        metrics_set(metrics, "api_server", "process_startup_time_cpu_us",
                    us_since(CLOCK_PROCESS_CPUTIME_ID, options->start_cpu_us) +
                        (int64_t)options->parent_cpu_us);
}
