// The CUDA kernel's own source, run on the host with a thread for each of a block's.
#include <gtest/gtest.h>

#include <atomic>
#include <barrier>
#include <bit>
#include <cmath>
#include <numeric>
#include <thread>

#include "device/job.h"
#include "reference.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#define __device__
#define __global__
#define __shared__ static

namespace {

struct Position {
  unsigned x = 0;
};
thread_local Position threadIdx;
thread_local Position blockIdx;
thread_local Position gridDim;
std::barrier<>* block_barrier = nullptr;

void __syncthreads() { block_barrier->arrive_and_wait(); }
float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
long long __double_as_longlong(double number) { return std::bit_cast<long long>(number); }

template <class Number>
void atomicAdd(Number* sum, Number term) {
  std::atomic_ref(*sum) += term;
}

// Blocks run one after the other, and only one thread of each comes here.
void atomicMax(unsigned long long* most, unsigned long long number) { *most = std::max(*most, number); }

}  // namespace
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "device/kernel.cuh"

namespace opscope::testing {
namespace {

Digest on_emulated_gpu(const StridedTensor& tensor, unsigned blocks) {
  const device::Job job = device::job_for(tensor).value();  // NOLINT(bugprone-unchecked-optional-access)
  device::Sums sums{};
  std::barrier barrier(device::kThreads);
  block_barrier = &barrier;
  std::vector<std::jthread> threads;
  threads.reserve(device::kThreads);
  for (unsigned thread = 0; thread < device::kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      threadIdx.x = thread;
      gridDim.x = blocks;
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        device::opscope_digest(job, &sums);
        barrier.arrive_and_wait();
      }
    });
  }
  threads.clear();
  block_barrier = nullptr;
  return device::to_digest(sums, static_cast<std::uint64_t>(job.run_count * job.run_length));
}

TEST(CudaKernel, AgreesWithTheReferenceOnEveryTypeAndAnyStrides) {
  Random random(1);
  for (const DType dtype : every_dtype()) {
    SCOPED_TRACE(traits(dtype).name);
    // The squares of any other type fit a double.
    const Fill wild = traits(dtype).largest == kLargestFloat64 ? Fill::kModerate : Fill::kPatchy;
    const View dense = random_view(dtype, {between(random, 2000, 3000)}, {1}, wild, random);
    expect_matches(on_emulated_gpu(dense.tensor(), 3), reference_of(read_view(dense)));
    const View strided = random_view(dtype, {5, 3, 1, 37}, {1, 0, 9, 7}, Fill::kModerate, random);
    expect_matches(on_emulated_gpu(strided.tensor(), 1), reference_of(read_view(strided)));
  }
}

TEST(CudaKernel, DecodesEveryNarrowFloat) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat8E4M3, DType::kFloat8E5M2}) {
    const Sample sample = sample_of(dtype, patterns);
    expect_matches(on_emulated_gpu({sample.bytes.data(), dtype, sample.shape, Shape{1}}, 2), reference_of(sample));
  }
}

TEST(CudaKernel, ShardsAddUpToTheWhole) {
  Random random(2);
  const Shape shape{6, 45, 5};
  for (const DType dtype : {DType::kBFloat16, DType::kComplex64}) {
    const View whole = random_view(dtype, shape, dense_strides(shape), Fill::kModerate, random);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Digest merged;
      for (const auto& [first, end] : {std::pair<std::int64_t, std::int64_t>{0, 1}, {1, shape[axis]}}) {
        Shape own = shape;
        Shape offset(shape.size());
        own[axis] = end - first;
        offset[axis] = first;
        const auto skipped = static_cast<std::size_t>(first * whole.strides[axis]) * traits(dtype).bytes;
        merged = merge_shards(merged, on_emulated_gpu({&whole.storage[skipped], dtype, own, whole.strides, shape, offset}, 2));
      }
      expect_matches(merged, reference_of(read_view(whole)));
    }
  }
}

TEST(CudaKernel, DoublesNearTheirLimitKeepTheirExactFieldsAndFiniteSums) {
  const Sample sample = sample_of<double>(DType::kFloat64, {1e308, -1.5e308, 1e308, NAN, 0});
  const Digest digest = on_emulated_gpu({sample.bytes.data(), sample.dtype, sample.shape, Shape{1}}, 1);
  const Digest exact = digest_of(sample);
  EXPECT_EQ(std::tie(digest.min, digest.max, digest.nan, digest.zero, digest.checksum),
            std::tie(exact.min, exact.max, exact.nan, exact.zero, exact.checksum));
  EXPECT_TRUE(std::isfinite(digest.rms) && std::isfinite(digest.mean));
}

TEST(CudaKernel, EmptyTensorsAndThoseWithTooManyAxesGetNoJob) {
  EXPECT_FALSE(device::job_for({nullptr, DType::kFloat32, Shape{3, 0}, Shape{1, 1}}));
  EXPECT_FALSE(device::job_for({nullptr, DType::kFloat32, Shape(9, 2), Shape(9, 3)}));
}

}  // namespace
}  // namespace opscope::testing
