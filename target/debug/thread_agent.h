/* A stopped thread, as agent expressions see it. */
#pragma once

#include "target/debug/agent/agent.h"
#include "target/debug/traced.h"

struct agent_target thread_agent(struct thread *thread);
