#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "device/cuda.h"
#include "device/job.h"
#include "mock_gpu.h"
#include "reference.h"

namespace opscope::testing {

inline constexpr std::array kFastTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat8E4M3,
                                       DType::kFloat8E5M2};

// Each test has a device of its own, on which no kernel has been loaded.
class OnMockGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    // opscope prefers libraries that are already loaded, so these win over a real driver.
    ASSERT_NE(::dlopen(MOCK_DRIVER, RTLD_NOW), nullptr);
    ASSERT_NE(::dlopen(MOCK_NVRTC, RTLD_NOW), nullptr);
    static int devices = 0;
    device_ = devices++;
    mock_gpu() = {};
  }

  void TearDown() override {
    EXPECT_THAT(mock_gpu().faults, ::testing::IsEmpty());
    EXPECT_EQ(mock_gpu().contexts, 0);
    EXPECT_EQ(mock_gpu().capture_mode, 0);
  }

  // `skew` is in elements. The view must outlive the result.
  static StridedTensor upload(const View& view, std::int64_t skew = 0) {
    const std::size_t bytes = traits(view.dtype).bytes;
    StridedTensor tensor = view.tensor();
    tensor.data = copy_to_mock(view.storage, skew * bytes) + view.origin * bytes;
    return tensor;
  }

  // None if the launch is refused.
  std::vector<Digest> digests(const std::vector<StridedTensor>& tensors) {
    std::vector<device::Job> jobs(tensors.size());
    std::ranges::transform(tensors, jobs.begin(),
                           [](const StridedTensor& tensor) { return device::job_for(tensor).value_or(device::Job{}); });
    std::vector<device::Sums> sums(jobs.size());
    std::vector<Digest> results;
    if (!device::launch_cuda_digests(jobs.data(), jobs.size(), device_, &stream_, sums.data())) return results;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      results.push_back(device::to_digest(sums[i], static_cast<std::uint64_t>(jobs[i].run_count * jobs[i].run_length)));
    }
    return results;
  }

  Digest digest(const StridedTensor& tensor) { return digests({tensor}).at(0); }

  void expect_right(const View& view, device::Walk walk, std::int64_t skew = 0) {
    SCOPED_TRACE(std::string(traits(view.dtype).name) +
                 ::testing::PrintToString(std::tie(view.shape, view.strides, skew)));
    expect_matches(digest(upload(view, skew)), reference_of(read_view(view)));
    EXPECT_EQ(mock_gpu().launches.back().kernel.walk, walk);
  }

  int device_ = 0;
  int stream_ = 0;
};

}  // namespace opscope::testing
