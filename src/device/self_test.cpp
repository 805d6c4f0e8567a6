#include "device/self_test.h"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <tuple>

#include "base/error.h"
#include "device/job.h"

namespace opscope::device {
namespace {

enum class Content : std::uint8_t { kOrdinary, kTiny, kAnyBits };

// The top byte of a float holds the sign and the exponent's high bits.
unsigned sample_bits(Content content, unsigned random, std::size_t bytes) {
  const std::size_t unused = 32 - 8 * bytes;
  if (content == Content::kAnyBits) return random >> unused;
  const unsigned sign = random & 0x80000000;
  if (random % 16 == 0) return sign >> unused;
  return (content == Content::kTiny ? random & 0x81FFFFFF : (random & 0x83FFFFFF) | 0x38000000) >> unused;
}

// After torch.set_flush_denormal, the host's digest would take subnormal numbers for zero.
class KeepSubnormals {
 public:
  KeepSubnormals() {
    std::fegetenv(&programs_);
    std::fesetenv(FE_DFL_ENV);
  }
  KeepSubnormals(const KeepSubnormals&) = delete;
  KeepSubnormals& operator=(const KeepSubnormals&) = delete;
  ~KeepSubnormals() { std::fesetenv(&programs_); }

 private:
  std::fenv_t programs_{};
};

bool agree(const Digest& found, const Digest& expected) {
  const auto exact = [](const Digest& of) {
    return std::tie(of.nan, of.pos_inf, of.neg_inf, of.zero, of.min, of.max, of.checksum);
  };
  constexpr double kRounding = 1e-5;
  return exact(found) == exact(expected) && std::abs(found.mean - expected.mean) <= kRounding * expected.rms &&
         std::abs(found.rms - expected.rms) <= kRounding * expected.rms &&
         sketch_distance(found, expected) <= kRounding * expected.l2();
}

}  // namespace

StridedTensor SelfTest::Tensor::in(const void* sample) const {
  return {static_cast<const char*>(sample) + first_byte, dtype, shape, strides};
}

// Each tensor has whole tiles and a part of one. Its rows begin within groups, and at any alignment.
SelfTest::SelfTest(Kernel kernel) : kernel_(kernel), sample_(kSampleBytes) {
  constexpr std::size_t kRoom = kSampleBytes / kTensors;
  for (const Content content : {Content::kOrdinary, Content::kTiny, Content::kAnyBits}) {
    const DType general_type = content == Content::kAnyBits ? DType::kInt32 : DType::kBFloat16;
    const DType dtype = kernel.walk == Walk::kGeneral ? general_type : float_type_of(kernel.encoding);
    const std::size_t bytes = traits(dtype).bytes;
    const std::size_t first = tensors_.size() * kRoom;
    for (std::size_t at = first; at < first + kRoom; at += bytes) {
      const unsigned bits = sample_bits(content, key_of(at), bytes);
      std::memcpy(&sample_[at], &bits, bytes);
    }
    const auto rows = static_cast<std::int64_t>(200 / bytes) + 1;
    switch (kernel.walk) {
      case Walk::kDense: tensors_.push_back({dtype, first, {rows * 201}, {1}}); break;
      case Walk::kSkewed: tensors_.push_back({dtype, first + 12 + bytes % 4, {rows * 201}, {1}}); break;
      case Walk::kRows: tensors_.push_back({dtype, first, {rows, 201}, {203, 1}}); break;
      default: tensors_.push_back({dtype, first, {rows, 201}, {1, rows}});
    }
  }
}

std::vector<Plan> SelfTest::plans(const void* copy) const {
  std::vector<Plan> plans;
  for (const Tensor& tensor : tensors_) {
    const Job job = job_for(tensor.in(copy)).value_or(Job{});
    plans.push_back(kernel_.walk == Walk::kGeneral ? general_plan(job) : best_plan(job));
    if (plans.back().kernel != kernel_) throw Error("its self-test is meant for another kernel");
    plans.back().result = static_cast<unsigned>(plans.size() - 1);
  }
  return plans;
}

bool SelfTest::accepts(std::span<const Sums, kTensors> results) const {
  const KeepSubnormals keep;
  for (std::size_t index = 0; index < kTensors; ++index) {
    const Digest expected = compute_digest(tensors_[index].in(sample()));
    if (!agree(to_digest(results[index], expected.count), expected)) return false;
  }
  return true;
}

}  // namespace opscope::device
