#include "service/front/paths.h"

#include <string.h>

#include "base/text.h"

int path_match(const char *pattern, const char *path, char (*parts)[PART_MAX])
{
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;

        if (length == 0)
            return -1;
        if (*pattern == '*')
            text_format(*parts++, PART_MAX, "%.*s", (int)length, path);
        path += length;
    }
    return (unsigned char)*path;
}
