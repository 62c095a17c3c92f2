#include "net/proxy.h"

#include "tests/unit/test.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static struct proxy proxy;
static struct handshake handshake;

static const struct {
    const char *url, *result;
} urls[] =
    {
        {"http://Proxy.Example", "http://proxy.example:80"},
        {"HTTP://192.0.2.1:3128/", "http://192.0.2.1:3128"},
        {"socks5h://a%40b:secret@proxy", "socks5://a@b@proxy:1080"},
        {"socks5://user:sec@ret@proxy:9", "socks5://user@proxy:9"},
},
  faults[] = {
      {"user:secret@proxy:3128", "starts with"},
      {"https://user:secret@proxy", "starts with"},
      {"http://user:secret%4@proxy", "badly escaped"},
      {"http://user:secret%00@proxy", "badly escaped"},
      {"http://user:secret", "names a host"},
      {"http://user:secret@*.example", "names a host"},
      {"http://user:secret@192.0.2.0/24", "names a host"},
      {"http://user:secret@proxy/path", "names a host"},
};

TEST_EACH(a_url_is_read_and_shown_without_its_password, urls)
{
    char text[KIB];

    assert_ok(proxy_parse(&proxy, urls[row].url, &err));
    proxy_describe(&proxy, text, sizeof text);
    ck_assert_str_eq(text, urls[row].result);
}

TEST_EACH(a_bad_url_is_refused_and_not_quoted, faults)
{
    assert_fails(proxy_parse(&proxy, faults[row].url, &err), EINVAL, faults[row].result);
    ck_assert_ptr_null(strstr(err.message, "secret"));
}

static void start(const char *url)
{
    assert_ok(proxy_parse(&proxy, url, &err));
    handshake = (struct handshake){&proxy, IPV4(192, 0, 2, 7), 443};
}

static void expect(const uint8_t *wanted, size_t size)
{
    uint8_t message[PROXY_MESSAGE_MAX];

    ck_assert(!handshake.done);
    ck_assert_uint_eq(handshake_build_request(&handshake, message), size);
    ck_assert_mem_eq(message, wanted, size);
}

/* Feeds the handshake each prefix of a reply, then the whole reply with one extra byte. */
static void answer(const uint8_t *data, size_t size)
{
    for (size_t part = 0; part < size; part++)
        ck_assert_int_eq(handshake_read_reply(&handshake, data, part, &err), 0);
    ck_assert_int_eq(handshake_read_reply(&handshake, data, size + 1, &err), (ssize_t)size);
}

TEST(an_http_proxy_is_asked_for_the_address_with_the_credentials)
{
    start("http://Aladdin:open%20sesame@proxy");
    expect(BYTES("CONNECT 192.0.2.7:443 HTTP/1.1\r\nHost: 192.0.2.7:443\r\n"
                 "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n\r\n"));
    answer(BYTES("HTTP/1.0 200 Connection established\r\nVia: a\r\n\r\n"));
    ck_assert(handshake.done);
}

TEST(a_socks_proxy_without_a_login_takes_two_steps)
{
    start("socks5://proxy");
    expect(BYTES("\5\1\0"));
    answer(BYTES("\5\0"));
    expect(BYTES("\5\1\0\1\xc0\0\2\7\1\xbb"));
    answer(BYTES("\5\0\0\1\0\0\0\0\0\0"));
    ck_assert(handshake.done);
}

TEST(a_socks_proxy_gets_the_password_when_it_asks)
{
    start("socks5://me:word@proxy");
    expect(BYTES("\5\2\0\2"));
    answer(BYTES("\5\2"));
    expect(BYTES("\1\2me\4word"));
    answer(BYTES("\1\0"));
    expect(BYTES("\5\1\0\1\xc0\0\2\7\1\xbb"));
    answer(BYTES("\5\0\0\3\4host\0\0"));
    ck_assert(handshake.done);
}

static const struct {
    const char *url, *answer;
    int code;
    const char *message;
} refusals[] = {
    {"http://proxy", "HTTP/1.1 407 Who?\r\n\r\n", ECONNREFUSED, "answered 407"},
    {"http://proxy", "SSH-2.0-server\r\n\r\n", EPROTO, "does not speak HTTP"},
    {"http://proxy", "HTTP/1.1 2\xff\xff\r\n\r\n", EPROTO, "does not speak HTTP"},
    {"socks5://proxy", "\5\2", ECONNREFUSED, "refused the login"},
    {"socks5://me@proxy", "\5\xff", ECONNREFUSED, "refused the login"},
};

TEST_EACH(a_refusal_opens_no_tunnel, refusals)
{
    const char *text = refusals[row].answer;

    start(refusals[row].url);
    assert_fails(handshake_read_reply(&handshake, (const uint8_t *)text, strlen(text), &err),
                 refusals[row].code, refusals[row].message);
    ck_assert(!handshake.done);
}

TEST(an_endless_answer_is_refused)
{
    static const uint8_t endless[PROXY_ANSWER_MAX] = "HTTP/1.1 200 OK\r\n";

    start("http://proxy");
    ck_assert_int_eq(handshake_read_reply(&handshake, endless, sizeof endless - 1, &err), 0);
    assert_fails(handshake_read_reply(&handshake, endless, sizeof endless, &err), EPROTO,
                 "too long");
}
