// The recorder under a framework of a few lines, so that the sanitizers can watch it.
#include "record/recorder.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <list>
#include <thread>

#include "api/diagnose.h"
#include "api/recording.h"
#include "record/core_table.h"
#include "scratch_folder.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

struct Buffer {
  std::vector<float> numbers;
  bool is_freed = false;
  int watchers = 0;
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

constexpr adapter::Framework kFramework{
    .version = adapter::kVersion,
    .observe = [](bool) noexcept {},
    .describe =
        [](void* handle, adapter::Tensor* tensor) noexcept {
          *tensor = static_cast<Slice*>(handle)->describe(Access::kRead);
          return true;
        },
    .watch_storage = [](void* buffer) noexcept { ++static_cast<Buffer*>(buffer)->watchers; },
    .storage_is_freed = [](void* buffer) noexcept { return static_cast<Buffer*>(buffer)->is_freed; },
    .unwatch_storage = [](void* buffer) noexcept { --static_cast<Buffer*>(buffer)->watchers; },
};

thread_local std::int32_t current_line = 0;

struct OneFrame final : StackSource {
  void capture(std::vector<RawFrame>& frames, const void* /*outer*/) override {
    frames.push_back({this, nullptr, current_line});
  }
  const void* innermost_frame() override { return nullptr; }
  FrameDescription describe_frame(const RawFrame& frame) override {
    return {.file = "train.py", .line = static_cast<std::uint32_t>(frame.position)};
  }
  ModuleDescription describe_module(const void* /*module*/) override { return {}; }
};

// Fills `output` with the square root of the sum of `input`.
void root_of_sum(int line, const Slice& input, const Slice& output) {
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

class Recording : public testing::Test {
 public:
  void SetUp() override {
    static OneFrame stacks;
    start_recording({.folder = scratch_.path()}, 0, {}, kFramework, stacks);
  }
  void TearDown() override {
    deactivate(Outcome::kFinished, "");
    for (const Buffer& buffer : buffers_) EXPECT_EQ(buffer.watchers, 0);
  }

  Slice fresh(std::int64_t size, float value = 1) {
    return {&buffers_.emplace_back(Buffer{std::vector(size, value)}), 0, size};
  }

  Diagnosis diagnose_loss(Slice loss) {
    void* const roots[] = {&loss};
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.begin_backward(thread, roots, {}); });
    deactivate(Outcome::kFinished, "");
    return diagnose(scratch_.path());
  }

  Trace trace() const { return read_trace(list_process_folders(scratch_.path()).front(), {.with_memory = true}); }

 private:
  ScratchFolder scratch_;
  std::list<Buffer> buffers_;
};

TEST_F(Recording, FollowsOneWriteAmongThousandsToOneBuffer) {
  const Slice replay = fresh(3000);
  const Slice good = fresh(1);
  const Slice bad = fresh(1, -1);
  for (int i = 0; i < 3000; ++i) root_of_sum(i == 10 ? 2 : 1, i == 10 ? bad : good, {replay.buffer, i, 1});
  const Slice loss = fresh(1);
  root_of_sum(3, replay, loss);
  const Diagnosis diagnosis = diagnose_loss(loss);
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  EXPECT_EQ(diagnosis.findings[0].op.stack[0].line, 2U);
  EXPECT_EQ(diagnosis.findings[0].op.id, 11U);
}

TEST_F(Recording, ANanThatIsOverwrittenIsHarmless) {
  const Slice cache = fresh(4);
  root_of_sum(1, fresh(1, -1), {cache.buffer, 1, 2});
  root_of_sum(2, fresh(1), cache);
  const Slice loss = fresh(1);
  root_of_sum(3, cache, loss);
  const Diagnosis diagnosis = diagnose_loss(loss);
  EXPECT_TRUE(diagnosis.findings.empty());
  EXPECT_EQ(diagnosis.harmless.size(), 1U);
}

TEST_F(Recording, AWriteBehindItsBackIsBadInput) {
  const Slice data = fresh(4);
  const Slice loss = fresh(1);
  root_of_sum(1, data, loss);
  data.buffer->numbers[2] = std::nanf("");
  root_of_sum(2, data, loss);
  const Diagnosis diagnosis = diagnose_loss(loss);
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  EXPECT_EQ(diagnosis.findings[0].as<HarmfulNonFinite>().cause.kind, NonFiniteCause::kBadInput);
}

TEST_F(Recording, LetsGoOfFreedStorages) {
  std::vector<Slice> slices{fresh(1)};
  for (int i = 0; i < 1000; ++i) {
    slices.push_back(fresh(1));
    root_of_sum(1, slices[i], slices[i + 1]);
    slices[i].buffer->is_freed = true;
  }
  EXPECT_LT(std::ranges::count_if(slices, [](const Slice& slice) { return slice.buffer->watchers != 0; }), 100);
}

TEST_F(Recording, ThreadsLoseNoOpAndMayOutliveIt) {
  std::atomic<int> ready = 0;
  std::vector<std::jthread> threads;
  for (int line = 1; line <= 4; ++line) {
    threads.emplace_back([&ready, line, slice = fresh(1)](const std::stop_token& stop) {
      for (int i = 1; i <= 2000 || !stop.stop_requested(); ++i) {
        root_of_sum(i <= 2000 ? line : 9, slice, slice);
        ready += i == 2000 ? 1 : 0;
      }
    });
  }
  while (ready < 4) std::this_thread::yield();
  deactivate(Outcome::kFinished, "");
  threads.clear();
  const Trace recorded = trace();
  std::map<std::uint32_t, int> by_line;
  for (const Op& op : recorded.ops) ++by_line[recorded.frames[recorded.stacks[op.stack].frame].line];
  by_line.erase(9);
  EXPECT_EQ(by_line, (std::map<std::uint32_t, int>{{1, 2000}, {2, 2000}, {3, 2000}, {4, 2000}}));
  EXPECT_TRUE(recorded.warnings.empty());
}

TEST_F(Recording, AFailureEndsItAndIsStored) {
  const Slice slice = fresh(1);
  root_of_sum(1, slice, slice);
  core_table().fail("out of luck");
  root_of_sum(2, slice, slice);
  EXPECT_FALSE(is_recording());
  const Trace recorded = trace();
  EXPECT_EQ(recorded.ops.size(), 1U);
  EXPECT_EQ(recorded.ending.value_or(Ending{}).message, "out of luck");
}

}  // namespace
}  // namespace opscope
