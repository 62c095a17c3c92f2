#include "guest/strings.h"

#include <errno.h>
#include <string.h>

size_t strings_count(struct strings strings)
{
    size_t count = 0;

    for (const char *at = strings.next; at < strings.end; at++)
        count += *at == '\0';
    return count;
}

char *strings_next(struct strings *strings)
{
    char *string = strings->next;

    if (string == strings->end)
        return NULL;
    strings->next += strlen(string) + 1;
    return string;
}

int strings_open(struct strings *strings, const struct frame *frame, struct error *err)
{
    *strings = (struct strings){(char *)frame->data, (char *)frame->data + frame->size};
    if (frame->size > 0 && strings->end[-1] != '\0')
        return error_set(err, EPROTO, "a list of strings is cut short");
    return 0;
}
