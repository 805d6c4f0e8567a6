#include "record/recorder.h"

#include <gtest/gtest.h>

#include <cmath>
#include <list>

#include "api/diagnose.h"
#include "api/recording.h"
#include "record/core_table.h"
#include "scratch_folder.h"
#include "toy_framework.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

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
    return {&buffers_.emplace_back(std::vector(size, value)), 0, size};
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

TEST_F(Recording, KnowsTheCallAndModeOfEachOp) {
  const Slice first = fresh(1);
  const Slice second = fresh(1);
  call_module("net", ModuleMode::kTraining, fresh(1), first);
  root_of_sum(3, first, first);
  call_module("net", ModuleMode::kEvaluation, first, second);
  deactivate(Outcome::kFinished, "");
  const Trace recorded = trace();
  std::vector<ModuleMode> modes;
  std::vector<bool> returned;
  for (const Op& op : recorded.ops) {
    modes.push_back(recorded.mode_of(op));
    returned.push_back(recorded.is_model_output(*recorded.find_value(op.outputs[0].value)));
  }
  EXPECT_EQ(modes, (std::vector{ModuleMode::kTraining, ModuleMode::kUnknown, ModuleMode::kEvaluation}));
  EXPECT_EQ(returned, (std::vector{true, false, true}));
}

TEST_F(Recording, StoresEqualSettingsOnce) {
  const OptimizerId optimizer = add_optimizer();
  const Slice parameter = fresh(1);
  const std::vector rates{0.5, 0.5, 0.25, 0.5};
  for (const double rate : rates) update(optimizer, rate, parameter);
  deactivate(Outcome::kFinished, "");
  const Trace recorded = trace();
  std::vector<double> found;
  found.reserve(recorded.parameter_states.size());
  for (const ParameterState& state : recorded.parameter_states)
    found.push_back(recorded.setting(recorded.settings_of(state), "lr").value_or(-1));
  EXPECT_EQ(found, rates);
  EXPECT_EQ(recorded.group_settings.size(), 2U);
  EXPECT_TRUE(std::ranges::all_of(recorded.ops, &Op::in_optimizer));
  EXPECT_EQ(recorded.scaler_skipped(0), std::nullopt);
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
