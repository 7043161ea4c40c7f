/* A chip's state as it was saved: a crash dump (--core), copies of memory (--memory) and register values. */
#include "arch/arm/cortex_m.h"
#include "arch/xtensa/xtensa.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/dump/checksums.h"
#include "target/dump/formats.h"
#include "target/dump/memory_files.h"
#include "target/dump/register_block.h"
#include "target/dump/whole_file.h"
#include "target/files/executable.h"
#include "target/files/served.h"
#include "target/firmware/firmware.h"
#include "target/firmware/handlers.h"
#include "target/kinds.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

struct dump {
    struct target *target;
    const char *name; /* of the crash dump; NULL if there is none */
    struct crash crash;
    struct regions files; /* they fill in what the crash dump lacks */
    struct image *exe;
    struct firmware firmware;
};

static size_t read_dump(void *context, uint64_t address, void *buffer, size_t size)
{
    struct dump *dump = context;
    uint64_t status;
    if (size == 4 && firmware_given_status(&dump->firmware, address, &status)) {
        bytes_store(buffer, size, false, status);
        return size;
    }
    size_t done = 0;
    for (size_t part = 1; done < size && part > 0; done += part)
        if (!(part = regions_read(&dump->crash.memory, address + done, (uint8_t *)buffer + done, size - done)))
            part = regions_read(&dump->files, address + done, (uint8_t *)buffer + done, size - done);
    return done;
}

static void destroy_dump(struct target *target)
{
    struct dump *dump = target->context;
    firmware_end(&dump->firmware);
    crash_free(&dump->crash);
    regions_free(&dump->files);
    image_close(dump->exe);
    free(dump);
}

static bool read_program_path(const struct process *process, struct buffer *out)
{
    const struct dump *dump = process->target->context;
    AUTO_FREE char *path = dump->firmware.exe ? realpath(process->target->request->exe, NULL) : NULL;
    buffer_add_string(out, path ? path : "");
    errno = ENOENT;
    return path;
}

static bool read_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    uint64_t value;
    errno = ENOENT;
    if (info->bits > 64 || !window_register_value(arch, thread->snapshot->registers, info->name, &value))
        return false;
    bytes_store(bytes, info->bits / 8U, arch->big_endian, value);
    return true;
}

static struct dump *create_dump(struct target *target)
{
    static const struct target_ops ops = {.noun = "a dump",
                                          .read_register = read_register,
                                          .program_path = read_program_path,
                                          .open_path = process_open_own_file,
                                          .close = destroy_dump};
    struct dump *dump = calloc(1, sizeof *dump);
    if (!dump) {
        target_fail(target, "out of memory");
        return NULL;
    }
    dump->target = target;
    target->context = dump;
    target->ops = &ops;
    return dump;
}

/* How many of the user's registers a CPU has. */
static size_t count_registers(const struct target_request *request, struct span block, const struct unspool_arch *arch)
{
    struct register_block read = {.arch = arch};
    AUTO_BUFFER struct buffer error = {0};
    size_t count = register_block_read(&read, block, &error) || read.registers.known
                       ? (size_t)__builtin_popcountll(read.registers.known)
                       : 0;
    for (size_t i = 0; i < request->registers.count; i++)
        count += chip_register_named(arch, request->registers.items[i].name) >= 0;
    return count;
}

/* With no ELF file, the names of the registers tell. Standard input cannot be read twice. */
static const struct unspool_arch *arch_of_registers(struct target *target)
{
    const struct target_request *request = target->request;
    const struct unspool_arch *arm = arch_by_name("cortex-m"), *riscv = arch_by_name("riscv32");
    AUTO_BUFFER struct buffer block = {0};
    if (request->register_file && strcmp(request->register_file, "-") != 0 &&
        !whole_file_read(target, request->register_file, &block))
        return NULL;
    size_t for_arm = count_registers(request, buffer_span(&block), arm),
           for_riscv = count_registers(request, buffer_span(&block), riscv);
    if (for_arm == for_riscv)
        target_fail(target,
                    "nothing says which CPU this is: give the firmware's ELF file with --exe, or the CPU with --arch");
    return for_arm == for_riscv ? NULL : for_arm > for_riscv ? arm : riscv;
}

static const struct unspool_arch *choose_cpu(struct dump *dump)
{
    const struct target_request *request = dump->target->request;
    /* The ESP8266's SDK prints a panic as the ESP32's does. */
    if (dump->crash.arch == &arch_xtensa && dump->exe && firmware_noted_arch(dump->exe) == &arch_xtensa_call0) {
        target_fail(dump->target,
                    "%s is for an ESP8266, whose panic text holds no stack: give it with --registers, and the RAM with "
                    "--memory",
                    request->exe);
        return NULL;
    }
    const struct unspool_arch *arch = request->arch ? request->arch : dump->crash.arch;
    if (dump->crash.arch && arch != dump->crash.arch) {
        target_fail(dump->target, "--arch says %s, but %s is from %s", arch->name, dump->name, dump->crash.arch->name);
        return NULL;
    }
    if (!dump->exe)
        return arch ? arch : arch_of_registers(dump->target);
    struct cpu cpu = cpu_of_image(dump->exe);
    if (!arch && !(arch = firmware_arch(dump->exe)) && !(arch = cpu_arch(cpu)))
        target_fail(dump->target, "%s is for %s, which unspool cannot unwind", request->exe, cpu_name(cpu).text);
    else if (!cpu_is(cpu, arch))
        target_fail(dump->target, "%s is for %s, not %s", request->exe, cpu_name(cpu).text, arch->name);
    return arch && cpu_is(cpu, arch) ? arch : NULL;
}

/* The digest is of the file as it was linked, so a copy that has lost its debug information may still be that build. */
static bool check_digest(struct dump *dump)
{
    const char *path = dump->target->request->exe, *digest = dump->crash.exe_sha256;
    AUTO_BUFFER struct buffer file = {0};
    if (!dump->exe || digest[strspn(digest, "0")] == '\0')
        return true;
    if (!whole_file_read(dump->target, path, &file))
        return false;
    if (sha256_matches(buffer_span(&file), digest))
        return true;
    if (image_section_named(dump->exe, ".debug_info"))
        return target_fail(dump->target,
                           "%s does not match %s: it is another build than the one whose SHA-256 starts with %s", path,
                           dump->name, digest);
    target_warn(dump->target, "%s is stripped, or is another build than the one whose SHA-256 starts with %s", path,
                digest);
    return true;
}

static bool place_kernel_state(struct dump *dump, uint64_t bias)
{
    struct image_symbol symbol;
    uint64_t conflict;
    if (!dump->exe || !dump->crash.kernel_state.size || !image_symbol_named(dump->exe, "_kernel", &symbol))
        return true;
    return (regions_adopt(&dump->crash.memory, symbol.value + bias, &dump->crash.kernel_state) != STATUS_NO_MEMORY &&
            regions_settle(&dump->crash.memory, &conflict) != STATUS_NO_MEMORY) ||
           target_fail(dump->target, "out of memory");
}

/* A report of a trap has no pc but the register that the trap left it in. */
static void take_trap_address(const struct unspool_arch *arch, struct chip_registers *given)
{
    const struct privileged_cpu *cpu = privileged_cpu_of(arch);
    for (size_t i = 0; cpu && i <= COUNT_OF(cpu->links) && !chip_registers_has(given, arch->pc); i++) {
        unsigned link = i ? cpu->links[i - 1] : arch->trap_return_address;
        uint64_t pc;
        if (!link || !chip_registers_get(given, (int)link, &pc))
            continue;
        chip_registers_set(given, arch->pc, pc);
        given->known &= i ? UINT64_MAX : ~BIT(link);
        given->system.known &= ~system_bit(link);
    }
}

static bool add_thread(struct dump *dump, uint64_t tid, struct chip_registers *given)
{
    const struct unspool_arch *arch = dump->firmware.arch;
    struct thread_snapshot *thread = process_add_snapshot(dump->target->processes, tid);
    if (!thread)
        return false;
    struct unspool_registers *registers = &thread->registers;
    take_trap_address(arch, given);
    chip_registers_apply(arch, registers, given);
    if (arch == &arch_cortex_m && registers_has(registers, ARM_PC))
        handlers_settle_sp(&dump->firmware, registers);
    return true;
}

static bool check_registers(struct dump *dump)
{
    const struct unspool_arch *arch = dump->firmware.arch;
    const struct unspool_registers *registers = &dump->target->processes->threads->snapshot->registers;
    const char *missing = !registers_has(registers, arch->pc)   ? "pc"
                          : !registers_has(registers, arch->sp) ? "sp"
                                                                : NULL;
    if (missing)
        return target_fail(dump->target, "%s needs --set-register %s=VALUE", dump->name ? dump->name : "a dump",
                           missing);
    if (!dump->name && !read_dump(dump, registers->value[arch->sp], &(uint8_t){0}, 1))
        target_warn(dump->target, "no --memory file holds the stack at 0x%" PRIx64, registers->value[arch->sp]);
    return true;
}

static bool add_threads(struct dump *dump)
{
    struct crash_thread *threads = dump->crash.threads.items;
    bool ok = add_thread(dump, threads && threads[0].task ? threads[0].task : 1, &dump->firmware.given);
    for (size_t i = 1; ok && i < dump->crash.threads.count; i++)
        ok = add_thread(dump, threads[i].task ? threads[i].task : i + 1, &threads[i].registers);
    return ok && check_registers(dump);
}

static bool open_dump(struct dump *dump)
{
    struct target *target = dump->target;
    const struct target_request *request = target->request;
    if (request->exe && !executable_open(target, request->exe, &dump->exe))
        return false;
    const struct unspool_arch *arch = choose_cpu(dump);
    if (!arch || !check_digest(dump) || !memory_files_read(target, arch, &dump->files) ||
        !firmware_begin(&dump->firmware, target, arch))
        return false;
    if (!dump->exe && dump->name && !request->memory.count)
        target_warn(target,
                    "a crash dump holds no code: give the firmware's ELF file with --exe, or its flash with --memory");
    uint64_t bias = dump->exe && request->load_address.is_given
                        ? request->load_address.value - executable_start(dump->exe, true)
                        : 0;
    struct unspool_accessors accessors = {.memory = {read_dump, dump}};
    return place_kernel_state(dump, bias) &&
           process_create_space(target->processes, arch, &accessors, UNSPOOL_SPACE_BARE_METAL) &&
           firmware_load(&dump->firmware, dump->exe, bias) && add_threads(dump) && firmware_examine(&dump->firmware);
}

bool dump_target_open(struct target *target)
{
    struct dump *dump = create_dump(target);
    return dump && open_dump(dump);
}

static bool open_crash(struct target *target, const char *name, struct crash *crash, struct crash_origin origin)
{
    struct dump *dump = create_dump(target);
    if (!dump)
        return false;
    dump->name = name;
    dump->crash = TAKE(*crash, (struct crash){0});
    dump->firmware = (struct firmware){.given = dump->crash.threads.items[0].registers,
                                       .report = dump->crash.cause,
                                       .exception = dump->crash.exception,
                                       .stack_overflowed = dump->crash.stack_overflowed};
    if (origin.count > 1)
        target_warn(target, "%s holds %u dumps; this is number %u, the last %s, at line %u", name, origin.count,
                    origin.number, origin.number < origin.count ? "that is whole" : "one", origin.line);
    if (dump->crash.damage.size)
        target_warn(target, "the %s in %s is damaged: %s", origin.format->name, name, dump->crash.damage.data);
    return open_dump(dump);
}

/* A process's core can be huge, and is not read whole to find that it is one. */
static bool may_be_crash_dump(int fd)
{
    uint8_t start[sizeof(Elf32_Ehdr)] = {0};
    struct stat facts;
    return pread(fd, start, sizeof start, 0) > 0 && fstat(fd, &facts) == 0 && facts.st_size <= SERIAL_LOG_SIZE_LIMIT &&
           (memcmp(start, ELFMAG, SELFMAG) != 0 || esp_may_have_written((struct span){start, sizeof start}));
}

enum status crash_target_open(struct target *target, int fd, const char *name)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!may_be_crash_dump(fd) || lseek(fd, 0, SEEK_SET) != 0)
        return STATUS_ABSENT;
    if (!whole_file_read_from(target, fd, name, &bytes))
        return STATUS_SYSTEM;
    if (strspn(buffer_string(&bytes), "\xff") == bytes.size) {
        target_fail(target, "%s is erased flash, and holds no dump", name);
        return STATUS_CORRUPT;
    }
    __attribute__((cleanup(crash_free))) struct crash crash;
    struct crash_origin origin;
    enum status status = crash_read(&crash, buffer_span(&bytes), &origin);
    if (status == STATUS_OK)
        return open_crash(target, name, &crash, origin) ? STATUS_OK : STATUS_CORRUPT;
    if (status == STATUS_CORRUPT)
        target_fail(target, "cannot read the %s in %s: %s", origin.format->name, name, buffer_string(&crash.error));
    else if (status != STATUS_ABSENT)
        target_fail(target, "cannot read %s: %s", name, status_text(status));
    return status;
}
