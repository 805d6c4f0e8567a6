#include "trace/unverified_writes.h"

#include <gtest/gtest.h>

#include <array>

#include "trace/digest_codec.h"

namespace opscope {
namespace {

// A hidden kernel that may have written value 1 as value 2, and an op that reads a view of the result.
struct MaybeWritten {
  explicit MaybeWritten(std::optional<std::uint64_t> checksum_after, std::size_t rows_before = 1)
      : after(Digest{.count = 1, .checksum = checksum_after.value_or(0)}) {
    trace.op_types = {{}, {.id = 1, .kind = OpKind::kHiddenKernel}, {.id = 2}};
    trace.values = {{.id = 1, .origin = Origin::kOutside, .digest = {before.bytes()}},
                    {.id = 2, .op = 1, .origin = Origin::kUnverified, .sources = unverified_sources},
                    {.id = 3, .origin = Origin::kView, .sources = view_sources, .digest = {.lender = 2}}};
    if (checksum_after) trace.values[1].digest.encoded = after.bytes();
    trace.ops = {{.id = 1, .type = 1, .inputs = kernel_inputs, .outputs = kernel_outputs},
                 {.id = 2, .type = 2, .inputs = reader_inputs}};
    trace.marks = {{.kind = MarkKind::kGradient, .value = 2}};
    trace.rows = {{1, std::span(rows).first(rows_before)}, {2, std::span(rows).first(2)}};
    settle_unverified_writes(trace);
  }

  EncodedDigest before{Digest{.count = 1, .checksum = 7}};
  EncodedDigest after;
  std::array<ValueId, 1> unverified_sources{1};
  std::array<ValueId, 1> view_sources{2};
  std::array<Port, 1> kernel_inputs{{{1}}};
  std::array<Port, 1> kernel_outputs{{{2}}};
  std::array<Port, 2> reader_inputs{{{2}, {3}}};
  std::array<RowSketch, 3> rows{};
  Trace trace;
};

TEST(UnverifiedWrites, OneThatChangedNothingLeavesNoTrace) {
  const MaybeWritten same(7);
  const Trace& trace = same.trace;
  ASSERT_EQ(trace.ops.size(), 1U);
  EXPECT_EQ(trace.op_from(1), 2U);
  EXPECT_EQ(trace.ops.front().inputs.front().value, 1U);
  EXPECT_EQ(trace.marks.front().value, 1U);
  EXPECT_EQ(trace.find_value(2), nullptr);
  EXPECT_EQ(trace.values.back().sources.front(), 1U);
  EXPECT_EQ(trace.values.back().digest.lender, 1U);
}

TEST(UnverifiedWrites, RowsFollowTheirValue) {
  EXPECT_EQ(MaybeWritten(7).trace.rows.size(), 1U);
  EXPECT_EQ(MaybeWritten(7).trace.rows.at(1).size(), 2U);
  EXPECT_EQ(MaybeWritten(7, 3).trace.rows.at(1).size(), 3U);
  EXPECT_EQ(MaybeWritten(8).trace.rows.at(1).size(), 1U);
  EXPECT_EQ(MaybeWritten(8).trace.rows.at(2).size(), 2U);
}

TEST(UnverifiedWrites, OneWithAnotherDigestOrNoneIsTheKernels) {
  for (const auto checksum : {std::optional<std::uint64_t>(8), std::optional<std::uint64_t>()}) {
    const MaybeWritten changed(checksum);
    const Trace& trace = changed.trace;
    ASSERT_EQ(trace.ops.size(), 2U);
    EXPECT_EQ(trace.ops.front().inputs.front().access, Access::kUpdate);
    EXPECT_EQ(trace.values[1].origin, Origin::kComputed);
    EXPECT_TRUE(trace.values[1].sources.empty());
    EXPECT_EQ(trace.marks.front().value, 2U);
  }
}

}  // namespace
}  // namespace opscope
