/* Single-steps a program through qemu-user's stub. Its memory is read from the emulator's process, which is faster. */
#include "base/cursor.h"
#include "tests/truth/recorder.h"
#include "tests/truth/wire.h"
#include "tests/truth/zcmp.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/names.h>

#define GUEST_BASE 0x100000000000
#define GUEST_SIZE 0x100000000000
#define QUOTE(text) #text
#define QUOTED(macro) QUOTE(macro)

enum {
    GDB_SIGTRAP = 5,
    ENDED = -1,
    ARGUMENT_LIMIT = 32,
};

struct emulator {
    struct recorder *recorder;
    struct wire wire;
    struct machine_state state;
    struct buffer registers;        /* the last `g` reply */
    struct buffer before_load_link; /* and the one at the last load-linked instruction */
    struct shadow shadow;
};

static pid_t launch(char **command, char *socket_path)
{
    char *arguments[ARGUMENT_LIMIT] = {command[0], "-B", QUOTED(GUEST_BASE), "-g", socket_path};
    for (size_t i = 1; command[i] && i + 5 < ARGUMENT_LIMIT; i++)
        arguments[i + 4] = command[i];
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execv(arguments[0], arguments);
        err(127, "%s", arguments[0]);
    }
    return pid;
}

static struct wire connect_to_emulator(struct recorder *recorder, char **command)
{
    char directory[] = "/tmp/truth-XXXXXX";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/stub", (char *)must_have(mkdtemp(directory)));
    pid_t pid = launch(command, address.sun_path);
    int stub = socket(AF_UNIX, SOCK_STREAM, 0);
    while (connect(stub, (struct sockaddr *)&address, sizeof address) < 0) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            errx(1, "%s did not start", command[0]);
        usleep(5000);
    }
    unlink(address.sun_path);
    rmdir(directory);
    recorder_attach(recorder, pid, (struct range){GUEST_BASE, GUEST_BASE + GUEST_SIZE});
    return wire_open(stub);
}

static const char *ask(struct emulator *emulator, const char *packet)
{
    wire_send(&emulator->wire, packet);
    const char *reply = wire_receive(&emulator->wire);
    return reply ? reply : "X";
}

static void read_state(struct emulator *emulator)
{
    const struct cpu *cpu = emulator->recorder->cpu;
    buffer_truncate(&emulator->registers, 0);
    buffer_add_string(&emulator->registers, ask(emulator, "g"));
    for (int i = 0; i < emulator->recorder->register_count; i++) {
        struct displaced_register place = cpu_register_place(cpu, i);
        if ((place.offset + place.size) * 2 > emulator->registers.size)
            errx(1, "the stub's registers are too short");
        char digits[17] = {0};
        memcpy(digits, emulator->registers.data + place.offset * 2, place.size * 2);
        uint8_t bytes[8];
        bytes_store(bytes, place.size, true, strtoull(digits, NULL, 16));
        emulator->state.value[i] = zero_extend(bytes_load(bytes, place.size, cpu->big_endian), cpu->word_size * 8);
    }
}

/* Returns gdb's number for the signal that stopped the program, or ENDED. */
static int resume(struct emulator *emulator, const char *packet)
{
    const char *reply = ask(emulator, packet);
    if (reply[0] != 'T' && reply[0] != 'S')
        return ENDED;
    int signal = (int)strtol((char[]){reply[1], reply[2], 0}, NULL, 16);
    read_state(emulator);
    return signal;
}

static void set_breakpoint(struct emulator *emulator, char verb, uint64_t address)
{
    char packet[40];
    snprintf(packet, sizeof packet, "%c0,%" PRIx64 ",4", verb, address);
    ask(emulator, packet);
}

/* Runs to `address`, or to where a signal trampoline leads. */
static int run_to(struct emulator *emulator, uint64_t address)
{
    const struct true_frame *resumable = shadow_resumable(&emulator->shadow);
    uint64_t other = resumable ? resumable->pc : address;
    set_breakpoint(emulator, 'Z', address);
    set_breakpoint(emulator, 'Z', other);
    int signal = resume(emulator, "c");
    if (signal != ENDED) {
        set_breakpoint(emulator, 'z', address);
        set_breakpoint(emulator, 'z', other);
    }
    return signal;
}

/* For a CPU whose registers are all little-endian words of 32 bits. */
static int write_state(struct emulator *emulator)
{
    AUTO_BUFFER struct buffer packet = {0};
    buffer_add_string(&packet, "G");
    for (int i = 0; i < emulator->recorder->register_count; i++)
        buffer_printf(&packet, "%08" PRIx32, __builtin_bswap32((uint32_t)emulator->state.value[i]));
    ask(emulator, buffer_string(&packet));
    read_state(emulator);
    return GDB_SIGTRAP;
}

/* QEMU runs a system call and the next instruction as one step, so those use a breakpoint. Stepping breaks an atomic
 * sequence, so at its store it is wound back and run whole. */
static int advance(struct emulator *emulator, struct step step)
{
    const struct cpu *cpu = emulator->recorder->cpu;
    uint64_t pc = cpu_pc(cpu, &emulator->state);
    if (range_holds(cpu->model->gateway, pc)) {
        int link = cpu->model->links[cpu->model->family == FAMILY_PARISC];
        return run_to(emulator, cpu_address(cpu, emulator->state.value[link]));
    }
    if (zcmp_execute(emulator->recorder, &emulator->state))
        return write_state(emulator);
    if (step.kind == STEP_LOAD_LINKED) {
        buffer_truncate(&emulator->before_load_link, 0);
        buffer_printf(&emulator->before_load_link, "G%s", buffer_string(&emulator->registers));
    } else if (step.kind == STEP_STORE_CONDITIONAL) {
        ask(emulator, buffer_string(&emulator->before_load_link));
    }
    if (step.kind == STEP_SYSTEM_CALL || step.kind == STEP_STORE_CONDITIONAL)
        return run_to(emulator, pc + step.length);
    return resume(emulator, "s");
}

static size_t read_nothing(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context, (void)address, (void)buffer, (void)size;
    return 0;
}

/* Thumb-1 reaches the far parts of a function with bl. Only the symbol table tells that from a call. */
static bool is_far_jump(const struct recorder *recorder, const struct machine_state *before, uint64_t target)
{
    enum {
        CPSR = 16,
        THUMB = 0x20,
        THUMB_AND_IT_STATE = 0x0600fc20
    };
    static struct unspool_space *program;
    if (recorder->cpu->model->family != FAMILY_ARM || (before->value[CPSR] & THUMB_AND_IT_STATE) != THUMB)
        return false;
    struct unspool_accessors accessors = {.memory = {read_nothing, NULL}};
    if (!program && (unspool_space_create(unspool_arch_by_name("arm"), &accessors, NULL, &program) != UNSPOOL_OK ||
                     unspool_space_add_file(program, recorder->recording->header.program, 0) != UNSPOOL_OK))
        errx(1, "cannot read the program's symbols");
    struct unspool_symbol from, to;
    return unspool_space_symbol(program, cpu_pc(recorder->cpu, before), &from) == UNSPOOL_OK &&
           unspool_space_symbol(program, target, &to) == UNSPOOL_OK && from.start == to.start && to.start != target;
}

/* QEMU 7.2's swm stores only half of each register. */
static void mend_store_of_many(struct emulator *emulator, const struct machine_state *before)
{
    const struct cpu *cpu = emulator->recorder->cpu;
    uint8_t code[4] = {0};
    recorder_read(emulator->recorder, cpu_pc(cpu, before), code, sizeof code);
    uint64_t first = bytes_load(code, 2, cpu->big_endian), second = bytes_load(code + 2, 2, cpu->big_endian);
    bool is_short = (first & 0xffc0) == 0x4540;
    if (!is_short && (first >> 10 != 0x08 || second >> 12 != 0xd))
        return;
    uint64_t list = is_short ? 0x11 + (first >> 4 & 3) : first >> 5 & 31, count = list & 15;
    uint64_t address = is_short ? cpu_sp(cpu, before) + 4 * (first & 15)
                                : before->value[first & 31] + (uint64_t)sign_extend(second, 12);
    for (uint64_t i = 0; i < count + (list >> 4); i++) {
        uint32_t value = (uint32_t)before->value[i == count ? 31 : i == 8 ? 30 : 16 + i];
        char packet[40];
        snprintf(packet, sizeof packet, "M%" PRIx64 ",4:%08" PRIx32, address + 4 * i,
                 cpu->big_endian ? value : __builtin_bswap32(value));
        ask(emulator, packet);
    }
}

static int take_step(struct emulator *emulator)
{
    struct recorder *recorder = emulator->recorder;
    struct machine_state before = emulator->state;
    struct step step = recorder_classify(recorder, &before);
    if (range_holds(recorder->cpu->model->gateway, cpu_pc(recorder->cpu, &before)))
        step.kind = STEP_SYSTEM_CALL;
    int signal = advance(emulator, step);
    if (recorder->cpu->has_micromips && signal != ENDED)
        mend_store_of_many(emulator, &before);
    /* ARM's kernel helpers return through lr, often on behalf of a function that jumped to them. */
    if (recorder->cpu->model->family == FAMILY_ARM &&
        range_holds(recorder->cpu->model->gateway, cpu_pc(recorder->cpu, &before)))
        step.kind = STEP_INDIRECT;
    if (step.kind == STEP_LINKING_CALL && is_far_jump(recorder, &before, cpu_pc(recorder->cpu, &emulator->state)))
        return signal;
    if (signal != ENDED && cpu_pc(recorder->cpu, &before) != cpu_pc(recorder->cpu, &emulator->state))
        shadow_step(&emulator->shadow, recorder->cpu, step, &before, &emulator->state, 0);
    return signal;
}

static int deliver(struct emulator *emulator, int signal)
{
    struct machine_state before = emulator->state;
    char packet[16];
    snprintf(packet, sizeof packet, "vCont;S%02x", signal & 0xff);
    signal = resume(emulator, packet);
    shadow_signal(&emulator->shadow, emulator->recorder->cpu, &before, &emulator->state, 0, false);
    return signal;
}

int record_emulated(struct recorder *recorder, char **command)
{
    static struct emulator emulator;
    static struct cpu cpu;
    cpu = *recorder->cpu;
    for (char **word = command; *word; word++)
        cpu.has_micromips |= strncmp(*word, "M14K", strlen("M14K")) == 0;
    recorder->cpu = &cpu;
    emulator.recorder = recorder;
    signal(SIGPIPE, SIG_IGN);
    emulator.wire = connect_to_emulator(recorder, command);
    /* QEMU 7.2 fails an assertion on PowerPC's `g` unless it has been asked this. */
    ask(&emulator, "qXfer:features:read:target.xml:0,1");
    int stop = resume(&emulator, "?");
    const struct cpu_model *model = recorder->cpu->model;
    if (model->constant_index)
        emulator.state.value[model->constant_index] =
            __builtin_bswap64(strtoull(ask(&emulator, model->constant_request), NULL, 16));
    uint64_t entry = cpu_address(&cpu, recorder_entry(recorder));
    if (cpu_pc(recorder->cpu, &emulator.state) != entry)
        stop = run_to(&emulator, entry);
    while (stop != ENDED) {
        recorder_visit(recorder, &emulator.state, &emulator.shadow);
        stop = stop == GDB_SIGTRAP ? take_step(&emulator) : deliver(&emulator, stop);
    }
    wire_close(&emulator.wire);
    int status;
    waitpid(recorder->pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
