#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "digest/chunked_digest.h"
#include "samples.h"

namespace opscope::testing {
namespace {

void run_tasks_backwards(std::size_t count, void (*task)(void*, std::size_t), void* context) {
  while (count-- > 0) task(context, count);
}

void expect_as_whole(const Digest& found, const Sample& sample) {
  const Digest whole = digest_of(sample);
  Digest exact = found;
  exact.mean = whole.mean;
  exact.rms = whole.rms;
  exact.sketch = whole.sketch;
  EXPECT_EQ(exact, whole);
  EXPECT_NEAR(found.mean, whole.mean, 1e-6 * whole.rms);
  EXPECT_NEAR(found.rms, whole.rms, 1e-6 * whole.rms);
  EXPECT_LE(sketch_distance(found, whole), 1e-6L * whole.l2());
}

TEST(ChunkedDigest, FollowsChangesOfEveryType) {
  Random random(1);
  for (const DType dtype : every_dtype()) {
    if (is_complex(dtype)) continue;
    SCOPED_TRACE(traits(dtype).name);
    const auto item = static_cast<std::int64_t>(traits(dtype).bytes);
    const std::int64_t count = 70 * ChunkedDigest::kChunkBytes / item + 5;
    Sample sample = random_sample(dtype, {count}, Fill::kModerate, random);
    ChunkedDigest chunks(dtype, count);
    expect_as_whole(chunks.refresh(sample.bytes.data(), run_tasks_backwards), sample);
    const std::int64_t length = 9000;
    const std::int64_t middle = between(random, 0, count - length);
    // The last takes the extremes and the NaNs away again.
    for (const auto& [first, fill] :
         {std::pair{count - length, Fill::kModerate}, {middle, Fill::kAnyBits}, {middle, Fill::kModerate}}) {
      std::ranges::copy(random_sample(dtype, {length}, fill, random).bytes, sample.bytes.begin() + first * item);
      chunks.note_change(first * item, (first + length) * item);
      expect_as_whole(chunks.refresh(sample.bytes.data()), sample);
    }
  }
}

TEST(ChunkedDigest, ReadsOnlyTheChunksThatHaveChanged) {
  constexpr std::int64_t kChunk = ChunkedDigest::kChunkBytes;
  std::vector<std::uint8_t> numbers(100 * kChunk, 1);
  ChunkedDigest chunks(DType::kUInt8, std::ssize(numbers));
  EXPECT_EQ(chunks.refresh(numbers.data()).zero, 0U);
  std::ranges::fill(numbers, 0);
  chunks.note_change(-5, 1);
  chunks.note_change(9 * kChunk - 1, 9 * kChunk + 1);
  chunks.note_change(100 * kChunk, 200 * kChunk);
  EXPECT_EQ(chunks.refresh(numbers.data()).zero, 3U * kChunk);
}

}  // namespace
}  // namespace opscope::testing
