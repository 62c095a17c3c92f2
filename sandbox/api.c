#include "sandbox/api.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

const char *dayfly_version(void)
{
    return DAYFLY_VERSION;
}

int dayfly_error_code(void)
{
    return last_error()->code;
}

const char *dayfly_error_message(void)
{
    return last_error()->message;
}

const char *dayfly_error_hint(void)
{
    return last_error()->hint;
}

int api_read_options(void *ours, size_t size, const void *given, struct error *err)
{
    size_t given_size;

    memset(ours, 0, size);
    if (!given)
        return 0;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > PAGE_BYTES)
        return error_set(err, EINVAL, "the options have no valid size; use DAYFLY_OPTIONS");
    for (size_t i = size; i < given_size; i++) {
        if (((const char *)given)[i] != 0)
            return error_set(err, EINVAL, "an option needs a later libdayfly than " DAYFLY_VERSION);
    }
    memcpy(ours, given, MIN(size, given_size));
    return 0;
}

int api_check_flags(uint64_t flags, uint64_t known, struct error *err)
{
    if (flags & ~known)
        return error_set(err, EINVAL, "a flag needs a later libdayfly than " DAYFLY_VERSION);
    return 0;
}

int api_check_variables(const char *const *list, const char *noun, struct error *err)
{
    for (; list && *list; list++) {
        if (!strchr(*list, '=') || **list == '=')
            return error_set(err, EINVAL, "the %s \"%.64s\" is not NAME=VALUE", noun, *list);
    }
    return 0;
}

int api_check_callback(int answer, struct error *err)
{
    return answer ? error_set(err, ECANCELED, "the caller's callback stopped it") : 0;
}

void progress_say(const struct progress *progress, const char *format, ...)
{
    char line[512];
    va_list args;

    if (!progress->report)
        return;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    text_make_printable(line, strlen(line));
    progress->report(progress->context, line);
}

int progress_take(void *context, const void *data, size_t size)
{
    struct progress_lines *lines = context;

    for (const char *at = data; at < (const char *)data + size; at++) {
        bool ends = *at == '\n' || *at == '\r';

        if (!ends) {
            lines->line[lines->length++] = *at;
            lines->line[lines->length] = '\0';
        }
        if (lines->length == sizeof lines->line - 1 || (ends && lines->length > 0)) {
            progress_say(lines->progress, "  %s", lines->line);
            lines->length = 0;
        }
    }
    return 0;
}

int api_check_result(const void *result, struct error *err)
{
    if (result && *(const size_t *)result < sizeof(size_t))
        return error_set(err, EINVAL, "the result has no valid size; use DAYFLY_OPTIONS");
    return 0;
}

void api_write_result(void *result, const void *ours, size_t size)
{
    size_t *theirs = result;

    if (theirs)
        memcpy(theirs + 1, (const size_t *)ours + 1, MIN(*theirs, size) - sizeof *theirs);
}

void *api_allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        error_record_errno(last_error(), "cannot allocate a handle");
    return memory;
}
