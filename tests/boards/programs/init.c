/* The whole user space of a board: there is no shell. It brings up the network, then starts a program for each line
 * on the console, whose words are separated by spaces. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum {
    WORD_LIMIT = 32,
};

static void mount_on(const char *type, const char *folder)
{
    mkdir(folder, 0755);
    if (mount(type, folder, type, 0, NULL) != 0)
        perror(folder);
}

static void load_modules(void)
{
    glob_t modules;
    if (glob("/*.ko", 0, NULL, &modules) != 0)
        return;
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, fd, "", 0) != 0)
            perror(modules.gl_pathv[i]);
        close(fd);
    }
}

static void bring_up_network(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "eth0"};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("10.0.2.15")}};
    memcpy(&request.ifr_addr, &address, sizeof address);
    if (ioctl(fd, SIOCSIFADDR, &request) != 0)
        perror("eth0");
    request.ifr_flags = IFF_UP;
    if (ioctl(fd, SIOCSIFFLAGS, &request) != 0)
        perror("eth0");
    if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) != 0)
        perror("lo");
}

static void *report_exit(void *child)
{
    int status;
    if (waitpid((pid_t)(long)child, &status, 0) > 0)
        printf("init: %ld ended with %#x\n", (long)child, status);
    return NULL;
}

static void start(char *line)
{
    char *words[WORD_LIMIT + 1] = {0};
    pthread_t waiter;
    for (size_t i = 0; i < WORD_LIMIT && (words[i] = strtok(i ? NULL : line, " \r\n")); i++)
        continue;
    pid_t child = words[0] ? fork() : -1;
    if (child == 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        printf("init: started %d\n", getpid());
        execv(words[0], words);
        perror(words[0]);
        _exit(127);
    }
    if (child > 0 && pthread_create(&waiter, NULL, report_exit, (void *)(long)child) == 0)
        pthread_detach(waiter);
}

int main(void)
{
    struct termios console;
    setvbuf(stdout, NULL, _IOLBF, 0);
    mount_on("devtmpfs", "/dev");
    mount_on("proc", "/proc");
    if (access("/dev/ptmx", F_OK) == 0)
        mount_on("devpts", "/dev/pts");
    mkdir("/tmp", 01777); /* the smallest kernels have no memfd_create */
    setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    load_modules();
    bring_up_network();
    tcgetattr(STDIN_FILENO, &console);
    console.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(STDIN_FILENO, TCSANOW, &console);
    puts("init: ready");
    for (char line[512]; fgets(line, sizeof line, stdin);)
        start(line);
    return 0;
}
