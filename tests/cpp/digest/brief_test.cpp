#include <gtest/gtest.h>

#include "samples.h"

namespace opscope::testing {
namespace {

Digest brief_of(const std::vector<double>& numbers) {
  return made_brief(digest_of(sample_of(DType::kFloat64, numbers)));
}

TEST(BriefDigest, ItsChecksumTellsOnlyCountsAndExtremesApart) {
  const Digest digest = brief_of({1, 2, 4});
  EXPECT_EQ(digest.sketch, Digest{}.sketch);
  EXPECT_EQ(digest.checksum, brief_of({4, 3, 1}).checksum);
  EXPECT_NE(digest.checksum, brief_of({1, 2, 5}).checksum);
  EXPECT_NE(digest.checksum, brief_of({1, 2, 2, 4}).checksum);
}

TEST(BriefDigest, ShardsMergeIntoABriefWholeAtAnySize) {
  const Digest merged = merge_shards(brief_of({3e200}), digest_of(sample_of<double>(DType::kFloat64, {0, -4e200})));
  const Digest whole = brief_of({3e200, 0, -4e200});
  EXPECT_TRUE(merged.is_brief);
  EXPECT_EQ(merged.checksum, whole.checksum);
  EXPECT_DOUBLE_EQ(merged.rms, whole.rms);
}

}  // namespace
}  // namespace opscope::testing
