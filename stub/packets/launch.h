#pragma once

#include "stub/packets/packet.h"

/* Answers a request once the launch or attach of the process in its `memo` has ended, well or badly. */
void launch_await(struct request *request);
