/* What the broker says when an upload ends early. The library's dayfly_write is replaced by one
 * that only reads its source, and fails as the real one does if the source fails. */
#include "sandbox/api.h"
#include "service/broker/call.h"
#include "tests/unit/test.h"

static struct call call;

int fake_write(dayfly_sandbox *sandbox, const char *path,
               const struct dayfly_write_options *options) __asm__("__wrap_dayfly_write");

int fake_write(dayfly_sandbox *sandbox, const char *path,
               const struct dayfly_write_options *options)
{
    const void *data;
    int64_t size;

    (void)sandbox, (void)path;
    while ((size = options->next(options->context, &data)) > 0)
        continue;
    return api_check_callback(size < 0, last_error());
}

/* Sends five bytes and hangs up, with or without saying that the file is complete. */
static int upload(bool is_complete)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    struct link front = {ends[1], .socket = -1};
    assert_ok(link_send(&front, LINK_DATA, "hello", 5, &err));
    if (is_complete)
        assert_ok(link_send(&front, LINK_END, NULL, 0, &err));
    link_close(&front);

    call = (struct call){.link = {ends[0], .socket = -1}, .request.path = "/srv/f"};
    int result = call_write_file(&call);
    err = *last_error();
    return result;
}

TEST(a_complete_upload_reports_its_size)
{
    assert_ok(upload(true));
    ck_assert_int_eq(json_get_integer(call.result, "bytes"), 5);
}

TEST(an_upload_that_breaks_off_says_how_far_it_came_and_what_to_do)
{
    assert_fails(upload(false), ECANCELED,
                 "the upload broke off after 5 bytes, and /srv/f is unchanged; send it again");
}
