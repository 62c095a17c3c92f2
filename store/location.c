#include "store/location.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

static int refuse(const char *reason, struct error *err)
{
    error_record(err, EINVAL, "the URL %s", reason);
    return error_hint(err, "write s3://BUCKET/FOLDER/NAME or file:///FOLDER/NAME");
}

bool location_is_url(const char *text)
{
    return strstr(text, "://") != NULL;
}

/* An object's key goes into S3 requests unescaped, so it may not contain anything that a client or
 * a server would rewrite. */
static int take_bucket(struct location *location, const char **rest, struct error *err)
{
    size_t length = strcspn(*rest, "/");

    if (strchr(*rest, '@'))
        return refuse("has an '@', but credentials belong in the AWS variables", err);
    if (!text_format(location->bucket, sizeof location->bucket, "%.*s", (int)length, *rest) ||
        !text_is_name(location->bucket, sizeof location->bucket, "._-") || **rest == '.')
        return refuse("names no bucket", err);
    *rest = (*rest)[length] ? *rest + length : "/";
    if (!text_is_name(*rest, LOCATION_URL_MAX, "._-/") || strstr(*rest, "//") ||
        strstr(*rest, "/."))
        return refuse("may have only letters, digits and \"._-\" in each part, and no '.' first",
                      err);
    return 0;
}

int location_parse(struct location *location, const char *url, const char *name, struct error *err)
{
    const char *path;

    *location = (struct location){0};
    if (!url || !text_is_printable(url, LOCATION_URL_MAX))
        return refuse("is too long, or is not plain text", err);
    if ((path = text_after(url, "s3://")))
        TRY(take_bucket(location, &path, err));
    else if (!(path = text_after(url, "file://")))
        return refuse("starts with neither s3:// nor file://", err);
    if (path[0] != '/')
        return refuse("needs a whole path, and so three slashes", err);

    const char *last = strrchr(path, '/') + 1;
    if (!last[0] && !name)
        return refuse("must end in a name", err);
    TRY(home_check_name(last[0] ? last : name, "place in a store", err));
    text_copy(location->name, sizeof location->name, last[0] ? last : name);
    text_format(location->folder, sizeof location->folder, "%.*s", (int)(last - path), path);
    text_format(location->url, sizeof location->url, "%s://%s%s%s",
                location->bucket[0] ? "s3" : "file", location->bucket, location->folder,
                location->name);
    return 0;
}
