/* A store in an S3 bucket. libcurl signs the requests. */
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "transfer/codec.h"
#include "transfer/credentials.h"
#include "transfer/listing.h"

#define ATTEMPTS_DEFAULT 6
#define ATTEMPTS_MAX 100
#define FIRST_PAUSE_MS 200
#define LONGEST_PAUSE_MS 10000
#define CONNECT_TIMEOUT_SECONDS 10L
#define SILENCE_SECONDS 60L
#define SHORT_TIMEOUT_SECONDS 5L
#define CORRECTIONS_MAX 3 /* how often one request may change its region or credentials */
#define QUERY_MAX (16 * KIB)
#define PAGES_MAX 65536 /* the most pages in one listing */

struct region {
    char name[64];
};

static struct {
    const struct location *location;
    struct profile profile;
    const char *endpoint; /* NULL for Amazon's */
    struct blob ca_bundle;
    uint64_t attempts;
    bool fails_fast;

    pthread_mutex_t lock; /* guards the region, which the store may correct */
    struct region region;
} s3 = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct request {
    const char *method, *key;
    const void *body;
    size_t size;
    struct buffer *into; /* may be NULL */
    const char *query;   /* if set, the request goes to the bucket and has no key */

    /* These describe the latest attempt. */
    CURL *curl;
    struct region region;
    struct credentials credentials;
    long status;
    char error_body[KIB]; /* the start of an error's body */
};

struct bucket_url {
    char text[KIB];
};

/* The bucket's name goes into the URL's path. At Amazon it goes into the host name instead, unless
 * Amazon's certificate could not cover that name. */
static struct bucket_url bucket_url_in(const char *region)
{
    const char *domain = text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    const char *bucket = s3.location->bucket;
    struct bucket_url url;

    if (s3.endpoint) {
        size_t length = strlen(s3.endpoint);

        text_format(url.text, sizeof url.text, "%.*s/%s",
                    (int)length - (s3.endpoint[length - 1] == '/'), s3.endpoint, bucket);
    } else if (strpbrk(bucket, "._")) {
        text_format(url.text, sizeof url.text, "https://s3.%s.%s/%s", region, domain, bucket);
    } else {
        text_format(url.text, sizeof url.text, "https://%s.s3.%s.%s", bucket, region, domain);
    }
    return url;
}

/* A region's name becomes part of a host name, so its characters are restricted. */
static bool is_region(const char *text)
{
    return text_is_name(text, sizeof(struct region) - 1, "-_");
}

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

static int settle_address(struct error *err)
{
    const char *region = aws_variable("AWS_REGION") ?: aws_variable("AWS_DEFAULT_REGION");
    const char *endpoint = aws_variable("AWS_ENDPOINT_URL_S3") ?: aws_variable("AWS_ENDPOINT_URL");
    const char *chosen = region ?: unless_empty(s3.profile.region) ?: "us-east-1";

    if (!is_region(chosen))
        return error_set(err, EINVAL, "%s is no region's name",
                         region ? "AWS_REGION" : "the profile's region");
    text_copy(s3.region.name, sizeof s3.region.name, chosen);
    if (!(s3.endpoint = endpoint ?: unless_empty(s3.profile.endpoint)))
        return 0;

    const char *rest = text_after(s3.endpoint, "https://") ?: text_after(s3.endpoint, "http://");
    if (!rest || !text_is_name(rest, 500, "._-:[]/"))
        return error_set(err, EINVAL, "%s must be a URL such as https://example.com:9000",
                         endpoint ? "AWS_ENDPOINT_URL" : "the profile's endpoint_url");
    return 0;
}

static int read_ca_bundle(struct error *err)
{
    const char *variable = aws_variable("AWS_CA_BUNDLE");
    const char *bundle = variable ?: unless_empty(s3.profile.ca_bundle);

    if (!bundle || file_read(AT_FDCWD, bundle, 4 * MIB, &s3.ca_bundle, err) == 0)
        return 0;
    err->code = EINVAL;
    return error_wrap(err, "%s", variable ? "AWS_CA_BUNDLE" : "the profile's ca_bundle");
}

static int open_bucket(const struct location *location, struct store_use use, struct error *err)
{
    const char *attempts = aws_variable("AWS_MAX_ATTEMPTS");

    s3.location = location;
    s3.attempts = ATTEMPTS_DEFAULT;
    if (attempts && (!text_to_number(attempts, ATTEMPTS_MAX, &s3.attempts) || s3.attempts == 0))
        return error_set(err, EINVAL, "AWS_MAX_ATTEMPTS must be from 1 to %d", ATTEMPTS_MAX);
    if ((s3.fails_fast = use.fails_fast))
        s3.attempts = 1;
    TRY(credentials_open(&s3.profile, use.fails_fast, use.cache, err));
    TRY(settle_address(err));
    TRY(read_ca_bundle(err));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, EIO, "cannot start libcurl");
    return confine_as_unique_user(err);
}

static bool has_succeeded(const struct request *request)
{
    return request->status / 100 == 2;
}

static size_t take_body(const char *data, size_t one, size_t size, void *context)
{
    struct request *request = context;
    struct buffer *into = request->into;

    (void)one;
    curl_easy_getinfo(request->curl, CURLINFO_RESPONSE_CODE, &request->status);
    if (!has_succeeded(request) || !into)
        return text_append(request->error_body, sizeof request->error_body, "%.*s", (int)size, data)
                   ? size
                   : 0;
    if (size > into->capacity - into->size)
        return 0;
    memcpy(into->data + into->size, data, size);
    into->size += size;
    return size;
}

/* Do not add an empty header to turn off one of libcurl's own: libcurl 7.88 would sign it, and not
 * send it. */
static struct curl_slist *make_headers(const struct request *request)
{
    const char *token = request->credentials.token;
    char text[CREDENTIALS_TOKEN_MAX + 32];

    text_format(text, sizeof text, "x-amz-content-sha256: %s",
                sha256_text(sha256_of(request->body ?: "", request->size)).text);

    struct curl_slist *headers = curl_slist_append(NULL, text);
    if (request->body)
        headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
    if (token[0] && text_format(text, sizeof text, "x-amz-security-token: %s", token))
        headers = curl_slist_append(headers, text);
    return headers;
}

/* Resetting the handle clears its options, but keeps its connection open. */
static void prepare(struct request *request, const struct curl_slist *headers)
{
    CURL *curl = request->curl;
    struct bucket_url bucket = bucket_url_in(request->region.name);
    char url[sizeof bucket + QUERY_MAX], signing[sizeof request->region + 16];

    curl_easy_reset(curl);
    if (request->query)
        text_format(url, sizeof url, "%s/?%s", bucket.text, request->query);
    else
        text_format(url, sizeof url, "%s%s%s", bucket.text, s3.location->folder, request->key);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    if (request->credentials.access_key[0]) {
        text_format(signing, sizeof signing, "aws:amz:%s:s3", request->region.name);
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing);
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->credentials.access_key);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->credentials.secret_key);
    }
    if (s3.ca_bundle.data) {
        struct curl_blob bundle = {s3.ca_bundle.data, s3.ca_bundle.size};

        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &bundle);
    }
}

struct element {
    char text[64];
};

/* Returns the text of an element in the store's error body. It is empty unless it is a plain
 * name. */
static struct element find_element(const struct request *request, const char *tag)
{
    const char *start = strstr(request->error_body, tag);
    struct element found = {""};

    if (start) {
        start += strlen(tag);
        text_format(found.text, sizeof found.text, "%.*s", (int)strcspn(start, "<"), start);
    }
    return text_is_name(found.text, sizeof found.text, "-_") ? found : (struct element){""};
}

/* The message repeats only the code from the store's error, because the rest can quote the
 * request. */
static int explain_status(const struct request *request, struct error *err)
{
    struct element element = find_element(request, "<Code>");
    const char *code = element.text;
    long status = request->status;

    bool may_pass = status >= 500 || status == 429 || strcmp(code, "RequestTimeout") == 0;
    bool absent = status == 404 && strcmp(code, "NoSuchBucket") != 0;
    error_record(err,
                 may_pass        ? EAGAIN
                 : absent        ? ENOENT
                 : status == 403 ? EKEYREJECTED
                                 : EIO,
                 "the store answered %ld%s%s", status, code[0] ? " " : "", code);
    if (status == 403)
        credentials_hint(err);
    else if (status / 100 == 3 || strcmp(code, "AuthorizationHeaderMalformed") == 0)
        error_record_hint(err, "set AWS_REGION to the bucket's region");
    return -1;
}

/* Sends the request once. Fails with EAGAIN if another attempt might succeed. */
static int attempt(const struct connection *connection, struct request *request, struct error *err)
{
    credentials_get(&request->credentials);
    pthread_mutex_lock(&s3.lock);
    request->region = s3.region;
    pthread_mutex_unlock(&s3.lock);
    request->status = 0;
    request->error_body[0] = '\0';
    if (request->into)
        request->into->size = 0;
    TRY(connection_check_deadline(connection, err));

    struct curl_slist *headers = make_headers(request);
    prepare(request, headers);
    if (s3.fails_fast || connection->deadline)
        curl_easy_setopt(request->curl, CURLOPT_TIMEOUT,
                         s3.fails_fast ? SHORT_TIMEOUT_SECONDS : (long)STORE_REQUEST_SECONDS);

    CURLcode result = curl_easy_perform(request->curl);
    curl_slist_free_all(headers);
    curl_easy_getinfo(request->curl, CURLINFO_RESPONSE_CODE, &request->status);
    if (request->status >= 300)
        return explain_status(request, err);
    if (result == CURLE_WRITE_ERROR)
        return error_set(err, EBADMSG, "it is too large");
    if (result == CURLE_OK)
        return 0;

    bool distrusted =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    error_record(err, distrusted ? EIO : EAGAIN, "cannot reach the store at %s%s: %s",
                 bucket_url_in(request->region.name).text, s3.location->folder,
                 curl_easy_strerror(result));
    return distrusted ? error_hint(err, "AWS_CA_BUNDLE names the certificates to trust") : -1;
}

/* Only the region's name is taken from the store, and never a URL: a request goes to no other host
 * than the endpoint, or Amazon's for that region. */
static bool correct_region(const struct request *request)
{
    struct element element = find_element(request, "<Region>");
    const char *region = element.text;
    struct curl_header *header;

    if (request->status / 100 != 3 && request->status != 400)
        return false;
    if (curl_easy_header(request->curl, "x-amz-bucket-region", 0, CURLH_HEADER, -1, &header) ==
        CURLHE_OK)
        region = header->value;
    if (!is_region(region) || strcmp(region, request->region.name) == 0)
        return false;
    pthread_mutex_lock(&s3.lock);
    text_copy(s3.region.name, sizeof s3.region.name, region);
    pthread_mutex_unlock(&s3.lock);
    return true;
}

/* Returns 1 if the store has refused credentials that have been replaced since, and else 0. */
static int correct_credentials(const struct request *request, struct error *err)
{
    static const char *const codes[] = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired",
                                        "InvalidAccessKeyId"};
    struct element code = find_element(request, "<Code>");

    for (size_t i = 0; i < ARRAY_LEN(codes); i++) {
        if (strcmp(code.text, codes[i]) == 0)
            return credentials_replace(&request->credentials, err);
    }
    return 0;
}

static int attempt_with_corrections(const struct connection *connection, struct request *request,
                                    struct error *err)
{
    for (int corrections = 0; attempt(connection, request, err) < 0; corrections++) {
        if (corrections == CORRECTIONS_MAX ||
            (!correct_region(request) && correct_credentials(request, err) <= 0))
            return -1;
    }
    return 0;
}

/* Sleeps for a random time between half of the full pause and all of it, so that many hosts do not
 * retry at once. */
static void back_off(uint64_t failures)
{
    int64_t full = MIN((int64_t)FIRST_PAUSE_MS << MIN(failures - 1, 16), LONGEST_PAUSE_MS);
    uint16_t random_bits = 0;

    io_random(&random_bits, sizeof random_bits);
    clock_sleep_ms(full / 2 + random_bits % (full / 2));
}

static int perform(struct connection *connection, struct request *request, struct error *err)
{
    if (!connection->handle && !(connection->handle = curl_easy_init()))
        return error_set(err, ENOMEM, "cannot start libcurl");
    request->curl = connection->handle;

    uint64_t failures = 0;
    int result;

    while ((result = attempt_with_corrections(connection, request, err)) < 0 &&
           err->code == EAGAIN && ++failures < s3.attempts)
        back_off(failures);
    if (result == 0 || err->code != EAGAIN)
        return result;
    err->code = EREMOTEIO;
    return error_hint(err, "a second try moves only what is left");
}

/* Amazon answers 403 for an absent object to whoever may not list the bucket. */
static int has(struct connection *connection, const char *key, struct error *err)
{
    struct request request = {"HEAD", key};

    if (perform(connection, &request, err) == 0)
        return 1;
    return request.status / 100 == 4 && request.status != 429 ? 0 : -1;
}

static int get(struct connection *connection, const char *key, struct buffer *into,
               struct error *err)
{
    return perform(connection, &(struct request){"GET", key, .into = into}, err);
}

static int put(struct connection *connection, const char *key, const void *data, size_t size,
               struct error *err)
{
    return perform(connection, &(struct request){"PUT", key, data, size}, err);
}

static int remove_object(struct connection *connection, const char *key, struct error *err)
{
    return perform(connection, &(struct request){"DELETE", key}, err) == 0 || err->code == ENOENT
               ? 0
               : -1;
}

/* libcurl 7.88 signs a query as it stands, so its parameters must be sorted and escaped. */
static int make_query(char query[QUERY_MAX], const char *prefix, const char *token,
                      struct error *err)
{
    char *escaped_prefix = curl_easy_escape(NULL, prefix, 0);
    char *escaped_token = curl_easy_escape(NULL, token, 0);
    bool made = escaped_prefix && escaped_token &&
                text_format(query, QUERY_MAX, "%s%s%sdelimiter=%%2F&list-type=2%s%s",
                            token[0] ? "continuation-token=" : "", escaped_token,
                            token[0] ? "&" : "", prefix[0] ? "&prefix=" : "", escaped_prefix);

    curl_free(escaped_prefix);
    curl_free(escaped_token);
    return made ? 0 : error_set(err, ENOMEM, "out of memory");
}

struct listing {
    char prefix[LISTING_TEXT_MAX]; /* relative to the top of the bucket */
    object_fn *visit;
    void *context;
};

static int visit_in_folder(void *context, const struct object *object, struct error *err)
{
    const struct listing *listing = context;
    struct object inside = *object;

    if (!text_after(object->key, listing->prefix))
        return error_set(err, EBADMSG, "the store has listed a key that was not asked for");
    inside.key += strlen(s3.location->folder + 1);
    return listing->visit(listing->context, &inside, err);
}

static int list(struct connection *connection, const char *prefix, object_fn *visit, void *context,
                struct error *err)
{
    AUTO_FREE uint8_t *memory = malloc(LISTING_SIZE_MAX);
    struct buffer page = {memory, 0, LISTING_SIZE_MAX};
    struct listing listing = {"", visit, context};
    char query[QUERY_MAX], token[LISTING_TEXT_MAX + 1] = "";

    if (!memory)
        return error_set(err, ENOMEM, "out of memory");
    text_format(listing.prefix, sizeof listing.prefix, "%s%s", s3.location->folder + 1, prefix);
    for (int pages = 0; pages < PAGES_MAX; pages++) {
        TRY(make_query(query, listing.prefix, token, err));
        if (perform(connection, &(struct request){"GET", .into = &page, .query = query}, err) < 0) {
            err->code = err->code == ENOENT ? EIO : err->code;
            return -1;
        }
        TRY(listing_parse(page.data, page.size, visit_in_folder, &listing, token, err));
        if (!token[0])
            return 0;
    }
    return error_set(err, EFBIG, "the store's listing has more than %d pages", PAGES_MAX);
}

static void disconnect(struct connection *connection)
{
    curl_easy_cleanup(connection->handle);
    connection->handle = NULL;
}

const struct store store_in_s3 = {open_bucket, has, get, put, remove_object, list, disconnect};
