#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace opscope {

// Those that this process may run on.
std::size_t core_count();

// What the machine has free, or less if this process's control groups have a limit, as under Slurm.
std::uint64_t usable_memory();

// Calls task(i) once for each i below count, on as many cores as other such calls leave free. Once all have returned,
// it throws what the lowest i has thrown.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& task);

// Calls make(i) in that way, for a batch at a time, and take(result) in order on this thread.
template <class Result, class Make, class Take>
void map_in_order(std::size_t count, std::size_t batch, const Make& make, const Take& take) {
  for (std::size_t first = 0; first < count; first += batch) {
    std::vector<Result> results(std::min(batch, count - first));
    for_each_in_parallel(results.size(), [&](std::size_t i) { results[i] = make(first + i); });
    for (Result& result : results) take(std::move(result));
  }
}

}  // namespace opscope
