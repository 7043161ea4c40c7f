/* The Linux system calls in which a thread can wait, and those that change its memory, under one name on every CPU. */
#pragma once

#include "arch/abi.h"

/* Calls that differ only in arguments that follow the ones they share are one kind, named after the plainest. */
enum linux_call_kind {
    CALL_OTHER,
    CALL_READ,
    CALL_WRITE,
    CALL_READV,
    CALL_WRITEV,
    CALL_PREAD,
    CALL_PWRITE,
    CALL_CLOSE,
    CALL_IOCTL,
    CALL_FCNTL,
    CALL_FLOCK,
    CALL_FSYNC,
    CALL_SENDFILE,
    CALL_SPLICE,
    CALL_ACCEPT,
    CALL_CONNECT,
    CALL_SEND,
    CALL_RECV,
    CALL_SENDMSG,
    CALL_RECVMSG,
    CALL_SENDMMSG,
    CALL_RECVMMSG,
    CALL_OPEN,
    CALL_OPENAT,
    CALL_GETRANDOM,
    CALL_POLL,
    CALL_SELECT,
    CALL_EPOLL_WAIT,
    CALL_EPOLL_PWAIT2,
    CALL_IO_GETEVENTS,
    CALL_IO_URING_ENTER,
    CALL_NANOSLEEP,
    CALL_PAUSE,
    CALL_SIGSUSPEND,
    CALL_SIGTIMEDWAIT,
    CALL_FUTEX,
    CALL_WAITPID,
    CALL_WAITID,
    CALL_VFORK,
    CALL_CLONE,
    CALL_CLONE3,
    CALL_MSGRCV,
    CALL_MSGSND,
    CALL_SEMOP,
    CALL_SEMTIMEDOP,
    CALL_MQ_SEND,
    CALL_MQ_RECEIVE,
    CALL_RESTART,
    CALL_MMAP,
    CALL_MUNMAP,
    CALL_MPROTECT,
    CALL_MREMAP,
    CALL_BRK,
    CALL_SHMAT,
    CALL_SHMDT,
    CALL_IO_SETUP,
    CALL_RSEQ,
    CALL_SIGACTION,
    CALL_SOCKETCALL, /* these two carry others, which decoding takes out of them */
    CALL_IPC,

    CALL_FIRST_ON_FILE = CALL_READ, /* the first argument of these is a descriptor */
    CALL_LAST_ON_FILE = CALL_RECVMMSG,
    CALL_FIRST_ON_MEMORY = CALL_MMAP, /* these change what is mapped, or what the kernel does with it */
    CALL_LAST_ON_MEMORY = CALL_RSEQ,
};

struct linux_call {
    enum linux_call_kind kind;
    uint64_t arguments[LINUX_CALL_ARGUMENTS];
    uint8_t time_size; /* of each member of its timespec */
    bool was_carried;  /* by socketcall, ipc or o32's syscall */
};

struct linux_call linux_call_decode(const struct unspool_arch *arch, const struct unspool_memory *memory,
                                    uint64_t number, const uint64_t arguments[LINUX_CALL_ARGUMENTS]);

/* The number of the plainest call of that kind that the CPU has, or -1. */
int linux_call_number(const struct unspool_arch *arch, enum linux_call_kind kind);

/* Empty for CALL_OTHER. */
const char *linux_call_name(enum linux_call_kind kind);
