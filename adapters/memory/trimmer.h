// Gives freed memory back to the system while the process grows.
//
// Each arena of malloc keeps what was freed in it, and the next flood of bytes may land in another one.
// Memory that a library bounds, such as gRPC's buffers, could so stay resident once for each arena.
#pragma once

#include <thread>

namespace cardroom::memory {

size_t ResidentBytes();

// It works until the thread is asked to stop.
std::jthread StartTrimmer();

}  // namespace cardroom::memory
