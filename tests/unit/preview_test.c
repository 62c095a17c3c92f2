/* Which hosts are previews', and what of a request's headers a guest sees. */
#include "service/front/handlers.h"
#include "service/front/proxy.h"
#include "tests/unit/test.h"

#define ID "0123abcd-0000-4000-8000-0123456789ab"
#define OTHER_ID "99999999-0000-4000-8000-0123456789ab"
#define HOST "80-" ID ".localhost:7878"
#define TOKEN "0123456789abcdef0000000000112233445566778899aabbccddeeff"

static const struct {
    struct header given;
    const char *seen;
} headers[] = {
    {{"Accept", "*/*"}, "*/*"},
    {{"X-Request-Id", OTHER_ID}, OTHER_ID},
    {{"Origin", "http://" HOST}, "http://localhost:80"},
    {{"Referer", "https://" HOST "/a?b"}, "http://localhost:80/a?b"},
    {{"Origin", "http://" HOST ".evil.test"}, "null"},
    {{"Origin", "http://80-" OTHER_ID ".localhost:7878"}, "null"},
    {{"Referer", "http://80-" OTHER_ID ".localhost:7878/"}},
    {{"Referer", "http://" HOST "/?next=" HOST}},
    {{"Origin", "http://80-" TOKEN ".localhost:7878"}, "null"},
    {{"Referer", "http://80-" TOKEN ".localhost:7878/"}},
    {{"ETag", "1-" TOKEN "0.gz"}, "1-" TOKEN "0.gz"},
    {{"X-Forwarded-Host", HOST}},
    {{"Cookie", "a=0123ABCD-0000-4000-8000-0123456789AB"}},
    {{"X-" ID, "a"}},
    {{"Host", HOST}},
};

TEST_EACH(no_header_brings_a_sandboxs_id_in, headers)
{
    struct proxying proxying = {.inner = "localhost:80", .id = ID, .outer = HOST};
    char value[256];

    ck_assert_pstr_eq(proxy_scrub(&proxying, &headers[row].given, value, sizeof value) ? value
                                                                                       : NULL,
                      headers[row].seen);
}

TEST(whatever_looks_like_a_preview_is_kept_from_the_api)
{
    ck_assert(preview_claims(HOST) && preview_claims("x" ID ".other.test") &&
              preview_claims("80-0123abcd.localhost") && preview_claims("80-" TOKEN ".localhost"));
    ck_assert(!preview_claims("127.0.0.1:7878") && !preview_claims("api.example.com") &&
              !preview_claims("10-0-0-1.example.com"));
}
