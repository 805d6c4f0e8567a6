#pragma once

#include <map>
#include <optional>
#include <span>

#include "device/plan.h"

namespace opscope::device {

// One device's kernels, each compiled and tested when it is first needed. Its functions throw Error.
class Gpu {
 public:
  explicit Gpu(int index);

  // The general kernel stands in for one that cannot be had, after a warning.
  void digest(std::span<const Job> jobs, void* stream, Sums* sums);

 private:
  struct Loaded {
    void* function = nullptr;
    int resident_blocks = 0;
  };

  bool has(Kernel kernel);
  Loaded load(Kernel kernel);
  bool passes_self_test(Kernel kernel, const Loaded& loaded);
  static void launch(const Loaded& loaded, std::span<const Plan> plans, void* stream, Sums* sums);

  int capability_ = 0;
  int multiprocessors_ = 0;
  void* context_ = nullptr;
  std::map<Kernel, std::optional<Loaded>> kernels_;
  // These are kept, since freeing memory waits for the whole device.
  void* test_stream_ = nullptr;
  Word test_memory_ = 0;
};

}  // namespace opscope::device
