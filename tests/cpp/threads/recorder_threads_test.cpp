// Several threads in one recorder. `make sanitize-threads` runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <list>
#include <thread>

#include "record/spin_lock.h"
#include "scratch_folder.h"
#include "toy_framework.h"
#include "trace/folder.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

class RecorderThreads : public testing::Test {
 public:
  void SetUp() override { start(); }
  void TearDown() override {
    deactivate(Outcome::kFinished, "");
    for (const Buffer& buffer : buffers_) EXPECT_EQ(buffer.watchers, 0);
  }

  void start() {
    static OneFrame stacks;
    const auto make_folder = [this] { return create_process_folder(scratch_.path(), 0).path; };
    activate(std::make_shared<Recorder>(make_folder, RecorderOptions{}, kFramework, stacks));
  }

  Slice fresh(std::int64_t size) {
    const std::lock_guard lock(mutex_);
    return {&buffers_.emplace_back(std::vector(size, 1.0F)), 0, size};
  }

  // Returns the number of its ops.
  int train(const char* module, int steps) {
    const OptimizerId optimizer = add_optimizer();
    const Slice parameter = fresh(4);
    for (int step = 0; step < steps; ++step) {
      Slice loss = fresh(kLossSize);
      core_table().devices.allocate(loss.buffer->numbers.data(), kLossSize * sizeof(float));
      call_module(module, ModuleMode::kTraining, parameter, loss);
      run_backward(loss, parameter);
      update(optimizer, 1.0 / (step + 1), parameter);
      core_table().devices.release(loss.buffer->numbers.data());
      loss.buffer->is_freed = true;
      with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
        recorder.forget_module(module);
        recorder.lower_nan_flag();
      });
    }
    return 3 * steps;
  }

  std::vector<ProcessFolder> folders() const { return list_process_folders(scratch_.path()); }
  Trace trace() const { return read_trace(folders().front(), {.with_memory = true}); }

  static constexpr std::int64_t kLossSize = 16;

 private:
  static void run_backward(Slice& loss, const Slice& parameter) {
    void* const roots[] = {&loss};
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.begin_backward(thread, roots, {}); });
    const adapter::NodeStart node{.name = "RootOfSumBackward"};
    core_table().begin_node(&node);
    root_of_sum(3, loss, loss);
    const adapter::Tensor leaf = parameter.describe(Access::kRead);
    const adapter::Tensor gradient = loss.describe(Access::kRead);
    core_table().end_node(&leaf, &gradient);
    with_recorder([](Recorder& recorder, ThreadState& thread) { recorder.end_backward(thread, false); });
  }

  ScratchFolder scratch_;
  std::mutex mutex_;
  std::list<Buffer> buffers_;
};

constexpr const char* kModules[] = {"a", "b", "c", "d"};

TEST(SpinLock, LetsOneThreadInAtATime) {
  SpinLock lock;
  int count = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20'000; ++i) {
        const std::lock_guard guard(lock);
        ++count;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, 80'000);
}

TEST_F(RecorderThreads, TrainSideBySide) {
  constexpr int kSteps = 300;
  std::atomic<std::size_t> ops = 0;
  std::vector<std::jthread> threads;
  for (const char* module : kModules) threads.emplace_back([&, module] { ops += train(module, kSteps); });
  threads.clear();
  deactivate(Outcome::kFinished, "");
  const Trace recorded = trace();
  constexpr std::size_t kAll = kSteps * std::size(kModules);
  EXPECT_TRUE(recorded.warnings.empty());
  EXPECT_EQ(recorded.ops.size(), ops);
  EXPECT_EQ(recorded.module_calls.size(), kAll);
  EXPECT_EQ(recorded.step_ends.size(), kAll);
  EXPECT_EQ(std::ranges::count(recorded.allocations, AllocationKind::kNew, &Allocation::kind), kAll);
  EXPECT_EQ(recorded.releases.size(), kAll);
  EXPECT_TRUE(std::ranges::is_sorted(recorded.ops, {}, &Op::step));
  EXPECT_TRUE(std::ranges::is_sorted(recorded.updates, {}, &OptimizerUpdate::step));
}

TEST_F(RecorderThreads, GoOnWhileRecordingsEndAndBegin) {
  constexpr std::size_t kRecordings = 10;
  std::atomic<int> ops = 0;
  std::vector<std::jthread> threads;
  for (const char* module : kModules) {
    threads.emplace_back([&, module](const std::stop_token& stop) {
      const Slice parameter = fresh(4);
      while (!stop.stop_requested()) {
        const Slice output = fresh(kLossSize);
        core_table().devices.allocate(output.buffer->numbers.data(), kLossSize * sizeof(float));
        call_module(module, ModuleMode::kEvaluation, parameter, output);
        core_table().devices.release(output.buffer->numbers.data());
        output.buffer->is_freed = true;
        ++ops;
      }
    });
  }
  for (std::size_t i = 0; i < kRecordings; ++i) {
    if (i != 0) start();
    train("main", 5);
    for (const int before = ops; ops < before + 50;) std::this_thread::yield();
    deactivate(Outcome::kFinished, "");
  }
  threads.clear();
  ASSERT_EQ(folders().size(), kRecordings);
  for (const ProcessFolder& folder : folders()) EXPECT_TRUE(read_trace(folder, {}).warnings.empty());
}

TEST_F(RecorderThreads, LoseNoOpAndMayOutliveIt) {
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

}  // namespace
}  // namespace opscope
