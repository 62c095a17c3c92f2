/* The metadata service's store, tokens and HTTP. */
#include "base/clock.h"
#include "base/text.h"
#include "tests/unit/test.h"
#include "vmm/mmds/service.h"

#define DATA "{\"z\":{\"b\":\"x\\u0000y\",\"a\":{}},\"list\":[\"first\",0.1],\"a/b~\":\"odd\"}"
#define LINE(method, path) method " " path " HTTP/1.1\r\n"
#define GET(path) LINE("GET", path) "\r\n"
#define GET_JSON(path) LINE("GET", path) "accept: application/json \r\n\r\n"
#define PUT_TOKEN(headers) LINE("PUT", "/latest/api/token") headers "\r\n"

static struct mmds mmds = {.size_max = 100};
static struct mmds_answer answer;

static int change(int (*how)(struct mmds *, json_t *, struct error *), const char *text)
{
    AUTO_JSON *data = json_parse_value(text, strlen(text), &err);

    return how(&mmds, data, &err);
}

static const char *ask(const char *request)
{
    static char text[KIB];

    ck_assert_uint_gt(mmds_answer(&mmds, request, strlen(request), &answer), 0);
    text_make_printable(memcpy(text, answer.text, answer.size), answer.size);
    text[answer.size] = '\0';
    free(answer.text);
    return text;
}

static const char *body_of(const char *text)
{
    return strstr(text, "????") + 4;
}

/* What is not printable shows as '?'. */
static const struct {
    const char *request, *status, *body;
} exchanges[] = {
    {GET("/"), "200", "a/b~?list?z/"},
    {GET("//z//"), "200", "a/?b"},
    {GET("/z/b"), "200", "x?y"},
    {GET("/a~1b~0"), "200", "odd"},
    {GET("http://169.254.169.254/list/0"), "200", "first"},
    {GET_JSON("/z"), "200", "{\"a\":{},\"b\":\"x\\u0000y\"}"},
    {GET_JSON("/list/1"), "200", "0.1"},
    {GET("/list/1"), "501"},
    {GET("/list/00"), "404"},
    {GET("/z/b/c"), "404"},
    {LINE("PUT", "/z") "\r\n", "404"},
    {LINE("POST", "/") "\r\n", "405"},
    {"nonsense\r\n", "400"},
    {PUT_TOKEN(""), "400"},
    {PUT_TOKEN("X-metadata-token-ttl-seconds: 0\r\n"), "400"},
    {PUT_TOKEN("X-metadata-token-ttl-seconds: 21601\r\n"), "400"},
    {PUT_TOKEN("X-metadata-token-ttl-seconds: 21600\r\n"), "200"},
    {PUT_TOKEN("X-metadata-token-ttl-seconds: 1\r\nx-forwarded-for: a\r\n"), "400"},
};

TEST_EACH(a_request_gets_its_answer, exchanges)
{
    assert_ok(change(mmds_put, DATA));

    const char *text = ask(exchanges[row].request);
    ck_assert_mem_eq(text + strlen("HTTP/1.1 "), exchanges[row].status, 3);
    if (exchanges[row].body)
        ck_assert_str_eq(body_of(text), exchanges[row].body);
}

TEST(a_request_is_answered_only_when_it_is_whole_or_can_never_be)
{
    static const char request[] = LINE("PUT", "http://host/") "Content-Length: 2\r\n\r\nab";
    static char endless[MMDS_REQUEST_MAX + 1];

    for (size_t size = 0; size < strlen(request); size++)
        ck_assert_uint_eq(mmds_answer(&mmds, request, size, &answer), 0);
    ask(request);
    ck_assert(!answer.is_last);
    ck_assert_mem_eq(ask(memset(endless, 'G', MMDS_REQUEST_MAX)), "HTTP/1.1 400", 12);
    ck_assert(answer.is_last);
}

static const char *ask_with(const char *token)
{
    char request[256];

    text_format(request, sizeof request,
                LINE("GET", "/list/0") "X-aws-ec2-metadata-token: %s\r\n\r\n", token);
    return ask(request);
}

TEST(version_2_needs_a_token_that_is_its_own_and_unchanged)
{
    struct mmds other = {0};
    char token[MMDS_TOKEN_SIZE];

    assert_ok(change(mmds_put, DATA));
    ck_assert(mmds_make_token(&other, deadline_in_ms(60000), token));
    ck_assert_str_eq(body_of(ask_with(token)), "first");
    mmds.needs_token = true;
    ck_assert_mem_eq(ask(GET("/list/0")), "HTTP/1.1 401", 12);
    ck_assert_mem_eq(ask_with(token), "HTTP/1.1 401", 12);

    text_copy(token, sizeof token, body_of(ask(PUT_TOKEN("X-metadata-token-ttl-seconds: 60\r\n"))));
    for (size_t i = 0; i < strlen(token); i++) {
        char right = token[i];

        token[i] = right == '0' ? '1' : '0';
        ck_assert_mem_eq(ask_with(token), "HTTP/1.1 401", 12);
        token[i] = right;
    }
    ck_assert_str_eq(body_of(ask_with(token)), "first");
}

TEST(a_token_expires)
{
    int64_t expiry = deadline_in_ms(1000);
    char token[MMDS_TOKEN_SIZE];

    ck_assert(mmds_make_token(&mmds, expiry, token));
    ck_assert(mmds_token_is_valid(&mmds, token, expiry - 1));
    ck_assert(!mmds_token_is_valid(&mmds, token, expiry));
}

TEST(a_patch_that_is_too_large_changes_nothing)
{
    assert_ok(change(mmds_put, DATA));
    assert_fails(change(mmds_patch, "{\"z\":{\"b\":null,\"c\":" DATA "}}"), EFBIG, "limit is 100");
    ck_assert_ptr_nonnull(mmds_find(&mmds, "/z/b"));
    assert_ok(change(mmds_patch, "{\"z\":{\"b\":null}}"));
    ck_assert(!mmds_find(&mmds, "/z/b") && mmds_find(&mmds, "/z/a"));
}
