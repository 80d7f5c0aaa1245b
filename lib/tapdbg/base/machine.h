#pragma once

#include <cstdint>
#include <string_view>

namespace tapdbg {

// Cores that this process may use: the affinity mask, capped by the container's CPU quota.
int usable_cores();

// Throws an EnvironmentError that names `purpose` if `bytes`, on top of what the process holds, exceed the memory of
// the machine or the container. Linux would grant them, and kill the process later.
void require_memory(uint64_t bytes, std::string_view purpose);

}  // namespace tapdbg
