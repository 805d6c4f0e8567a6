// A framework of a few lines, under which the sanitizers can watch the recorder.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "record/core_table.h"

namespace opscope {

struct Buffer {
  std::vector<float> numbers;
  std::atomic<bool> is_freed = false;
  std::atomic<int> watchers = 0;
};

// A run of consecutive numbers in a buffer.
struct Slice {
  Buffer* buffer;
  std::int64_t first;
  std::int64_t size;

  adapter::Tensor describe(Access access) const {
    static constexpr std::int64_t kStride = 1;
    return {.storage = buffer,
            .memory = buffer->numbers.data(),
            .shape = &size,
            .strides = &kStride,
            .offset = first,
            .device = "cpu",
            .rank = 1,
            .dtype = DType::kFloat32,
            .access = access};
  }
};

inline constexpr adapter::Framework kFramework{
    .version = adapter::kVersion,
    .observe = [](bool) noexcept {},
    .describe =
        [](void* handle, adapter::Tensor* tensor) noexcept {
          *tensor = static_cast<Slice*>(handle)->describe(Access::kRead);
          return true;
        },
    .watch_storage = [](void* buffer) noexcept { ++static_cast<Buffer*>(buffer)->watchers; },
    .storage_is_freed = [](void* buffer) noexcept { return static_cast<Buffer*>(buffer)->is_freed.load(); },
    .unwatch_storage = [](void* buffer) noexcept { --static_cast<Buffer*>(buffer)->watchers; },
};

inline thread_local std::int32_t current_line = 0;
inline thread_local const char* current_module = nullptr;  // its name

struct OneFrame final : StackSource {
  void capture(std::vector<RawFrame>& frames, const void* /*outer*/) override {
    frames.push_back({this, current_module, current_line});
  }
  const void* innermost_frame() override { return nullptr; }
  FrameDescription describe_frame(const RawFrame& frame) override {
    return {.file = "train.py", .line = static_cast<std::uint32_t>(frame.position)};
  }
  ModuleDescription describe_module(const void* module) override { return {.path = static_cast<const char*>(module)}; }
};

// Fills `output` with the square root of the sum of `input`.
inline void root_of_sum(int line, const Slice& input, const Slice& output) {
  static constexpr adapter::OpType kType{.name = "test::root_of_sum"};
  current_line = line;
  const adapter::Tensor read = input.describe(Access::kRead);
  const adapter::OpStart start{.type = &kType, .tensors = &read, .tensor_count = 1};
  core_table().begin_op(&start);
  float sum = 0;
  for (const float number : std::span(input.buffer->numbers).subspan(input.first, input.size)) sum += number;
  std::fill_n(output.buffer->numbers.begin() + output.first, output.size, std::sqrt(sum));
  const adapter::Tensor written = output.describe(Access::kOverwrite);
  const adapter::OpEnd end{.outputs = &written, .output_count = 1};
  core_table().end_op(&end);
}

// As a module of this name does it.
inline void call_module(const char* name, ModuleMode mode, const Slice& input, Slice output) {
  current_module = name;
  with_recorder([&](Recorder& /*recorder*/, ThreadState& thread) { thread.module_calls.enter(name, mode); });
  root_of_sum(1, input, output);
  void* const outputs[] = {&output};
  with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_module_call(thread, name, outputs); });
  current_module = nullptr;
}

// One step of an optimizer with one group.
inline void update(OptimizerId optimizer, double learning_rate, Slice parameter) {
  with_recorder([&](Recorder& recorder, ThreadState& thread) {
    recorder.begin_update(thread, optimizer, false);
    recorder.note_update(optimizer, {{{.name = "lr", .value = learning_rate}}});
    root_of_sum(2, parameter, parameter);
    const TrainedParameter trained[] = {{&parameter}};
    recorder.note_parameters(optimizer, false, trained);
    recorder.end_update(thread, optimizer, StepSignal::kOptimizer);
  });
}

inline OptimizerId add_optimizer() {
  OptimizerId id = 0;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { id = recorder.add_optimizer("Toy", "", {}); });
  return id;
}

}  // namespace opscope
