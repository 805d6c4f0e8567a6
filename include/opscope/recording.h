// Recording a C++ program, whatever its framework. With libtorch, use opscope/libtorch.h, which builds on this.
//
// No library type whose layout depends on a compiler flag crosses this line, since libtorch dictates the flags.
#pragma once

#include <string_view>

#include "opscope/adapter.h"

namespace opscope {

// As for `opscope run`. Empty texts mean the defaults.
struct RecordingOptions {
  std::string_view steps{};     // "10:20"
  std::string_view max_size{};  // "500MB"
  bool overwrite = false;
  bool stop_on_nan = false;
};

// Tensors are the adapter's handles. All but start() do nothing outside a recording. If the recording fails, it warns
// and ends, and the program goes on.
namespace native {

// With an empty directory it does as `opscope run` has asked, and returns false if that is not the program's parent.
// Throws std::runtime_error if the recording cannot start.
bool start(adapter::EntryPoint adapter, std::string_view directory, const RecordingOptions& options);
void stop(bool by_exception) noexcept;

void set_built_in_vital(std::string_view key, std::string_view value);

void name_parameter(void* tensor, std::string_view name) noexcept;
void name_buffer(void* tensor, std::string_view name) noexcept;
void name_optimizer_state(void* tensor, std::string_view name) noexcept;

void begin_backward(void* loss) noexcept;
void end_backward() noexcept;
void begin_update(const void* optimizer) noexcept;
void end_update(const void* optimizer) noexcept;  // ends the step; null stands for a program without one

// With stop_on_nan, ends the recording at the first damage and throws std::runtime_error with the diagnosis.
void stop_if_damaged();

}  // namespace native
}  // namespace opscope
