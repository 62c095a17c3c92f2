/* Writes a script into a fresh sandbox, and runs it. Build with: cc example.c -ldayfly */
#include <dayfly.h>
#include <stdio.h>
#include <string.h>

static int print(void *stream, const void *data, size_t size)
{
    return fwrite(data, 1, size, stream) != size;
}

int main(void)
{
    const char *script = "echo $((6 * 7)) from $PWD\n";
    const char *argv[] = {"sh", "answer.sh", NULL};
    struct dayfly_create_options creation = DAYFLY_OPTIONS(dayfly_create_options);
    struct dayfly_exec_options command = DAYFLY_OPTIONS(dayfly_exec_options);
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    creation.flags = DAYFLY_CREATE_ATTACHED; /* closing the handle destroys it */
    command.argv = argv;
    command.timeout_ms = 60000;
    command.on_stdout = print;
    command.context = stdout;

    dayfly_sandbox *sandbox = dayfly_create(&creation);
    if (!sandbox || dayfly_write_file(sandbox, "answer.sh", script, strlen(script), 0644) < 0 ||
        dayfly_exec(sandbox, &command, &result) < 0) {
        fprintf(stderr, "%s\n", dayfly_error_message());
        result.status = 1;
    }
    dayfly_close(sandbox);
    return result.status;
}
