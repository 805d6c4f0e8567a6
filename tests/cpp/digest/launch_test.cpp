// Compiling, testing and launching the kernels, against a mock driver.
#include "on_mock_gpu.h"

namespace opscope::testing {
namespace {

// ASan writes a line of its own when the mock first switches stacks.
int count_warnings(std::string_view text) {
  int count = 0;
  for (std::size_t at = 0; (at = text.find("opscope: warning:", at)) != std::string_view::npos; ++at) ++count;
  return count;
}

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CudaLaunch : public OnMockGpu {
 protected:
  View vector_of(std::int64_t length, DType dtype = DType::kBFloat16) {
    return random_view(dtype, {length}, {1}, Fill::kModerate, draws_);
  }

  // Returns the launches on the program's stream.
  std::vector<MockLaunch> expect_all_right(const std::vector<View>& views) {
    std::vector<StridedTensor> tensors(views.size());
    std::ranges::transform(views, tensors.begin(), [](const View& view) { return upload(view); });
    mock_gpu().launches.clear();
    const std::vector<Digest> found = digests(tensors);
    for (std::size_t i = 0; i < views.size(); ++i) expect_matches(found.at(i), reference_of(read_view(views[i])));
    std::erase_if(mock_gpu().launches, [&](const MockLaunch& launch) { return launch.stream != &stream_; });
    return mock_gpu().launches;
  }

  // Returns the warnings.
  std::string expect_refusal() {
    const View view = vector_of(100);
    ::testing::internal::CaptureStderr();
    EXPECT_TRUE(digests({upload(view)}).empty());
    mock_gpu().failing_function.clear();
    EXPECT_TRUE(digests({upload(view)}).empty());
    std::string warnings = ::testing::internal::GetCapturedStderr();
    EXPECT_EQ(count_warnings(warnings), 1);
    return warnings;
  }

  Random draws_{2};
};

TEST_F(CudaLaunch, AListTakesAsFewLaunchesAsItsParametersAllow) {
  std::vector<View> views;
  while (views.size() < 127) views.push_back(vector_of(between(draws_, 1, views.size() % 40 == 3 ? 90000 : 300)));
  EXPECT_EQ(expect_all_right(views).size(), 1);
  views.push_back(vector_of(5));
  EXPECT_EQ(expect_all_right(views).size(), 2);
  EXPECT_EQ(expect_all_right({}).size(), 0);
}

TEST_F(CudaLaunch, AMixedListTakesOneLaunchForEachKernelAndKeepsItsOrder) {
  std::vector<View> views;
  for (int round = 0; round < 3; ++round) {
    views.push_back(vector_of(9000, DType::kFloat32));
    views.push_back(vector_of(70, round == 1 ? DType::kInt64 : DType::kBool));
    views.push_back(random_view(DType::kFloat32, {40, 200}, {1, 40}, Fill::kPatchy, draws_));
    views.push_back(vector_of(9000));
  }
  EXPECT_EQ(expect_all_right(views).size(), 4);
}

TEST_F(CudaLaunch, BlocksFillTheDeviceOnceAndNoMore) {
  mock_gpu().multiprocessors = 10;
  constexpr std::int64_t kTile = device::kTileBytes / 2;
  EXPECT_EQ(expect_all_right({vector_of(3 * kTile)}).at(0).blocks, 3);
  EXPECT_EQ(expect_all_right({vector_of(40 * kTile)}).at(0).blocks, 20);
  EXPECT_EQ(expect_all_right({vector_of(1), vector_of(34 * kTile), vector_of(1)}).at(0).blocks, 19);
}

TEST_F(CudaLaunch, OnlyAKernelsFirstUseCompilesOrWaitsAndNeverForTheProgramsStream) {
  for (int round = 0; round < 2; ++round) expect_all_right({vector_of(10), vector_of(10, DType::kFloat32)});
  EXPECT_THAT(mock_gpu().architectures, ElementsAre("sm_89", "sm_89"));
  const auto own_stream = ::testing::AllOf(::testing::NotNull(), ::testing::Ne(&stream_));
  EXPECT_THAT(mock_gpu().awaited_streams, ElementsAre(own_stream, own_stream));
  EXPECT_EQ(mock_gpu().allocations, 1);
}

TEST_F(CudaLaunch, TheGeneralKernelStandsInForOneThatFailsItsSelfTest) {
  mock_gpu().miscompiled = {{device::Walk::kDense, device::Encoding::kBFloat16}};
  ::testing::internal::CaptureStderr();
  for (int round = 0; round < 2; ++round) {
    const auto launches = expect_all_right({vector_of(9000), vector_of(9000, DType::kFloat32)});
    EXPECT_EQ(name_of(launches.at(0).kernel) + ", " + name_of(launches.at(1).kernel), "general, dense float32");
  }
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, HasSubstr("\"dense bfloat16\": the CUDA kernel failed its self-test"));
  EXPECT_EQ(count_warnings(warnings), 1);
}

TEST_F(CudaLaunch, ADeviceOnWhichNoKernelIsRightIsRefused) {
  mock_gpu().miscompiled = device::every_kernel();
  EXPECT_THAT(expect_refusal(), HasSubstr("through ATen ops: the CUDA kernel failed its self-test"));
}

TEST_F(CudaLaunch, AnyFailureOfTheDriverIsOneWarning) {
  for (const char* function : {"cuDeviceGet", "cuModuleLoadData", "cuStreamCreate", "cuLaunchKernel",
                               "cuStreamSynchronize", "nvrtcCompileProgram"}) {
    SetUp();
    mock_gpu().failing_function = function;
    EXPECT_THAT(expect_refusal(), HasSubstr(function[0] == 'n' ? "NVRTC cannot compile" : function));
    TearDown();
  }
}

TEST_F(CudaLaunch, TheSelfTestPassesOnAThreadThatFlushesSubnormals) {
#ifdef __SSE__
  constexpr unsigned kFlushAndTreatAsZero = 0x8040;
  const unsigned before = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(before | kFlushAndTreatAsZero);
  const View view = vector_of(100);
  expect_right(view, device::Walk::kDense);
  EXPECT_EQ(__builtin_ia32_stmxcsr() & kFlushAndTreatAsZero, kFlushAndTreatAsZero);
  __builtin_ia32_ldmxcsr(before);
#else
  GTEST_SKIP() << "sets the control bits of x86";
#endif
}

TEST_F(CudaLaunch, AStreamCountsAsCapturingUnlessItIsKnownNotTo) {
  EXPECT_FALSE(device::cuda_is_capturing(nullptr));
  EXPECT_FALSE(device::cuda_is_capturing(&stream_));
  int capturing = 1;
  EXPECT_TRUE(device::cuda_is_capturing(&capturing));
  mock_gpu().failing_function = "cuStreamIsCapturing";
  EXPECT_TRUE(device::cuda_is_capturing(&stream_));
}

}  // namespace
}  // namespace opscope::testing
