/* Fuzzes the parser of store URLs. An accepted URL must produce object keys that need no escaping,
 * and must parse to the same result a second time. */
#include "store/location.h"
#include "tests/fuzz/fuzz.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void fuzz_start(void)
{
    fuzz_seed_text("s3://bucket/a/b/name");
    fuzz_seed_text("s3://bucket");
    fuzz_seed_text("s3://key:secret@bucket/../name");
    fuzz_seed_text("file:///a b/");
}

static bool has_only(const char *text, const char *allowed)
{
    return !text[strspn(text, allowed)];
}

void fuzz_one(struct input input)
{
    AUTO_FREE char *url = strndup((const char *)input.data, input.size);
    struct location location, again;
    struct error err;

    if (location_parse(&location, url, "given", &err) < 0)
        return;
    MUST(location.name[0] && location.name[0] != '.' && has_only(location.name, PLAIN));
    MUST(location.folder[0] == '/' && !strrchr(location.folder, '/')[1]);
    MUST(!location.bucket[0] == (strncmp(url, "file://", strlen("file://")) == 0));
    MUST(strncmp(location.url, url, strlen(url)) == 0);
    if (location.bucket[0]) {
        MUST(location.bucket[0] != '.' && has_only(location.bucket, PLAIN));
        MUST(has_only(location.folder, PLAIN "/") && !strstr(location.folder, "/."));
    }
    MUST(location_parse(&again, location.url, NULL, &err) == 0);
    MUST(strcmp(again.url, location.url) == 0 && strcmp(again.folder, location.folder) == 0);
}
