#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <filesystem>
#include <limits>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "base/files.h"
#include "base/numbers.h"

namespace opscope {
namespace {

std::atomic<std::size_t> helpers_at_work = 0;

}  // namespace

std::size_t core_count() {
  cpu_set_t cores;
  const bool is_known = ::sched_getaffinity(0, sizeof cores, &cores) == 0;
  return std::max<std::size_t>(1, is_known ? CPU_COUNT(&cores) : std::thread::hardware_concurrency());
}

std::uint64_t usable_memory() {
  constexpr std::uint64_t kUnknown = std::numeric_limits<std::uint64_t>::max();
  const auto after = [](const char* file, std::string_view key) {
    const std::string text = try_read_file(file).value_or("");
    const std::size_t found = text.find(key);
    const std::size_t start = found == std::string::npos ? found : text.find_first_not_of(' ', found + key.size());
    return start == std::string::npos ? "" : text.substr(start, text.find('\n', start) - start);
  };
  const auto kibibytes = leading_number<std::uint64_t>(after("/proc/meminfo", "MemAvailable:"));
  std::uint64_t bytes = kibibytes ? *kibibytes << 10 : kUnknown;
  std::filesystem::path group = "/sys/fs";
  for (const auto& name : std::filesystem::path("cgroup" + after("/proc/self/cgroup", "0::"))) {
    group /= name;
    bytes = std::min(bytes, parse_number<std::uint64_t>(first_line_of(group / "memory.max")).value_or(kUnknown));
  }
  return bytes;
}

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& task) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        task(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  {
    const std::size_t cores = core_count();
    std::vector<std::jthread> helpers;
    helpers.reserve(cores);
    try {
      while (helpers.size() + 1 < count && helpers_at_work + 1 < cores) {
        ++helpers_at_work;
        helpers.emplace_back([&] {
          work();
          --helpers_at_work;
        });
      }
    } catch (const std::system_error&) {
      --helpers_at_work;  // a limit on threads only makes it slower
    }
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace opscope
