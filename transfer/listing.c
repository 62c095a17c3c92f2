#include "transfer/listing.h"

#include <expat.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

#define ROOT "/ListBucketResult"

struct page {
    XML_Parser parser;
    object_fn *visit;
    void *context;
    struct error *err;
    bool failed;

    char path[256]; /* the open elements, each after a slash */
    char text[LISTING_TEXT_MAX + 1];
    size_t length;

    char key[LISTING_TEXT_MAX + 1];
    struct object object;
    bool has_size, has_time;
    bool is_last, has_more;
    char *next;
};

static int refuse(struct page *page, const char *reason)
{
    return error_set(page->err, EBADMSG, "the store's listing is refused: %s", reason);
}

static void stop_if_failed(struct page *page, int result)
{
    if (result < 0) {
        page->failed = true;
        XML_StopParser(page->parser, XML_FALSE);
    }
}

static int take_key(struct page *page)
{
    text_copy(page->key, sizeof page->key, page->text);
    return 0;
}

static int take_size(struct page *page)
{
    page->has_size = text_to_number(page->text, INT64_MAX, &page->object.size);
    return 0;
}

static int take_time(struct page *page)
{
    struct tm time = {0};
    const char *rest = strptime(page->text, "%Y-%m-%dT%H:%M:%S", &time);

    page->has_time = rest && strcmp(rest + strspn(rest, ".0123456789"), "Z") == 0;
    page->object.written = timegm(&time);
    return 0;
}

static int take_object(struct page *page)
{
    if (!page->key[0] || !page->has_size || !page->has_time)
        return refuse(page, "an object lacks its key, its size or its time");
    page->object.key = page->key;
    TRY(page->visit(page->context, &page->object, page->err));
    page->key[0] = '\0';
    page->has_size = page->has_time = false;
    return 0;
}

static int take_folder(struct page *page)
{
    if (page->length == 0 || page->text[page->length - 1] != '/')
        return refuse(page, "a folder does not end in a slash");
    return page->visit(page->context, &(struct object){page->text}, page->err);
}

static int take_truncation(struct page *page)
{
    page->is_last = strcmp(page->text, "false") == 0;
    page->has_more = strcmp(page->text, "true") == 0;
    return 0;
}

static int take_token(struct page *page)
{
    text_copy(page->next, LISTING_TEXT_MAX + 1, page->text);
    return 0;
}

static const struct {
    const char *path;
    int (*take)(struct page *page);
} elements[] = {
    {ROOT "/Contents/Key", take_key},
    {ROOT "/Contents/Size", take_size},
    {ROOT "/Contents/LastModified", take_time},
    {ROOT "/Contents", take_object},
    {ROOT "/CommonPrefixes/Prefix", take_folder},
    {ROOT "/IsTruncated", take_truncation},
    {ROOT "/NextContinuationToken", take_token},
};

static void clear_text(struct page *page)
{
    page->length = 0;
    page->text[0] = '\0';
}

/* Expat may call a handler or two after it has been stopped, so each of them checks `failed`. */
static void on_start(void *context, const char *name, const char **attributes)
{
    struct page *page = context;

    (void)attributes;
    clear_text(page);
    if (!page->failed && !text_append(page->path, sizeof page->path, "/%s", name))
        stop_if_failed(page, refuse(page, "it is nested too deeply"));
}

static void on_text(void *context, const char *text, int length)
{
    struct page *page = context;

    if (page->failed)
        return;
    if ((size_t)length > LISTING_TEXT_MAX - page->length) {
        stop_if_failed(page, refuse(page, "a value is too long"));
        return;
    }
    memcpy(page->text + page->length, text, (size_t)length);
    page->length += (size_t)length;
    page->text[page->length] = '\0';
}

static void on_end(void *context, const char *name)
{
    struct page *page = context;

    if (page->failed)
        return;
    for (size_t i = 0; i < ARRAY_LEN(elements); i++) {
        if (strcmp(elements[i].path, page->path) == 0)
            stop_if_failed(page, elements[i].take(page));
    }
    page->path[strlen(page->path) - strlen(name) - 1] = '\0';
    clear_text(page);
}

/* A document type is refused, so that there are no entities to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name;
    (void)system;
    (void)public;
    (void)has_subset;
    stop_if_failed(context, refuse(context, "it has a document type"));
}

static int parse(struct page *page, const void *text, size_t size)
{
    if (size > LISTING_SIZE_MAX)
        return refuse(page, "it is too large");
    XML_SetUserData(page->parser, page);
    XML_SetElementHandler(page->parser, on_start, on_end);
    XML_SetCharacterDataHandler(page->parser, on_text);
    XML_SetStartDoctypeDeclHandler(page->parser, on_doctype);

    enum XML_Status status = XML_Parse(page->parser, text, (int)size, XML_TRUE);
    if (page->failed)
        return -1;
    if (status != XML_STATUS_OK)
        return refuse(page, XML_ErrorString(XML_GetErrorCode(page->parser)));
    if (page->is_last)
        page->next[0] = '\0';
    else if (!page->has_more || !page->next[0])
        return refuse(page, "it neither ends nor says where it goes on");
    return 0;
}

int listing_parse(const void *text, size_t size, object_fn *visit, void *context,
                  char next[LISTING_TEXT_MAX + 1], struct error *err)
{
    struct page page = {XML_ParserCreate(NULL), visit, context, err, .next = next};

    next[0] = '\0';
    if (!page.parser)
        return error_set(err, ENOMEM, "out of memory");

    int result = parse(&page, text, size);
    XML_ParserFree(page.parser);
    return result;
}
