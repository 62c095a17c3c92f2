#include "vmm/serial.h"

#include <errno.h>
#include <linux/serial_reg.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/io.h"

#define INTERRUPTS_KNOWN 0x0f
#define FIFO_ENABLED 0xc0

int serial_open(struct serial *serial, int output_fd, struct error *err)
{
    *serial = (struct serial){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .registers = {.line_control = UART_LCR_WLEN8, .divisor = {1}},
        .output_fd = output_fd,
        .interrupt_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .room_fd = -1,
    };
    return serial->interrupt_fd < 0 ? error_errno(err, "cannot create the serial port") : 0;
}

void serial_close(struct serial *serial)
{
    fd_close(&serial->interrupt_fd);
}

static uint8_t interrupt_cause(const struct serial_registers *registers)
{
    if (registers->interrupt_enable & UART_IER_RDI && registers->input_count > 0)
        return UART_IIR_RDI;
    if (registers->interrupt_enable & UART_IER_THRI && registers->transmit_interrupt)
        return UART_IIR_THRI;
    return UART_IIR_NO_INT;
}

static void interrupt_if_due(const struct serial *serial)
{
    if (interrupt_cause(&serial->registers) != UART_IIR_NO_INT)
        event_raise(serial->interrupt_fd);
}

static void add_input(struct serial_registers *registers, const uint8_t *data, size_t size)
{
    size = MIN(size, (size_t)SERIAL_INPUT_MAX - registers->input_count);
    memcpy(registers->input + registers->input_count, data, size);
    registers->input_count += (uint8_t)size;
}

static uint8_t take_input(struct serial *serial)
{
    struct serial_registers *registers = &serial->registers;
    uint8_t byte = registers->input[0];

    if (registers->input_count == 0)
        return 0;
    serial->counts[SERIAL_READ]++;
    memmove(registers->input, registers->input + 1, --registers->input_count);
    if (registers->input_count == 0 && serial->room_fd >= 0)
        event_raise(serial->room_fd);
    return byte;
}

/* In loopback mode, the status lines mirror the control lines. Drivers probe for that. */
static uint8_t modem_status(uint8_t control)
{
    if (!(control & UART_MCR_LOOP))
        return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    return (control & UART_MCR_DTR ? UART_MSR_DSR : 0) |
           (control & UART_MCR_RTS ? UART_MSR_CTS : 0) |
           (control & UART_MCR_OUT1 ? UART_MSR_RI : 0) |
           (control & UART_MCR_OUT2 ? UART_MSR_DCD : 0);
}

static bool is_divisor(const struct serial_registers *registers, unsigned offset)
{
    return registers->line_control & UART_LCR_DLAB && offset <= UART_DLM;
}

static uint8_t read_register(struct serial *serial, unsigned offset)
{
    struct serial_registers *registers = &serial->registers;
    uint8_t cause = interrupt_cause(registers);

    if (is_divisor(registers, offset))
        return registers->divisor[offset];
    switch (offset) {
    case UART_RX:
        return take_input(serial);
    case UART_IER:
        return registers->interrupt_enable;
    case UART_IIR:
        if (cause == UART_IIR_THRI)
            registers->transmit_interrupt = false;
        return cause | FIFO_ENABLED;
    case UART_LCR:
        return registers->line_control;
    case UART_MCR:
        return registers->modem_control;
    case UART_LSR:
        return UART_LSR_TEMT | UART_LSR_THRE | (registers->input_count > 0 ? UART_LSR_DR : 0);
    case UART_MSR:
        return modem_status(registers->modem_control);
    default:
        return registers->scratch;
    }
}

uint8_t serial_read(struct serial *serial, unsigned offset)
{
    pthread_mutex_lock(&serial->lock);
    uint8_t value = read_register(serial, offset);
    pthread_mutex_unlock(&serial->lock);
    return value;
}

/* Returns true if the value is a byte that must be written to the output. */
static bool write_register(struct serial *serial, unsigned offset, uint8_t value)
{
    struct serial_registers *registers = &serial->registers;
    bool looped = registers->modem_control & UART_MCR_LOOP;

    if (is_divisor(registers, offset)) {
        registers->divisor[offset] = value;
    } else if (offset == UART_TX || offset == UART_IER) {
        if (offset == UART_IER)
            registers->interrupt_enable = value & INTERRUPTS_KNOWN;
        else if (looped)
            add_input(registers, &value, 1);
        registers->transmit_interrupt = true; /* the transmitter is always empty */
        interrupt_if_due(serial);
        return offset == UART_TX && !looped;
    } else if (offset == UART_LCR) {
        registers->line_control = value;
    } else if (offset == UART_MCR) {
        registers->modem_control = value;
    } else if (offset == UART_SCR) {
        registers->scratch = value;
    }
    return false;
}

static bool is_within_limit(struct serial *serial)
{
    if (!limiter_limits(&serial->limiter))
        return true;

    int64_t now = clock_now();
    if (limiter_ready_at(&serial->limiter) > now) {
        serial->counts[SERIAL_OVER_LIMIT]++;
        return false;
    }
    limiter_charge(&serial->limiter, 1, now);
    return true;
}

void serial_write(struct serial *serial, unsigned offset, uint8_t value)
{
    pthread_mutex_lock(&serial->lock);
    bool output = write_register(serial, offset, value) && is_within_limit(serial);
    pthread_mutex_unlock(&serial->lock);

    /* A failed write is only counted, so that the guest keeps running without its console. */
    if (output)
        serial->counts[write(serial->output_fd, &value, 1) == 1 ? SERIAL_WRITTEN : SERIAL_LOST]++;
}

size_t serial_input_room(struct serial *serial)
{
    pthread_mutex_lock(&serial->lock);
    size_t room = SERIAL_INPUT_MAX - serial->registers.input_count;
    pthread_mutex_unlock(&serial->lock);
    return room;
}

void serial_input(struct serial *serial, const uint8_t *data, size_t size)
{
    pthread_mutex_lock(&serial->lock);
    add_input(&serial->registers, data, size);
    interrupt_if_due(serial);
    pthread_mutex_unlock(&serial->lock);
}

void serial_save(const struct serial *serial, struct state_writer *writer)
{
    state_put(writer, "UART", &serial->registers, sizeof serial->registers);
}

int serial_restore(struct serial *serial, struct state_reader *reader, struct error *err)
{
    TRY(state_get(reader, "UART", &serial->registers, sizeof serial->registers, err));
    if (serial->registers.input_count > SERIAL_INPUT_MAX)
        return error_set(err, EBADMSG, "the state of the serial port is corrupt");
    interrupt_if_due(serial);
    return 0;
}
