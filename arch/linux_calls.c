#include "arch/linux_calls.h"

#include <elf.h>
#include <string.h>

enum {
    NONE = -1,
    O32_INDIRECT = 4000,        /* takes the number as its first argument */
    FIRST_WITH_WIDE_TIME = 403, /* from here on every CPU has the same numbers, but for MIPS's thousands */
};

enum numbering {
    NUMBERS_X86_64,
    NUMBERS_I386,
    NUMBERS_ARM,
    NUMBERS_GENERIC,
    NUMBERS_POWERPC,
    NUMBERS_MIPS_O32,
    NUMBERS_MIPS_N64,
    NUMBERS_MIPS_N32,
    NUMBERS_PARISC,
    NUMBERING_COUNT,
};

/* From each CPU's asm/unistd.h. */
static const struct {
    uint8_t kind;
    int16_t numbers[NUMBERING_COUNT];
} calls[] = {
    {CALL_READ, {0, 3, 3, 63, 3, 4003, 5000, 6000, 3}},
    {CALL_WRITE, {1, 4, 4, 64, 4, 4004, 5001, 6001, 4}},
    {CALL_READV, {19, 145, 145, 65, 145, 4145, 5018, 6018, 145}},
    {CALL_WRITEV, {20, 146, 146, 66, 146, 4146, 5019, 6019, 146}},
    {CALL_PREAD, {17, 180, 180, 67, 179, 4200, 5016, 6016, 108}},    /* pread64 */
    {CALL_PREAD, {327, 378, 392, 286, 380, 4361, 5321, 6325, 347}},  /* preadv2 */
    {CALL_PWRITE, {18, 181, 181, 68, 180, 4201, 5017, 6017, 109}},   /* pwrite64 */
    {CALL_PWRITE, {328, 379, 393, 287, 381, 4362, 5322, 6326, 348}}, /* pwritev2 */
    {CALL_OPEN, {2, 5, 5, NONE, 5, 4005, 5002, 6002, 5}},
    {CALL_OPENAT, {257, 295, 322, 56, 286, 4288, 5247, 6251, 275}},
    {CALL_CLOSE, {3, 6, 6, 57, 6, 4006, 5003, 6003, 6}},
    {CALL_IOCTL, {16, 54, 54, 29, 54, 4054, 5015, 6015, 54}},
    {CALL_FCNTL, {72, 55, 55, 25, 55, 4055, 5070, 6070, 55}},
    {CALL_FCNTL, {NONE, 221, 221, NONE, 204, 4220, NONE, 6212, 202}}, /* fcntl64 */
    {CALL_FLOCK, {73, 143, 143, 32, 143, 4143, 5071, 6071, 143}},
    {CALL_FSYNC, {74, 118, 118, 82, 118, 4118, 5072, 6072, 118}},
    {CALL_FSYNC, {75, 148, 148, 83, 148, 4152, 5073, 6073, 148}}, /* fdatasync */
    {CALL_SENDFILE, {40, 187, 187, 71, 186, 4207, 5039, 6039, 122}},
    {CALL_SENDFILE, {NONE, 239, 239, NONE, 226, 4237, NONE, 6219, 209}}, /* sendfile64 */
    {CALL_SPLICE, {275, 313, 340, 76, 283, 4304, 5263, 6267, 291}},
    {CALL_GETRANDOM, {318, 355, 384, 278, 359, 4353, 5313, 6317, 339}},
    {CALL_ACCEPT, {43, NONE, 285, 202, 330, 4168, 5042, 6042, 35}},
    {CALL_ACCEPT, {288, 364, 366, 242, 344, 4334, 5293, 6297, 320}}, /* accept4 */
    {CALL_CONNECT, {42, 362, 283, 203, 328, 4170, 5041, 6041, 31}},
    {CALL_SEND, {NONE, NONE, 289, NONE, 334, 4178, NONE, NONE, 58}},
    {CALL_SEND, {44, 369, 290, 206, 335, 4180, 5043, 6043, 82}}, /* sendto */
    {CALL_RECV, {NONE, NONE, 291, NONE, 336, 4175, NONE, NONE, 98}},
    {CALL_RECV, {45, 371, 292, 207, 337, 4176, 5044, 6044, 123}}, /* recvfrom */
    {CALL_SENDMSG, {46, 370, 296, 211, 341, 4179, 5045, 6045, 183}},
    {CALL_RECVMSG, {47, 372, 297, 212, 342, 4177, 5046, 6046, 184}},
    {CALL_SENDMMSG, {307, 345, 374, 269, 349, 4343, 5302, 6307, 329}},
    {CALL_RECVMMSG, {299, 337, 365, 243, 343, 4335, 5294, 6298, 319}},
    {CALL_RECVMMSG, {NONE, 417, 417, 417, 417, 4417, NONE, 6417, 417}}, /* recvmmsg_time64 */
    {CALL_POLL, {7, 168, 168, NONE, 167, 4188, 5007, 6007, 168}},
    {CALL_POLL, {271, 309, 336, 73, 281, 4302, 5261, 6265, 274}},      /* ppoll */
    {CALL_POLL, {NONE, 414, 414, 414, 414, 4414, NONE, 6414, 414}},    /* ppoll_time64 */
    {CALL_SELECT, {NONE, 142, 142, NONE, 142, 4142, 5022, 6022, 142}}, /* _newselect */
    {CALL_SELECT, {23, 82, NONE, NONE, 82, NONE, NONE, NONE, NONE}},
    {CALL_SELECT, {270, 308, 335, 72, 280, 4301, 5260, 6264, 273}},   /* pselect6 */
    {CALL_SELECT, {NONE, 413, 413, 413, 413, 4413, NONE, 6413, 413}}, /* pselect6_time64 */
    {CALL_EPOLL_WAIT, {232, 256, 252, NONE, 238, 4250, 5209, 6209, 226}},
    {CALL_EPOLL_WAIT, {281, 319, 346, 22, 303, 4313, 5272, 6276, 297}}, /* epoll_pwait */
    {CALL_EPOLL_PWAIT2, {441, 441, 441, 441, 441, 4441, 5441, 6441, 441}},
    {CALL_IO_GETEVENTS, {208, 247, 245, 4, 229, 4243, 5202, 6202, 217}},
    {CALL_IO_URING_ENTER, {426, 426, 426, 426, 426, 4426, 5426, 6426, 426}},
    {CALL_NANOSLEEP, {35, 162, 162, 101, 162, 4166, 5034, 6034, 162}},
    {CALL_NANOSLEEP, {230, 267, 265, 115, 248, 4265, 5224, 6228, 258}},  /* clock_nanosleep */
    {CALL_NANOSLEEP, {NONE, 407, 407, 407, 407, 4407, NONE, 6407, 407}}, /* clock_nanosleep_time64 */
    {CALL_PAUSE, {34, 29, 29, NONE, 29, 4029, 5033, 6033, 29}},
    {CALL_SIGSUSPEND, {130, 179, 179, 133, 178, 4199, 5128, 6128, 179}},    /* rt_sigsuspend */
    {CALL_SIGTIMEDWAIT, {128, 177, 177, 137, 176, 4197, 5126, 6126, 177}},  /* rt_sigtimedwait */
    {CALL_SIGTIMEDWAIT, {NONE, 421, 421, 421, 421, 4421, NONE, 6421, 421}}, /* rt_sigtimedwait_time64 */
    {CALL_FUTEX, {202, 240, 240, 98, 221, 4238, 5194, 6194, 210}},
    {CALL_FUTEX, {NONE, 422, 422, 422, 422, 4422, NONE, 6422, 422}}, /* futex_time64 */
    {CALL_WAITPID, {NONE, 7, NONE, NONE, 7, 4007, NONE, NONE, 7}},
    {CALL_WAITPID, {61, 114, 114, 260, 114, 4114, 5059, 6059, 114}}, /* wait4 */
    {CALL_WAITID, {247, 284, 280, 95, 272, 4278, 5237, 6241, 235}},
    {CALL_VFORK, {58, 190, 190, NONE, 189, NONE, NONE, NONE, 113}},
    {CALL_CLONE, {56, 120, 120, 220, 120, 4120, 5055, 6055, 120}},
    {CALL_CLONE3, {435, 435, 435, 435, 435, 4435, 5435, 6435, 435}},
    {CALL_MSGRCV, {70, 401, 302, 188, 401, 4401, 5068, 6068, 189}},
    {CALL_MSGSND, {69, 400, 301, 189, 400, 4400, 5067, 6067, 188}},
    {CALL_SEMOP, {65, NONE, 298, 193, NONE, NONE, 5063, 6063, 185}},
    {CALL_SEMTIMEDOP, {220, NONE, 312, 192, 392, NONE, 5214, 6215, 228}},
    {CALL_SEMTIMEDOP, {NONE, 420, 420, 420, 420, 4420, NONE, 6420, 420}}, /* semtimedop_time64 */
    {CALL_MQ_SEND, {242, 279, 276, 182, 264, 4273, 5232, 6236, 231}},     /* mq_timedsend */
    {CALL_MQ_SEND, {NONE, 418, 418, 418, 418, 4418, NONE, 6418, 418}},    /* mq_timedsend_time64 */
    {CALL_MQ_RECEIVE, {243, 280, 277, 183, 265, 4274, 5233, 6237, 232}},  /* mq_timedreceive */
    {CALL_MQ_RECEIVE, {NONE, 419, 419, 419, 419, 4419, NONE, 6419, 419}}, /* mq_timedreceive_time64 */
    {CALL_RESTART, {219, 0, 0, 128, 0, 4253, 5213, 6214, 0}},             /* restart_syscall */
    {CALL_MMAP,
     {9, 192, 192, 222, 90, 4210, 5009, 6009, 90}}, /* or mmap2, where mmap takes a structure or is missing */
    {CALL_MMAP, {NONE, 90, NONE, NONE, 192, 4090, NONE, NONE, 89}},
    {CALL_MUNMAP, {11, 91, 91, 215, 91, 4091, 5011, 6011, 91}},
    {CALL_MPROTECT, {10, 125, 125, 226, 125, 4125, 5010, 6010, 125}},
    {CALL_MPROTECT, {329, 380, 394, 288, 386, 4363, 5323, 6327, 351}}, /* pkey_mprotect */
    {CALL_MREMAP, {25, 163, 163, 216, 163, 4167, 5024, 6024, 163}},
    {CALL_BRK, {12, 45, 45, 214, 45, 4045, 5012, 6012, 45}},
    {CALL_SHMAT, {30, 397, 305, 196, 397, 4397, 5029, 6029, 192}},
    {CALL_SHMDT, {67, 398, 306, 197, 398, 4398, 5065, 6065, 193}},
    {CALL_IO_SETUP, {206, 245, 243, 0, 227, 4241, 5200, 6200, 215}},
    {CALL_RSEQ, {334, 386, 398, 293, 387, 4367, 5327, 6331, 354}},
    {CALL_SIGACTION, {13, 174, 174, 134, 173, 4194, 5013, 6013, 174}}, /* rt_sigaction */
    {CALL_SOCKETCALL, {NONE, 102, NONE, NONE, 102, 4102, NONE, NONE, NONE}},
    {CALL_IPC, {NONE, 117, NONE, NONE, 117, 4117, NONE, NONE, NONE}},
};

static enum numbering numbering_of(const struct unspool_arch *arch)
{
    switch (arch->elf_machine) {
    case EM_X86_64:
        return NUMBERS_X86_64;
    case EM_386:
        return NUMBERS_I386;
    case EM_ARM:
        return NUMBERS_ARM;
    case EM_PPC:
    case EM_PPC64:
        return NUMBERS_POWERPC;
    case EM_MIPS:
        return arch->address_size == 8             ? NUMBERS_MIPS_N64
               : arch->elf_abi->has_wide_registers ? NUMBERS_MIPS_N32
                                                   : NUMBERS_MIPS_O32;
    case EM_PARISC:
        return NUMBERS_PARISC;
    default:
        return NUMBERS_GENERIC;
    }
}

/* socketcall(which, arguments), with `which` as in linux/net.h. */
static void open_socketcall(const struct unspool_arch *arch, const struct unspool_memory *memory,
                            struct linux_call *call)
{
    static const struct {
        uint8_t kind;
        uint8_t argument_count;
    } carried[] = {
        [3] = {CALL_CONNECT, 3}, [5] = {CALL_ACCEPT, 3},    [9] = {CALL_SEND, 4},     [10] = {CALL_RECV, 4},
        [11] = {CALL_SEND, 6},   [12] = {CALL_RECV, 6},     [16] = {CALL_SENDMSG, 3}, [17] = {CALL_RECVMSG, 3},
        [18] = {CALL_ACCEPT, 4}, [19] = {CALL_RECVMMSG, 5}, [20] = {CALL_SENDMMSG, 4}};
    uint64_t which = call->arguments[0] < COUNT_OF(carried) ? call->arguments[0] : 0, address = call->arguments[1];
    *call = (struct linux_call){carried[which].kind, {0}, call->time_size, true};
    for (uint64_t i = 0; i < carried[which].argument_count; i++)
        if (!memory_read_integer(memory, arch, address + i * arch->address_size, arch->address_size,
                                 &call->arguments[i]))
            call->kind = CALL_OTHER;
}

/* ipc(which, first, second, third, pointer, fifth), with `which` as in linux/ipc.h. */
static void open_ipc(struct linux_call *call)
{
    static const uint8_t carried[] = {[1] = CALL_SEMOP, [4] = CALL_SEMTIMEDOP, [11] = CALL_MSGSND, [12] = CALL_MSGRCV};
    const uint64_t *given = call->arguments;
    uint16_t which = (uint16_t)given[0];
    struct linux_call opened = {which < COUNT_OF(carried) ? carried[which] : CALL_OTHER,
                                {given[1], given[4], given[2], given[5]},
                                call->time_size,
                                true};
    *call = opened;
}

struct linux_call linux_call_decode(const struct unspool_arch *arch, const struct unspool_memory *memory,
                                    uint64_t number, const uint64_t arguments[LINUX_CALL_ARGUMENTS])
{
    enum numbering numbering = numbering_of(arch);
    bool is_indirect = numbering == NUMBERS_MIPS_O32 && number == O32_INDIRECT;
    number = is_indirect ? arguments[0] : number;
    struct linux_call call = {.time_size = number % 1000 >= FIRST_WITH_WIDE_TIME ? 8 : arch->address_size,
                              .was_carried = is_indirect};
    memcpy(call.arguments, arguments + is_indirect, sizeof call.arguments - is_indirect * sizeof *arguments);
    for (size_t i = 0; i < COUNT_OF(calls) && number <= INT16_MAX; i++)
        if (calls[i].numbers[numbering] == (int)number)
            call.kind = calls[i].kind;
    if (call.kind == CALL_SOCKETCALL)
        open_socketcall(arch, memory, &call);
    else if (call.kind == CALL_IPC)
        open_ipc(&call);
    return call;
}

int linux_call_number(const struct unspool_arch *arch, enum linux_call_kind kind)
{
    enum numbering numbering = numbering_of(arch);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i].kind == kind && calls[i].numbers[numbering] != NONE)
            return calls[i].numbers[numbering];
    return NONE;
}

const char *linux_call_name(enum linux_call_kind kind)
{
    static const char names[][sizeof "restart_syscall"] = {
        [CALL_READ] = "read",
        [CALL_WRITE] = "write",
        [CALL_READV] = "readv",
        [CALL_WRITEV] = "writev",
        [CALL_PREAD] = "pread",
        [CALL_PWRITE] = "pwrite",
        [CALL_CLOSE] = "close",
        [CALL_IOCTL] = "ioctl",
        [CALL_FCNTL] = "fcntl",
        [CALL_FLOCK] = "flock",
        [CALL_FSYNC] = "fsync",
        [CALL_SENDFILE] = "sendfile",
        [CALL_SPLICE] = "splice",
        [CALL_ACCEPT] = "accept",
        [CALL_CONNECT] = "connect",
        [CALL_SEND] = "send",
        [CALL_RECV] = "recv",
        [CALL_SENDMSG] = "sendmsg",
        [CALL_RECVMSG] = "recvmsg",
        [CALL_SENDMMSG] = "sendmmsg",
        [CALL_RECVMMSG] = "recvmmsg",
        [CALL_OPEN] = "open",
        [CALL_OPENAT] = "openat",
        [CALL_GETRANDOM] = "getrandom",
        [CALL_POLL] = "poll",
        [CALL_SELECT] = "select",
        [CALL_EPOLL_WAIT] = "epoll_wait",
        [CALL_EPOLL_PWAIT2] = "epoll_pwait2",
        [CALL_IO_GETEVENTS] = "io_getevents",
        [CALL_IO_URING_ENTER] = "io_uring_enter",
        [CALL_NANOSLEEP] = "nanosleep",
        [CALL_PAUSE] = "pause",
        [CALL_SIGSUSPEND] = "sigsuspend",
        [CALL_SIGTIMEDWAIT] = "sigtimedwait",
        [CALL_FUTEX] = "futex",
        [CALL_WAITPID] = "waitpid",
        [CALL_WAITID] = "waitid",
        [CALL_VFORK] = "vfork",
        [CALL_CLONE] = "clone",
        [CALL_CLONE3] = "clone3",
        [CALL_MSGRCV] = "msgrcv",
        [CALL_MSGSND] = "msgsnd",
        [CALL_SEMOP] = "semop",
        [CALL_SEMTIMEDOP] = "semtimedop",
        [CALL_MQ_SEND] = "mq_send",
        [CALL_MQ_RECEIVE] = "mq_receive",
        [CALL_RESTART] = "restart_syscall",
        [CALL_MMAP] = "mmap",
        [CALL_MUNMAP] = "munmap",
        [CALL_MPROTECT] = "mprotect",
        [CALL_MREMAP] = "mremap",
        [CALL_BRK] = "brk",
        [CALL_SHMAT] = "shmat",
        [CALL_SHMDT] = "shmdt",
        [CALL_IO_SETUP] = "io_setup",
        [CALL_RSEQ] = "rseq",
        [CALL_SIGACTION] = "sigaction",
        [CALL_SOCKETCALL] = "socketcall",
        [CALL_IPC] = "ipc",
    };
    return names[kind];
}
