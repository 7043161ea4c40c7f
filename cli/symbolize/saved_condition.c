#include "cli/symbolize/saved_condition.h"

#include "target/request.h"
#include "target/snapshot.h"

#define AT(member) offsetof(struct thread_condition, member)
#define SIZE_OF(member) sizeof(((struct thread_condition *)0)->member)

static void read_text(struct json_reader *reader, char *into, size_t size)
{
    const char *text = json_text(reader);
    snprintf(into, size, "%s", text ? text : "");
}

static void read_kind(struct json_reader *reader, void *into)
{
    read_text(reader, into, SIZE_OF(cause.kind));
}

static void read_sentence(struct json_reader *reader, void *into)
{
    read_text(reader, into, SIZE_OF(cause.text));
}

static void read_name(struct json_reader *reader, void *into)
{
    read_text(reader, into, SIZE_OF(waits.name));
}

static void read_value(struct json_reader *reader, void *into)
{
    struct optional_number number = {0};
    json_read_address(reader, &number);
    *(uint64_t *)into = number.value;
}

static void read_call(struct json_reader *reader, void *into)
{
    read_text(reader, into, SIZE_OF(waits.call));
}

static void read_channel(struct json_reader *reader, void *into)
{
    read_text(reader, into, SIZE_OF(waits.channel));
}

static void read_descriptor(struct json_reader *reader, void *into)
{
    struct thread_wait *wait = into;
    uint64_t value;
    read_value(reader, &value);
    wait->has_descriptor = value <= INT32_MAX;
    wait->descriptor = (int)(value & INT32_MAX);
}

void saved_state_read(struct json_reader *reader, void *into)
{
    read_text(reader, ((struct thread_condition *)into)->state, SIZE_OF(state));
}

void saved_priority_read(struct json_reader *reader, void *into)
{
    struct thread_condition *condition = into;
    json_read_signed(reader, &condition->priority);
    condition->is_task = true;
}

void saved_stack_read(struct json_reader *reader, void *into)
{
    static const struct json_member members[] = {
        {"size", read_value, AT(stack_size), false},
        {"used", read_value, AT(stack_used), false},
        {"peak", read_value, AT(stack_peak), false},
        {0},
    };
    json_read_object(reader, members, into);
}

void saved_cause_read(struct json_reader *reader, void *into)
{
    static const struct json_member members[] = {
        {"kind", read_kind, AT(cause.kind), false},
        {"text", read_sentence, AT(cause.text), false},
        {0},
    };
    json_read_object(reader, members, into);
}

void saved_wait_read(struct json_reader *reader, void *into)
{
    static const struct json_member members[] = {
        {"kind", read_kind, AT(waits.kind), false},          {"address", read_value, AT(waits.address), false},
        {"name", read_name, AT(waits.name), false},          {"owner", read_value, AT(waits.owner), false},
        {"call", read_call, AT(waits.call), false},          {"descriptor", read_descriptor, AT(waits), false},
        {"channel", read_channel, AT(waits.channel), false}, {0},
    };
    json_read_object(reader, members, into);
}
