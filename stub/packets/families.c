#include "base/build_size.h"
#include "stub/packets/dispatch.h"

extern const struct packet negotiation_packets[], launch_packets[], leave_packets[], launch_setting_packets[],
    execution_packets[], thread_packets[], register_packets[], description_packets[], memory_packets[],
    breakpoint_packets[], object_packets[], siginfo_packets[], library_packets[], memory_query_packets[],
    file_packets[], backtrace_packets[], monitor_packets[], lldb_thread_packets[], lldb_host_packets[],
    platform_packets[], shell_packets[], process_list_packets[], attach_by_name_packets[], tracepoint_packets[],
    trace_frame_packets[];

/* Of two entries with one name, the earlier wins. */
const struct packet *const packet_families[] = {
#if HAS_TRACEPOINTS
    trace_frame_packets,    tracepoint_packets,
#endif
    memory_packets,         register_packets,     execution_packets,      breakpoint_packets,
    thread_packets,         negotiation_packets,  launch_packets,         leave_packets,
    launch_setting_packets, description_packets,  object_packets,         siginfo_packets,
    library_packets,        memory_query_packets, file_packets,           backtrace_packets,
    monitor_packets,        lldb_thread_packets,  lldb_host_packets,      platform_packets,
    shell_packets,          process_list_packets, attach_by_name_packets, NULL,
};
