/* The members of a saved thread that say what it was doing. Each reads into a struct thread_condition. */
#pragma once

#include "cli/symbolize/json_reader.h"

json_value_reader saved_state_read;
json_value_reader saved_priority_read;
json_value_reader saved_stack_read;
json_value_reader saved_cause_read;
json_value_reader saved_wait_read;
