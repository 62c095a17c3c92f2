#include "service/front/e2b/multipart.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "service/wire/fault.h"

#define DISPOSITION "\r\nContent-Disposition:"

static int refuse(const char *reason, struct error *err)
{
    return error_set(err, FAULT_INVALID, "the multipart body %s", reason);
}

/* Copies a parameter's value, which is a word or is in quotes, and returns what follows it. Returns
 * NULL if it does not fit. */
static const char *copy_value(const char *text, char *value, size_t size)
{
    bool is_quoted = *text == '"';
    size_t length = 0;

    for (text += is_quoted; *text && !strchr(is_quoted ? "\"\r" : "; \r", *text); text++) {
        text += is_quoted && text[0] == '\\' && (text[1] == '\\' || text[1] == '"');
        if (length + 1 == size)
            return NULL;
        value[length++] = *text;
    }
    value[length] = '\0';
    return text + (is_quoted && *text == '"');
}

/* Finds a parameter in a header's value, which ends at a NUL or a CR. Returns false if it is
 * missing or does not fit. */
static bool find_parameter(const char *text, const char *name, char *value, size_t size)
{
    char other[PATH_MAX];

    while (text && *(text += strcspn(text, ";\r")) == ';') {
        text += 1 + strspn(text + 1, " \t");

        size_t length = strcspn(text, "=;\r");
        if (text[length] != '=')
            continue;
        if (length == strlen(name) && strncasecmp(text, name, length) == 0)
            return copy_value(text + length + 1, value, size) != NULL;
        text = copy_value(text + length + 1, other, sizeof other);
    }
    return false;
}

/* Browsers and both SDKs write these three characters of a file's name in this way. */
static void unescape_name(char *name)
{
    for (const char *from = name; (*name = *from); name++) {
        bool is_escape =
            text_after(from, "%22") || text_after(from, "%0A") || text_after(from, "%0D");

        if (is_escape)
            *name = (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16);
        from += is_escape ? 3 : 1;
    }
}

static int fill(struct multipart *multipart, struct error *err)
{
    size_t kept = multipart->end - multipart->start;

    if (multipart->end == sizeof multipart->buffer) {
        memmove(multipart->buffer, multipart->buffer + multipart->start, kept);
        multipart->start = 0;
        multipart->end = kept;
    }

    ssize_t count = source_read(multipart->body, multipart->buffer + multipart->end,
                                sizeof multipart->buffer - multipart->end, err);
    if (count <= 0)
        return count < 0 ? -1 : refuse("ends before its last boundary", err);
    multipart->end += (size_t)count;
    return 0;
}

/* Holds back the bytes that could be the start of a delimiter. */
static ssize_t read_piece(struct source *part, const char **data, struct error *err)
{
    struct multipart *multipart = CONTAINER_OF(part, struct multipart, part);
    size_t length = strlen(multipart->delimiter);

    while (multipart->end - multipart->start < length)
        TRY(fill(multipart, err));
    *data = multipart->buffer + multipart->start;

    size_t size = multipart->end - multipart->start;
    const char *found = memmem(*data, size, multipart->delimiter, length);
    size = found ? (size_t)(found - *data) : size - (length - 1);
    multipart->start += size;
    return (ssize_t)size;
}

/* The buffer starts with a line end, so that the first delimiter looks like the others. */
int multipart_open(struct multipart *multipart, struct source *body, const char *content_type,
                   struct error *err)
{
    char boundary[MULTIPART_BOUNDARY_MAX + 1];

    if (!find_parameter(content_type, "boundary", boundary, sizeof boundary) || !boundary[0])
        return refuse("needs a boundary of 1 to 70 characters", err);
    text_format(multipart->delimiter, sizeof multipart->delimiter, "\r\n--%s", boundary);
    multipart->part = (struct source){read_piece};
    multipart->body = body;
    multipart->start = 0;
    multipart->end = (size_t)(stpcpy(multipart->buffer, "\r\n") - multipart->buffer);
    return 0;
}

/* The head starts with the line end of the delimiter before it. */
static int read_head(struct multipart *multipart, struct error *err)
{
    char *head, *end;
    char name[8];

    for (size_t searched = 0;;) {
        size_t size = MIN(multipart->end - multipart->start, MULTIPART_HEAD_MAX);

        head = multipart->buffer + multipart->start;
        if ((end = memmem(head + searched, size - searched, "\r\n\r\n", 4)))
            break;
        if (size == MULTIPART_HEAD_MAX)
            return refuse("has a part whose head is larger than 16 KiB", err);
        searched = size - MIN(size, 3);
        TRY(fill(multipart, err));
    }
    multipart->start += (size_t)(end + 4 - head);
    *end = '\0';

    const char *disposition = strcasestr(head, DISPOSITION);
    if (!disposition || strlen(head) != (size_t)(end - head))
        return refuse("has a part with no Content-Disposition, or with a NUL in its head", err);
    disposition += strlen(DISPOSITION);
    multipart->is_file =
        find_parameter(disposition, "name", name, sizeof name) && strcmp(name, "file") == 0;
    if (!find_parameter(disposition, "filename", multipart->filename, sizeof multipart->filename))
        multipart->filename[0] = '\0';
    unescape_name(multipart->filename);
    return 1;
}

int multipart_advance(struct multipart *multipart, struct error *err)
{
    const char *skipped;
    ssize_t size;

    while ((size = read_piece(&multipart->part, &skipped, err)) > 0)
        continue;
    TRY(size);
    multipart->part.rest_size = 0;
    multipart->start += strlen(multipart->delimiter);
    while (multipart->end - multipart->start < 2)
        TRY(fill(multipart, err));

    const char *next = multipart->buffer + multipart->start;
    if (memcmp(next, "--", 2) == 0)
        return 0;
    return memcmp(next, "\r\n", 2) == 0 ? read_head(multipart, err)
                                        : refuse("has its boundary within a part", err);
}
