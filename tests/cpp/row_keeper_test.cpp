// Which values get row sketches, and how they are stored and read.
#include <gtest/gtest.h>

#include <list>

#include "api/recording.h"
#include "scratch_folder.h"
#include "toy_framework.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

// A buffer as rows of one number.
struct Matrix {
  Buffer buffer;
  std::array<std::int64_t, 2> shape{};

  adapter::Tensor describe(Access access) {
    static constexpr std::int64_t kStrides[] = {1, 1};
    adapter::Tensor tensor = Slice{&buffer, 0, 0}.describe(access);
    std::tie(tensor.shape, tensor.strides, tensor.rank) = std::tuple(shape.data(), kStrides, 2U);
    return tensor;
  }
};

class KeptRows : public testing::Test {
 public:
  void start(RecordSettings settings = {}) {
    static OneFrame stacks;
    settings.folder = scratch_.path();
    start_recording(settings, 0, {}, kFramework, stacks);
    weight = &fresh(1);
    Slice whole{&weight->buffer, 0, 1};
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.label(&whole, {.name = "weight"}); });
  }
  void TearDown() override { deactivate(Outcome::kFinished, ""); }

  Matrix& fresh(std::int64_t rows) {
    Matrix& matrix = matrices_.emplace_back();
    matrix.buffer.numbers.assign(rows, 1);
    matrix.shape = {rows, 1};
    return matrix;
  }

  // Only what it reads matters here.
  Matrix* combine(Matrix* first, Matrix* second) {
    static constexpr adapter::OpType kType{.name = "test::combine"};
    const adapter::Tensor inputs[] = {first->describe(Access::kRead), second->describe(Access::kRead)};
    const adapter::OpStart start{.type = &kType, .tensors = inputs, .tensor_count = 2, .grad_enabled = true};
    core_table().begin_op(&start);
    Matrix& result = fresh(first->shape[0]);
    const adapter::Tensor output = result.describe(Access::kOverwrite);
    const adapter::OpEnd end{.outputs = &output, .output_count = 1};
    core_table().end_op(&end);
    return &result;
  }

  void run_steps(int steps, int layers, std::int64_t rows) {
    for (int step = 0; step < steps; ++step) {
      Matrix* hidden = &fresh(rows);
      for (int layer = 0; layer < layers; ++layer) hidden = combine(hidden, weight);
      with_recorder([](Recorder& recorder, ThreadState& thread) {
        recorder.begin_update(thread, 1, false);
        recorder.end_update(thread, 1, StepSignal::kManual);
      });
    }
  }

  Trace finish() const {
    deactivate(Outcome::kFinished, "");
    return read_trace(list_process_folders(scratch_.path()).front(), {.with_rows = true});
  }

  Matrix* weight = nullptr;

 private:
  ScratchFolder scratch_;
  std::list<Matrix> matrices_;
};

using Counts = std::vector<std::size_t>;

Counts rows_of_results(const Trace& trace) {
  Counts counts;
  for (const Op& op : trace.ops) {
    const auto found = trace.rows.find(op.outputs.front().value);
    counts.push_back(found == trace.rows.end() ? 0 : found->second.size());
  }
  return counts;
}

TEST_F(KeptRows, AreOfActivationsAlone) {
  start();
  Matrix* const input = &fresh(3);
  Matrix* const prepared = combine(input, input);
  Matrix* const derived_weight = combine(weight, weight);
  combine(combine(prepared, derived_weight), input);
  const Trace trace = finish();
  EXPECT_EQ(rows_of_results(trace), (Counts{0, 0, 3, 3}));
  EXPECT_EQ(trace.rows.size(), 2U);
  EXPECT_EQ(trace.rows.begin()->second.front(), RowSketch{-1});
  EXPECT_EQ(trace.property("rows_cut"), "");
}

TEST_F(KeptRows, AreTheFirstOfEachTensorInTheFirstSteps) {
  start();
  run_steps(3, 2, 20'000);
  EXPECT_EQ(rows_of_results(finish()), (Counts{16384, 256, 16384, 256, 0, 0}));
}

TEST_F(KeptRows, CanBeTurnedOff) {
  start({.row_steps = 0});
  run_steps(1, 2, 4);
  EXPECT_TRUE(finish().rows.empty());
}

TEST_F(KeptRows, StayWithinTheBudgetAndSayThatTheyWereCut) {
  // Room for 1,024 rows: 384 within modules, and 128 at the model's edge.
  start({.row_steps = 3, .max_bytes = 1 << 20});
  run_steps(3, 4, 60);
  const Trace trace = finish();
  EXPECT_EQ(rows_of_results(trace), (Counts{60, 60, 60, 60, 60, 60, 60, 60, 0, 0, 0, 0}));
  EXPECT_EQ(trace.property("rows_cut"), "2");
}

TEST_F(KeptRows, AStepWithoutRoomCountsToo) {
  start({.row_steps = 1, .max_bytes = 1 << 20});
  run_steps(1, 1, 200);
  run_steps(1, 1, 1);
  EXPECT_TRUE(finish().rows.empty());
}

// One value of two rows, and a record of sketches for each of these lengths in bytes.
Trace trace_with_rows(std::initializer_list<std::size_t> lengths, ValueId value = 1, bool with_rows = true) {
  static constexpr std::int64_t kShape[] = {2, 1};
  const ScratchFolder scratch;
  TraceWriter writer([&] { return create_process_folder(scratch.path(), 0).path; });
  writer.add(Layout{1, DType::kFloat32, 0, 0, kShape, kShape});
  writer.add(Value{.id = 1, .layout = 1});
  for (const std::size_t length : lengths) writer.add(Rows{value, std::string(length, '\0')});
  writer.finish({});
  return read_trace(list_process_folders(scratch.path()).front(), {.with_rows = with_rows});
}

TEST(RowsRecord, TheLongestHolds) {
  EXPECT_EQ(trace_with_rows({64, 128}).rows.at(1).size(), 2U);
  EXPECT_EQ(trace_with_rows({128, 64, 0}).rows.at(1).size(), 2U);
  EXPECT_TRUE(trace_with_rows({128}).warnings.empty());
}

TEST(RowsRecord, IsPassedOverWithoutItsValueOrUnlessAskedFor) {
  EXPECT_TRUE(trace_with_rows({64}, 2).rows.empty());
  EXPECT_TRUE(trace_with_rows({64}, 1, false).rows.empty());
}

TEST(RowsRecord, ADamagedOneIsAWarning) {
  for (const std::size_t length : {63, 65, 192}) {
    const Trace trace = trace_with_rows({length});
    EXPECT_TRUE(trace.rows.empty());
    EXPECT_EQ(trace.values.size(), 1U);
    EXPECT_EQ(trace.warnings.size(), 1U);
  }
}

}  // namespace
}  // namespace opscope
