/* A PowerPC kernel. A 64-bit one in big-endian also runs 32-bit programs. */
#include "target/linux/generic/port.h"
#include "arch/powerpc/powerpc.h"

#include <elf.h>
#include <errno.h>

enum {
    RESULT_WORD = 3,
    FIRST_ARGUMENT_WORD = 34, /* orig_gpr3 */
    CONDITION_WORD = 38,
    TRAP_WORD = 40, /* the vector by which the thread entered the kernel */
    GENERAL_SET_SIZE_32 = 48 * 4,
    ENTERED_BY_SC = 0xc00, /* sigreturn adds a flag to either, which forbids a restart */
    ENTERED_BY_SCV = 0x3000,
    CALL_FAILED = 1 << 28,   /* after sc */
    SET_WATCH_REGISTER = 26, /* PTRACE_SET_DEBUGREG */
    GET_DEBUG_INFO = 0x89,
};

const bool host_restarts_calls_early = false;

static bool thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    return regcache_get(registers, registers->cpu->arch == &arch_ppc ? POWERPC32_THREAD : POWERPC_THREAD, pointer);
}

static void forget_call(struct regcache *registers)
{
    port_set_word(registers, TRAP_WORD, 0);
}

static bool entered_by_scv(struct regcache *registers)
{
    return port_word(registers, TRAP_WORD) == ENTERED_BY_SCV;
}

static bool restartable_call(struct regcache *registers, uint64_t *number)
{
    *number = port_word(registers, 0);
    return port_word(registers, TRAP_WORD) == ENTERED_BY_SC || entered_by_scv(registers);
}

static bool write_slots(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints)
{
    enum {
        ON_READ = 1,
        ON_WRITE = 2,
        TRANSLATED = 4
    };
    static const uint8_t accesses[] = {
        [POINT_READ] = ON_READ, [POINT_WRITE] = ON_WRITE, [POINT_ACCESS] = ON_READ | ON_WRITE};
    const struct slot *slot = watchpoints->items;
    (void)breakpoints;
    return port_request(SET_WATCH_REGISTER, tid, 0,
                        watchpoints->count ? (uintptr_t)slot->address | TRANSLATED | accesses[slot->point->kind] : 0);
}

const struct port *port_of(const struct target_cpu *cpu)
{
    static const struct port port = {
        .calls = {.result_word = RESULT_WORD,
                  .argument_words = {3, 4, 5, 6, 7, 8},
                  .code = {0x44000002}, /* sc */
                  .error_word = CONDITION_WORD,
                  .error_mask = CALL_FAILED},
        .thread_pointer = thread_pointer,
        .forget_call = forget_call,
        .restartable_call = restartable_call,
        .kept_word = FIRST_ARGUMENT_WORD,
        .fails_by_sign = entered_by_scv,
        .watch_size = 8,
        .watches_whole_words = true,
        .write_slots = write_slots,
    };
    (void)cpu;
    return &port;
}

/* Only Book E has instruction breakpoints. Its watch register takes other flags, matches one address and not a
 * doubleword, and is cleared by a hit. */
static bool has_watch_register(pid_t tid)
{
    struct {
        uint32_t version, breakpoints, watchpoints, rest[5];
    } info;
    return port_request(GET_DEBUG_INFO, tid, 0, (uintptr_t)&info) && info.watchpoints > 0 && info.breakpoints == 0;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    size_t size = port_regset_size(tid, NT_PRSTATUS);
    bool is_32_bit = size == GENERAL_SET_SIZE_32, is_big = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    if (size == 0 || (is_32_bit ? !is_big : sizeof(long) == 4)) {
        errno = size ? ENOEXEC : errno;
        return false;
    }
    *cpu = (struct target_cpu){.arch = is_32_bit ? &arch_ppc
                                       : is_big  ? &arch_ppc64
                                                 : &arch_ppc64le,
                               .hardware_step = true,
                               .watch_before_access = true,
                               .watch_slots = has_watch_register(tid)};
    cpu->features = port_present_features(cpu, tid);
    return true;
}
