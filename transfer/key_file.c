#include "transfer/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int key_file_parse(struct bundle_key *key, const void *text, size_t size, struct error *err)
{
    const char *at = text, *end = at + size;
    struct bundle_key found = {""};
    size_t count = 0;

    if (size >= strlen(BYTE_ORDER_MARK) &&
        memcmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        at += strlen(BYTE_ORDER_MARK);
    for (; at < end && *at; at++) {
        if (strchr(" \t\r\n", *at))
            continue;
        if (count == KEY_FILE_DIGITS || !strchr("0123456789abcdefABCDEF", *at))
            break;
        found.digits[count++] = (char)(*at | ('a' - 'A'));
    }
    if (at < end || count < KEY_FILE_DIGITS)
        return error_set(err, EINVAL, "it must hold %d hexadecimal digits, and nothing else",
                         KEY_FILE_DIGITS);
    *key = found;
    return 0;
}

int key_file_read(struct bundle_key *key, const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    *key = (struct bundle_key){""};
    if (!path || (file_read(AT_FDCWD, path, KEY_FILE_SIZE_MAX, &text, err) == 0 &&
                  key_file_parse(key, text.data, text.size, err) == 0))
        return 0;
    err->code = EINVAL;
    error_record_context(err, "the key file");
    return error_hint(err, "\"openssl rand -hex 32\" makes a key");
}
