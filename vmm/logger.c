#include "vmm/logger.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "vmm/paths.h"

#define MODULE_MAX 255

static struct {
    const char *instance;
    int fd;
    bool show_level, show_origin;
    char module[MODULE_MAX + 1]; /* only source files whose path has this prefix may log */
    uint64_t missed;
} logger = {"", STDERR_FILENO};

static const struct level {
    const char *name;
    enum log_level level;
} levels[] = {
    [LOG_OFF] = {"OFF", LOG_OFF},
    [LOG_ERROR] = {"ERROR", LOG_ERROR},
    [LOG_WARNING] = {"WARN", LOG_WARNING},
    [LOG_INFO] = {"INFO", LOG_INFO},
    [LOG_DEBUG] = {"DEBUG", LOG_DEBUG},
    {"Warning", LOG_WARNING},
    {"Trace", LOG_DEBUG},
};

static int find_level(const char *name, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(levels); i++) {
        if (strcasecmp(name, levels[i].name) == 0)
            return (int)levels[i].level;
    }
    return error_set(err, EINVAL, "there is no log level \"%s\"", name);
}

int logger_check_level(const char *name, struct error *err)
{
    return find_level(name, err) < 0 ? -1 : 0;
}

/* A line is shorter than PIPE_BUF, so a FIFO takes it whole or not at all. */
static void write_line(enum log_level level, struct log_origin origin, const char *text)
{
    struct timespec now = clock_timespec(clock_ns(CLOCK_REALTIME));
    char line[2 * LOG_LINE_MAX];
    struct tm local;

    if (!text_after(origin.file, logger.module))
        return;
    strftime(line, sizeof line, "%Y-%m-%dT%H:%M:%S", localtime_r(&now.tv_sec, &local));
    text_append(line, sizeof line, ".%09ld [%s:main", now.tv_nsec, logger.instance);
    if (logger.show_level)
        text_append(line, sizeof line, ":%s", levels[level].name);
    if (logger.show_origin)
        text_append(line, sizeof line, ":%s:%d", origin.file, origin.line);
    text_append(line, sizeof line, "] %s\n", text);
    logger.missed += write(logger.fd, line, strlen(line)) < 0;
}

void logger_init(const char *instance, int fd)
{
    logger.instance = instance;
    logger.fd = fd;
    log_divert(write_line);
}

/* Sets the module filter, converting a name such as "vmm::api" to the path "vmm/api". */
static void set_module(const char *module)
{
    char *out = logger.module;

    for (; *module; module++) {
        bool separator = text_after(module, "::") != NULL;

        *out++ = (char)(separator ? '/' : *module);
        module += separator;
    }
    *out = '\0';
}

int logger_configure(json_t *settings, struct error *err)
{
    struct asked {
        const char *path, *level, *module;
        bool show_level, show_origin;
    } asked = {.level = "Info", .show_level = logger.show_level, .show_origin = logger.show_origin};
    static const struct field fields[] = {
        {"log_path", FIELD_STRING, offsetof(struct asked, path), false, 1, PATH_MAX - 1},
        {"level", FIELD_STRING, offsetof(struct asked, level), .max = MODULE_MAX},
        {"show_level", FIELD_BOOL, offsetof(struct asked, show_level)},
        {"show_log_origin", FIELD_BOOL, offsetof(struct asked, show_origin)},
        {"module", FIELD_STRING, offsetof(struct asked, module), .max = MODULE_MAX},
        {0},
    };

    TRY(json_read_fields(settings, fields, &asked, err));

    int level = find_level(asked.level, err);
    TRY(level);
    int fd = asked.path ? path_open_output(asked.path, err) : logger.fd;
    TRY(fd);

    if (fd != logger.fd && logger.fd > STDERR_FILENO)
        close(logger.fd);
    logger.fd = fd;
    logger.show_level = asked.show_level;
    logger.show_origin = asked.show_origin;
    if (asked.module)
        set_module(asked.module);
    log_init("dayfly-vmm", (enum log_level)level);
    return 0;
}

bool logger_is_elsewhere(void)
{
    return logger.fd != STDERR_FILENO;
}

uint64_t logger_take_missed(void)
{
    uint64_t missed = logger.missed;

    logger.missed = 0;
    return missed;
}
