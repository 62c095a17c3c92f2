#include "base/lines.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t"

char *lines_copy(const char *text, size_t size, struct error *err)
{
    char *copy = memchr(text, '\0', size) ? NULL : strndup(text, size);

    if (!copy) {
        error_record(err, EINVAL, "it is not UTF-8 text");
        error_record_hint(err, "save it as UTF-8, not as UTF-16");
    }
    return copy;
}

size_t lines_blank_width(const char *text)
{
    return text_after(text, "\xc2\xa0") ? 2 : *text && strchr(BLANKS, *text);
}

char *lines_trim(char *text)
{
    while (lines_blank_width(text))
        text += lines_blank_width(text);

    char *end = text;
    for (char *at = text; *at; at += MAX(lines_blank_width(at), 1))
        end = lines_blank_width(at) ? end : at + 1;
    *end = '\0';
    return text;
}

void lines_cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        if (*at == '#' && (at == text || strchr(BLANKS, at[-1])))
            *at = '\0';
        if (!*at)
            return;
    }
}

/* A byte order mark is skipped on every line, because concatenating files leaves one in the
 * middle. */
char *lines_next(char **text)
{
    char *line = *text;
    size_t length = strcspn(line, "\r\n");

    *text = line[length] ? line + length + 1 + (line[length] == '\r' && line[length + 1] == '\n')
                         : NULL;
    line[length] = '\0';
    return lines_trim(text_after(line, "\xef\xbb\xbf") ? line + 3 : line);
}
