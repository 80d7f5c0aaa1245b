#include "tapdbg/base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// The folders of this process's control group and of each group above it, all of whose limits apply.
std::vector<std::string> control_groups() {
  std::vector<std::string> folders{"/sys/fs/cgroup"};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); path.size() > 1; path.erase(path.rfind('/')))
      folders.push_back("/sys/fs/cgroup" + path);
  }
  return folders;
}

// The numbers at the start of a file. There are none where it is absent or says "max".
std::vector<double> numbers_in(const std::string& path) {
  std::vector<double> numbers;
  std::ifstream file(path);
  for (double number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

double memory_limit() {
  double limit = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit address_space{}; getrlimit(RLIMIT_AS, &address_space) == 0)
    limit = std::min(limit, static_cast<double>(address_space.rlim_cur));
  for (const std::string& group : control_groups())
    for (const char* file : {"/memory.max", "/memory/memory.limit_in_bytes"})
      for (const double bytes : numbers_in(group + file)) limit = std::min(limit, bytes);
  return limit;
}

}  // namespace

int usable_cores() {
  cpu_set_t mask;
  double cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
  const auto apply_quota = [&](const std::vector<double>& quota_and_period) {
    if (quota_and_period.size() == 2 && quota_and_period[0] > 0)
      cores = std::min(cores, std::floor(quota_and_period[0] / quota_and_period[1]));
  };
  for (const std::string& group : control_groups()) apply_quota(numbers_in(group + "/cpu.max"));
  std::vector<double> version_one = numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  for (const double period : numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us")) version_one.push_back(period);
  apply_quota(version_one);
  return std::max(1, static_cast<int>(cores));
}

void require_memory(uint64_t bytes, std::string_view purpose) {
  static const auto limit = static_cast<uint64_t>(memory_limit());
  if (bytes < limit / 1024) return;
  const std::vector<double> pages = numbers_in("/proc/self/statm");
  const uint64_t held = pages.size() > 1 ? static_cast<uint64_t>(pages[1]) * sysconf(_SC_PAGESIZE) : 0;
  if (bytes > limit - std::min(held, limit))
    throw EnvironmentError("out of memory: {} needs {}; {} is in use already, and the limit here is {}", purpose,
                           format_bytes(bytes), format_bytes(held), format_bytes(limit));
}

}  // namespace tapdbg
