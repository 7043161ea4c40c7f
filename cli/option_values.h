/* The values that options take. Each parser fills in `member`, or complains in the name of `option`. */
#pragma once

#include "cli/options.h"

typedef bool value_parser(const char *option, const char *text, void *member);

value_parser value_flag;         /* bool */
value_parser value_pids;         /* pid_list */
value_parser value_thread;       /* all of struct options */
value_parser value_source_map;   /* string_list */
value_parser value_positive;     /* unsigned */
value_parser value_starts;       /* enum audit_starts */
value_parser value_string;       /* const char * */
value_parser value_strings;      /* string_list */
value_parser value_id;           /* struct optional_number, in decimal */
value_parser value_address;      /* struct optional_number, in hex */
value_parser value_count;        /* size_t */
value_parser value_rate;         /* unsigned */
value_parser value_baud;         /* unsigned */
value_parser value_seconds;      /* double */
value_parser value_methods;      /* unsigned, of enum unspool_rung */
value_parser value_format;       /* enum profile_format */
value_parser value_table_format; /* enum table_format */
value_parser value_arch;         /* const struct unspool_arch * */
value_parser value_memory;       /* memory_list */
value_parser value_register;     /* register_list */
value_parser value_range;        /* range_list */

/* string_list: the option and any value, as the server's own words. */
value_parser value_server_words;
