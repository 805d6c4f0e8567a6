// Records a libtorch program. Link to the CMake target opscope::libtorch; docs/cpp.md has an example.
#pragma once

#include <string_view>

#include "opscope/recording.h"

namespace at {
class Tensor;
}
namespace torch::nn {
class Module;
}
namespace torch::optim {
class Optimizer;
}

namespace opscope {

// Records the ops of all threads for as long as it lives. Without a recording, its methods only do the work.
class Recording {
 public:
  // Records if the program was started by `opscope run -- PROGRAM`, with that command's options.
  Recording() : Recording({}, {}) {}

  // Throws std::runtime_error if the recording cannot start.
  explicit Recording(std::string_view directory, const RecordingOptions& options = {});

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // Gives its parameters and buffers their names. Call it again if they are replaced, as by to().
  void watch(const torch::nn::Module& model) const;

  // In place of loss.backward() and optimizer.step(), for which libtorch has no hooks. With stop_on_nan, they throw
  // std::runtime_error at the first damage.
  void backward(const at::Tensor& loss);
  void step(torch::optim::Optimizer& optimizer);

  // Ends a step that has no optimizer, as in inference.
  void step() const;

 private:
  bool is_on_;
  int exceptions_at_start_;
  unsigned long steps_ = 0;
  unsigned long passes_ = 0;
};

}  // namespace opscope
