#include <gtest/gtest.h>

#include <future>
#include <random>
#include <thread>

#include "analysis/nonfinite/diagnose.h"
#include "base/error.h"
#include "report/results/diagnosis_report.h"
#include "scratch_folder.h"
#include "trace/block_format.h"
#include "trace/block_reader.h"
#include "trace/digest_codec.h"
#include "trace/trace_reader.h"
#include "trace/trace_writer.h"

namespace opscope {
namespace {

constexpr std::int64_t kShape[] = {1};
constexpr std::int64_t kStrides[] = {1};
constexpr std::int64_t kGlobalShape[] = {8};
constexpr std::int64_t kGlobalOffset[] = {4};

Digest digest_of(double number) { return compute_digest({&number, DType::kFloat64, kShape, kStrides}); }

// Each step computes one value from the last; its digest arrives a step late. From step 2 on they hold a NaN.
class TraceFiles : public testing::Test {
 protected:
  void write(std::uint64_t steps, WriterOptions options = {}) {
    TraceWriter writer([&] { return (folder_ = create_process_folder(scratch_.path(), 3)).path; }, options);
    writer.add(Text{1, "aten::sqrt"});
    writer.add(Frame{1, 1, 1, 42, 1});
    writer.add(Stack{1, 0, 1});
    writer.add(OpType{1, 1});
    writer.add(Layout{1, DType::kFloat64, 0, 0, kShape, kStrides, kGlobalShape, kGlobalOffset});
    for (std::uint64_t step = 0; step < steps; ++step) {
      writer.begin_step(step);
      const std::uint64_t id = step + 1;
      const Port input[] = {{step}};
      const Port output[] = {{id}};
      const Scalar scalar[] = {{-7}};
      const NodeEdge edges[] = {{{1, step}, 2}};
      const EncodedDigest late(digest_of(step > 2 ? std::nan("") : 1e300));
      writer.add(Allocation{id, step, 5, 16, 0, id});
      writer.add(Value{.id = id, .op = id, .storage = id, .layout = 1});
      writer.add(Node{.id = id, .step = step, .name = 1, .edges = edges});
      writer.add(Op{.id = id,
                    .step = step,
                    .start_ns = 1ULL << 50,
                    .type = 1,
                    .stack = 1,
                    .thread = 9,
                    .inputs = input,
                    .outputs = output,
                    .scalars = scalar});
      writer.add(LateDigest{step, {late.bytes()}});
      writer.add(Mark{MarkKind::kLoss, step, id, step});
      writer.add(Release{step, step, 6});
      writer.add(StepEnd{step});
    }
    writer.finish({Outcome::kException, 7, "ValueError"});
  }

  // Puts new payloads, with valid checksums, in place of a file's.
  template <class Change>
  static void rewrite_blocks(const std::filesystem::path& path, const Change& change) {
    std::vector<std::string> payloads;
    for (BlockReader reader(path); const auto payload = reader.next();) payloads.emplace_back(*payload);
    change(payloads);
    std::filesystem::remove(path);
    BlockWriter writer(path, WriteMethod::kPlain);
    for (const std::string& payload : payloads) writer.append(payload);
  }

  std::filesystem::path steps_path() const { return step_file_path(folder_.path, 0, 0); }

  ScratchFolder scratch_;
  ProcessFolder folder_;
};

TEST_F(TraceFiles, EverythingComesBack) {
  write(2);
  const Trace trace = read_trace(folder_, {.with_memory = true});
  EXPECT_EQ(trace.rank, 3U);
  EXPECT_TRUE(trace.warnings.empty());
  EXPECT_EQ(trace.ending.value_or(Ending{}).message, "ValueError");
  ASSERT_EQ(trace.ops.size(), 2U);
  const Op& op = trace.ops[1];
  EXPECT_EQ(trace.name(op), "aten::sqrt");
  EXPECT_EQ(std::tuple(op.step, op.start_ns, op.thread, op.scalars[0].bits), std::tuple(1U, 1ULL << 50, 9U, -7));
  EXPECT_EQ(trace.digest(*trace.find_value(op.inputs[0].value)), digest_of(1e300));
  EXPECT_FALSE(trace.digest(*trace.find_value(op.outputs[0].value)));
  EXPECT_EQ(trace.layouts[1].global_offset[0], 4);
  EXPECT_EQ(trace.nodes[1].edges[0].input, 2U);
  EXPECT_EQ(trace.allocations[1].bytes, 16U);
  EXPECT_EQ(trace.releases[1].storage, 1U);
}

TEST_F(TraceFiles, MappedAndPlainWritesGiveTheSameBytes) {
  write(20'000);
  const std::string mapped = file_bytes(steps_path());
  write(20'000, {.method = WriteMethod::kPlain});
  EXPECT_EQ(folder_.attempt, 1U);
  EXPECT_GT(mapped.size(), 2U << 20);
  EXPECT_TRUE(mapped == file_bytes(steps_path()));
}

TEST_F(TraceFiles, AFileThatIsBeingWrittenNeverLooksDamaged) {
  constexpr int kFiles = 300;
  constexpr std::size_t kBlocks = 400;
  const auto path = [&](int file) { return scratch_.path() / std::to_string(file); };
  auto writing = std::async(std::launch::async, [&] {
    for (int file = 0; file < kFiles; ++file) {
      BlockWriter writer(path(file), WriteMethod::kMapped);
      for (std::size_t block = 1; block <= kBlocks; ++block) writer.append(std::string(block, 'x'));
    }
  });
  for (int file = 0; file < kFiles; ++file) {
    while (!std::filesystem::exists(path(file))) std::this_thread::yield();
    BlockReader reader(path(file));
    for (std::size_t blocks = 0; blocks < kBlocks; blocks += reader.next() ? 1U : 0U) ASSERT_EQ(reader.damage(), "");
  }
  writing.get();
}

TEST_F(TraceFiles, AWriterWithoutOpsLeavesNothing) {
  write(0);
  EXPECT_TRUE(std::filesystem::is_empty(scratch_.path()));
}

TEST_F(TraceFiles, CutAtAnyByteGivesWholeStepsAndAWarning) {
  write(4);
  const std::string whole = file_bytes(steps_path());
  std::size_t ops = 0;
  for (std::size_t size = 0; size < whole.size(); ++size) {
    set_file_bytes(steps_path(), whole.substr(0, size));
    const Trace trace = read_trace(folder_, {.with_memory = true});
    ASSERT_GE(trace.ops.size(), ops);
    ops = trace.ops.size();
    ASSERT_EQ(trace.step_ends.size(), ops);
    ASSERT_EQ(trace.warnings.size(), 1U) << size;
  }
  EXPECT_EQ(ops, 4U);
}

TEST_F(TraceFiles, AnyChangedByteIsNoticed) {
  write(4);
  for (const auto& path : {steps_path(), index_path(folder_.path)}) {
    const std::string whole = file_bytes(path);
    for (std::size_t at = sizeof(FileHeader); at < whole.size(); ++at) {
      std::string changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ 0x40);
      set_file_bytes(path, changed);
      ASSERT_FALSE(read_trace(folder_).warnings.empty()) << path << " " << at;
    }
    set_file_bytes(path, whole);
  }
}

TEST_F(TraceFiles, NonsenseWithAValidChecksumCannotCrashTheDiagnosis) {
  write(6);
  ASSERT_EQ(diagnose_trace(read_trace(folder_)).findings.size(), 1U);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const auto path = trial % 4 == 0 ? index_path(folder_.path) : steps_path();
    const std::string whole = file_bytes(path);
    rewrite_blocks(path, [&](std::vector<std::string>& payloads) {
      for (int changes = 0; changes < 2; ++changes) {
        std::string& payload = payloads[random() % payloads.size()];
        payload[random() % payload.size()] = static_cast<char>(random() % (trial % 2 == 0 ? 8 : 256));
      }
    });
    const Diagnosis diagnosis = diagnose_trace(read_trace(folder_));
    refused += diagnosis.is_partial ? 1 : 0;
    ASSERT_FALSE(diagnosis_text(diagnosis).empty() || diagnosis_json(diagnosis).empty());
    set_file_bytes(path, whole);
  }
  EXPECT_GT(refused, 100);
}

TEST_F(TraceFiles, ANanWhoseOpIsMissingIsStillReported) {
  TraceWriter writer([&] { return (folder_ = create_process_folder(scratch_.path(), 0)).path; }, {});
  writer.add(Text{1, "aten::sqrt"});
  writer.add(OpType{1, 1});
  writer.add(Layout{1, DType::kFloat64, 0, 0, kShape, kStrides});
  writer.begin_step(0);
  const EncodedDigest nan(digest_of(std::nan("")));
  const Port output[] = {{1}};
  writer.add(Value{.id = 1, .op = 99, .storage = 1, .layout = 1, .digest{nan.bytes()}});
  writer.add(Op{.id = 1, .type = 1, .outputs = output});
  writer.add(Mark{MarkKind::kLoss, 0, 1, 1});
  writer.add(StepEnd{0});
  writer.finish({});
  const Diagnosis diagnosis = diagnose_trace(read_trace(folder_));
  EXPECT_EQ(diagnosis.findings.size(), 1U);
  EXPECT_FALSE(diagnosis_text(diagnosis).empty());
}

TEST_F(TraceFiles, RecordsAndFieldsOfALaterVersionArePassedOver) {
  write(1);
  rewrite_blocks(steps_path(), [](std::vector<std::string>& payloads) {
    const std::string unknown_record{99, 2, 1, 2};
    const std::string longer_step_end{static_cast<char>(RecordType::kStepEnd), 5, 8, 0, 0, 1, 1};
    payloads.insert(payloads.begin(), unknown_record + longer_step_end);
  });
  const Trace trace = read_trace(folder_);
  EXPECT_TRUE(trace.warnings.empty());
  EXPECT_EQ(trace.step_ends.front().step, 8U);
  EXPECT_EQ(trace.ops.size(), 1U);
}

TEST_F(TraceFiles, ANewerFormatIsRefusedByName) {
  write(1);
  std::string bytes = file_bytes(index_path(folder_.path));
  bytes[8] = 2;
  set_file_bytes(index_path(folder_.path), bytes);
  try {
    read_trace(folder_);
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("format version 2"), std::string::npos);
  }
}

TEST_F(TraceFiles, OldStepsAreDroppedWhole) {
  write(1000, {.max_bytes = 48'000});
  const Trace trace = read_trace(folder_);
  EXPECT_TRUE(trace.warnings.empty());
  EXPECT_EQ(std::pair(trace.ops.front().step, trace.ops.back().step), std::pair(0UL, 999UL));
  EXPECT_LT(trace.ops.size(), 500U);
  EXPECT_EQ(trace.step_ends.size(), trace.ops.size());
  EXPECT_EQ(trace.find_op(400), nullptr);
  EXPECT_EQ(trace.find_op(990)->step, 989U);

  const Trace part = read_trace(folder_, {.steps{990, 991}});
  EXPECT_NE(part.find_op(991), nullptr);
  EXPECT_LT(part.ops.size(), 30U);
}

// As the first release wrote it: in words, and without a Filters record.
Trace older_trace(std::string_view filters) {
  const ScratchFolder scratch;
  ProcessFolder folder;
  TraceWriter writer([&] { return (folder = create_process_folder(scratch.path(), 0)).path; });
  writer.add(Property{"filtered", filters});
  writer.add(Text{1, "exp_avg of bag of words.weight"});
  writer.add(Layout{1, DType::kFloat64, 0, 0, kShape, kStrides});
  writer.add(Label{1, 0, 8, Role::kOptimizerState, 1});
  const EncodedDigest finite(digest_of(1));
  const EncodedDigest overflowed(digest_of(std::nan("")));
  writer.add(Value{.id = 1, .storage = 1, .layout = 1, .digest = {finite.bytes()}});
  writer.add(Value{.id = 2, .storage = 2, .layout = 1, .digest = {overflowed.bytes()}});
  writer.add(ParameterState{.step = 0, .parameter = 1, .gradient = 1});
  writer.add(ParameterState{.step = 2, .parameter = 1, .gradient = 2});
  for (std::uint64_t step = 0; step < 3; ++step) writer.add(StepEnd{step, 0, StepSignal::kScaler});
  writer.finish({});
  return read_trace(folder, {});
}

TEST(OlderTraces, HaveTheirFilters) {
  const auto skips = [](std::string_view filters) {
    const Trace trace = older_trace(filters);
    return std::pair(trace.skips_steps(), trace.skips_ops());
  };
  EXPECT_EQ(skips(""), std::pair(false, false));
  EXPECT_EQ(skips("steps 3:"), std::pair(true, false));
  EXPECT_EQ(skips("steps 0::10"), std::pair(true, false));
  EXPECT_EQ(skips("not modules head"), std::pair(false, true));
  const Trace trace = older_trace("steps 3:9:2; ops mm, addmm");
  const Filters& found = trace.selection;
  EXPECT_EQ((std::vector{found.first_step, found.end_step, found.every}), (std::vector<std::uint64_t>{3, 9, 2}));
  ASSERT_EQ(found.ops.size(), 2U);
  EXPECT_EQ(trace.text(found.ops[1]), "addmm");
}

TEST(OlderTraces, HaveTheOwnersOfStateAndTheSkippedUpdates) {
  const Trace trace = older_trace("");
  const Label& label = trace.labels.at(1).front();
  EXPECT_EQ(trace.text(label.key), "exp_avg");
  EXPECT_EQ(trace.text(label.owner), "bag of words.weight");
  const std::vector<std::optional<bool>> expected{false, true, true, std::nullopt};
  for (std::uint64_t step = 0; step < expected.size(); ++step) EXPECT_EQ(trace.scaler_skipped(step), expected[step]);
}

}  // namespace
}  // namespace opscope
