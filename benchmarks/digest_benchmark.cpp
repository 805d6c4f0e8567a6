// Times the digest on one thread, in turns with a loop that only reads the same bytes, so that noise hits both alike.
//
//   digest_benchmark [TARGET]    TARGET is a SIMD target such as AVX2; the best one by default

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <string_view>
#include <vector>

#include "digest/digest.h"
#include "digest/rows.h"
#include "digest/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "digest_benchmark.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opscope::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

std::uint64_t read_words(const std::uint64_t* words, std::size_t count) {
  const hn::ScalableTag<std::uint64_t> d;
  const std::size_t lanes = hn::Lanes(d);
  auto first = hn::Zero(d);
  auto second = hn::Zero(d);
  for (std::size_t i = 0; i + 4 * lanes <= count; i += 4 * lanes) {
    first = hn::Xor(first, hn::Xor(hn::Load(d, words + i), hn::Load(d, words + i + lanes)));
    second = hn::Xor(second, hn::Xor(hn::Load(d, words + i + 2 * lanes), hn::Load(d, words + i + 3 * lanes)));
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Xor(first, second)));
}

}  // namespace
}  // namespace opscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope {
namespace {

HWY_EXPORT(read_words);

using Shape = std::vector<std::int64_t>;

constexpr std::int64_t kLargeBytes = std::int64_t{256} << 20;
constexpr int kRounds = 15;

enum class Values : std::uint8_t { kNormal, kHalfZeros, kMasked, kMaskedByMinimum, kTiny };

struct Case {
  const char* name;
  DType dtype;
  Shape shape;
  Shape strides = {1};
  Values values = Values::kNormal;
  bool sketches_rows = false;  // in place of the digest
};

float shaped(Values values, float normal) {
  switch (values) {
    case Values::kHalfZeros: return std::max(normal, 0.0F);
    case Values::kMasked: return normal < 0 ? -std::numeric_limits<float>::infinity() : normal;
    case Values::kMaskedByMinimum: return normal < 0 ? std::numeric_limits<float>::lowest() : normal;
    case Values::kTiny: return normal * 1e-30F;
    default: return normal;
  }
}

// Narrow types get the top bytes of a float, which are ordinary numbers in each of them.
void fill(std::byte* data, std::size_t bytes, const Case& test) {
  const std::size_t width = traits(test.dtype).bytes;
  const std::size_t fresh = std::min<std::size_t>(bytes, 1 << 20);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (std::size_t at = 0; at < fresh; at += width) {
    const float value = shaped(test.values, normal(random));
    const auto bits = width == 8 ? std::bit_cast<std::uint64_t>(double{value})
                                 : std::bit_cast<std::uint32_t>(value) >> (32 - 8 * width);
    std::memcpy(data + at, &bits, width);
  }
  for (std::size_t at = fresh; at < bytes; at += fresh) std::memcpy(data + at, data, std::min(fresh, bytes - at));
}

template <typename Work>
double nanoseconds_each(std::int64_t repeats, const Work& work) {
  [[maybe_unused]] volatile std::uint64_t result = 0;
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < repeats; ++i) result = work();
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(repeats);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void run(const Case& test, std::uint64_t* memory) {
  std::int64_t count = 1;
  std::int64_t extent = 1;
  for (std::size_t dim = 0; dim < test.shape.size(); ++dim) {
    count *= test.shape[dim];
    extent += (test.shape[dim] - 1) * test.strides[dim];
  }
  const std::size_t bytes = count * traits(test.dtype).bytes;
  fill(reinterpret_cast<std::byte*>(memory), extent * traits(test.dtype).bytes, test);

  const StridedTensor tensor{memory, test.dtype, test.shape, test.strides};
  const std::int64_t repeats = 1 + 4'000'000 / (count + 500);
  std::vector<RowSketch> rows(test.sketches_rows ? count / test.shape.back() : 0);
  const auto work = [&] {
    if (rows.empty()) return compute_digest(tensor).checksum;
    sketch_rows(tensor, rows);
    return std::uint64_t{0};
  };
  std::vector<double> times(kRounds);
  std::vector<double> ratios(kRounds);
  for (int round = 0; round < kRounds; ++round) {
    const double read = nanoseconds_each(repeats, [&] { return HWY_DYNAMIC_DISPATCH(read_words)(memory, bytes / 8); });
    times[round] = nanoseconds_each(repeats, work);
    ratios[round] = read / times[round];
  }
  const double time = median(times);
  std::printf("%-32s %-14s %12.0f %12.0f %10.2f %8.1f", test.name, std::string(traits(test.dtype).name).c_str(),
              std::ranges::min(times), time, static_cast<double>(count) / time, static_cast<double>(bytes) / time);
  if (bytes == kLargeBytes) std::printf(" %9.0f%%", 100 * median(ratios));
  std::printf("\n");
}

std::vector<Case> cases() {
  using enum DType;
  return {
      {"256 MB", kFloat32, {kLargeBytes / 4}},
      {"256 MB", kBFloat16, {kLargeBytes / 2}},
      {"256 MB", kFloat16, {kLargeBytes / 2}},
      {"256 MB", kFloat64, {kLargeBytes / 8}},
      {"256 MB, half -Inf", kFloat32, {kLargeBytes / 4}, {1}, Values::kMasked},
      {"256 MB, transposed", kFloat32, {16'384, 4096}, {1, 16'384}},
      {"256 MB, row sketches", kFloat32, {16'384, 4096}, {4096, 1}, Values::kNormal, true},
      {"256 MB, row sketches", kBFloat16, {32'768, 4096}, {4096, 1}, Values::kNormal, true},
      {"256 MB, row sketches", kFloat16, {32'768, 4096}, {4096, 1}, Values::kNormal, true},
      {"[256,64] row sketches", kFloat32, {256, 64}, {64, 1}, Values::kNormal, true},
      {"scalar", kFloat32, {}, {}},
      {"scalar", kInt64, {}, {}},
      {"10", kFloat32, {10}},
      {"64", kFloat32, {64}},
      {"100", kFloat32, {100}},
      {"4,096", kFloat32, {4096}},
      {"11,008", kFloat32, {11'008}},
      {"32,768", kFloat32, {32'768}},
      {"32,768, half zeros", kFloat32, {32'768}, {1}, Values::kHalfZeros},
      {"32,768, half -Inf", kFloat32, {32'768}, {1}, Values::kMasked},
      {"32,768, half the minimum", kFloat32, {32'768}, {1}, Values::kMaskedByMinimum},
      {"32,768, near 1e-30", kFloat32, {32'768}, {1}, Values::kTiny},
      {"32,768", kBFloat16, {32'768}},
      {"32,768", kFloat16, {32'768}},
      {"32,768", kFloat8E4M3, {32'768}},
      {"32,768", kInt64, {32'768}},
      {"32,768", kBool, {32'768}},
      {"[2,4,32,16] heads", kFloat32, {2, 4, 32, 16}, {2048, 16, 64, 1}},
      {"[2,4,32,8] half heads", kFloat32, {2, 4, 32, 8}, {2048, 16, 64, 1}},
      {"[2,4,16,32] transposed heads", kFloat32, {2, 4, 16, 32}, {2048, 16, 1, 64}},
      {"[64,64] of [64,192]", kFloat32, {64, 64}, {192, 1}},
      {"[64,64] transposed", kFloat32, {64, 64}, {1, 64}},
      {"[64,172] transposed", kFloat32, {64, 172}, {1, 64}},
      {"[64,512] transposed", kFloat32, {64, 512}, {1, 64}},
      {"[512,64] transposed", kFloat32, {512, 64}, {1, 512}},
      {"[64,64] broadcast column", kFloat32, {64, 64}, {1, 0}},
  };
}

bool choose_target(std::string_view wanted) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (wanted.empty() || wanted == hwy::TargetName(target)) {
      hwy::SetSupportedTargetsForTest(target);
      std::printf("SIMD target %s, medians of %d rounds\n", hwy::TargetName(target), kRounds);
      return true;
    }
  }
  return false;
}

}  // namespace
}  // namespace opscope

int main(int argc, char** argv) {
  if (!opscope::choose_target(argc > 1 ? argv[1] : "")) {
    std::fprintf(stderr, "this CPU has no SIMD target named %s\n", argv[1]);
    return 2;
  }
  const auto memory = hwy::AllocateAligned<std::uint64_t>(opscope::kLargeBytes / 8);
  std::printf("%-32s %-14s %12s %12s %10s %8s %10s\n", "tensor", "type", "least ns", "median ns", "elem/ns", "GB/s",
              "of a read");
  for (const auto& test : opscope::cases()) opscope::run(test, memory.get());
}
#endif
