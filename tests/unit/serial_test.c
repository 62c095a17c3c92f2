#include "vmm/serial.h"

#include <linux/serial_reg.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "tests/unit/test.h"

static struct serial serial;
static int console;

static void open_port(void)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    console = ends[0];
    assert_ok(serial_open(&serial, ends[1], &err));
}

static bool was_raised(int fd)
{
    eventfd_t count;

    return eventfd_read(fd, &count) == 0;
}

static int cause(void)
{
    return serial_read(&serial, UART_IIR) & (UART_IIR_ID | UART_IIR_NO_INT);
}

static void type(const char *text)
{
    serial_input(&serial, (const uint8_t *)text, strlen(text));
}

TEST(only_transmitted_bytes_reach_the_console)
{
    open_port();
    serial_write(&serial, UART_TX, 'a');
    serial_write(&serial, UART_LCR, UART_LCR_DLAB);
    serial_write(&serial, UART_DLL, 'b');
    ck_assert_int_eq(serial_read(&serial, UART_DLL), 'b');
    serial_write(&serial, UART_LCR, UART_LCR_WLEN8);
    serial_write(&serial, UART_TX, 'c');
    ck_assert_str_eq(receive_text(console), "ac");
}

TEST(in_loopback_bytes_and_control_lines_come_back)
{
    open_port();
    serial_write(&serial, UART_MCR, UART_MCR_LOOP | UART_MCR_OUT2 | UART_MCR_RTS);
    ck_assert_int_eq(serial_read(&serial, UART_MSR), UART_MSR_DCD | UART_MSR_CTS);
    serial_write(&serial, UART_TX, 'a');
    ck_assert_int_eq(serial_read(&serial, UART_RX), 'a');
    ck_assert_str_eq(receive_text(console), "");
}

TEST(input_interrupts_only_once_that_is_enabled)
{
    open_port();
    type("a");
    ck_assert(!was_raised(serial.interrupt_fd) && cause() == UART_IIR_NO_INT);
    serial_write(&serial, UART_IER, UART_IER_RDI);
    ck_assert(was_raised(serial.interrupt_fd) && cause() == UART_IIR_RDI);
    ck_assert_int_eq(serial_read(&serial, UART_RX), 'a');
    ck_assert_int_eq(cause(), UART_IIR_NO_INT);
}

TEST(the_transmit_interrupt_waits_behind_input_and_is_seen_once)
{
    open_port();
    serial_write(&serial, UART_IER, UART_IER_RDI | UART_IER_THRI);
    type("a");
    ck_assert_int_eq(cause(), UART_IIR_RDI);
    serial_read(&serial, UART_RX);
    ck_assert_int_eq(cause(), UART_IIR_THRI);
    ck_assert_int_eq(cause(), UART_IIR_NO_INT);
    serial_write(&serial, UART_TX, 'b');
    ck_assert_int_eq(cause(), UART_IIR_THRI);
}

TEST(input_is_bounded_and_room_is_announced_when_it_runs_empty)
{
    uint8_t input[2 * SERIAL_INPUT_MAX];

    open_port();
    serial.room_fd = eventfd(0, EFD_NONBLOCK);
    random_fill(1, input, sizeof input);
    serial_input(&serial, input, sizeof input);
    ck_assert_uint_eq(serial_input_room(&serial), 0);
    for (int i = 0; i < SERIAL_INPUT_MAX; i++) {
        ck_assert(serial_read(&serial, UART_LSR) & UART_LSR_DR && !was_raised(serial.room_fd));
        ck_assert_int_eq(serial_read(&serial, UART_RX), input[i]);
    }
    ck_assert(!(serial_read(&serial, UART_LSR) & UART_LSR_DR) && was_raised(serial.room_fd));
}

static int save_and_restore(void)
{
    struct state_writer writer = {0};

    serial_save(&serial, &writer);
    open_port();

    AUTO(state_reader_free) struct state_reader reader = state_reread(&writer);
    return serial_restore(&serial, &reader, &err);
}

TEST(unread_input_and_its_interrupt_survive_a_restore)
{
    open_port();
    serial_write(&serial, UART_IER, UART_IER_RDI);
    type("a");
    assert_ok(save_and_restore());
    ck_assert(was_raised(serial.interrupt_fd));
    ck_assert_int_eq(serial_read(&serial, UART_RX), 'a');
}

TEST(a_saved_count_beyond_the_buffer_is_refused)
{
    open_port();
    serial.registers.input_count = SERIAL_INPUT_MAX;
    assert_ok(save_and_restore());
    serial.registers.input_count++;
    assert_fails(save_and_restore(), EBADMSG, "serial port is corrupt");
}
