#include "device/gpu.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "base/log.h"
#include "device/driver.h"
#include "device/nvrtc.h"
#include "device/self_test.h"

namespace opscope::device {
namespace {

// From cuda.h.
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr unsigned kNonBlockingStream = 1;

}  // namespace

Gpu::Gpu(int index) {
  int device = 0;
  driver().call("cuDeviceGet", &device, index);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().call("cuDeviceGetAttribute", &value, which, device);
    return value;
  };
  capability_ = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  multiprocessors_ = attribute(kMultiprocessorCount);
  driver().call("cuDevicePrimaryCtxRetain", &context_, device);
}

void Gpu::digest(std::span<const Job> jobs, void* stream, Sums* sums) {
  const ContextGuard guard(context_);
  std::vector<Plan> plans;
  plans.reserve(jobs.size());
  for (const Job& job : jobs) {
    Plan& plan = plans.emplace_back(best_plan(job));
    if (!has(plan.kernel)) plan = general_plan(job);
    plan.result = static_cast<unsigned>(plans.size() - 1);
  }
  std::ranges::sort(plans, {}, [](const Plan& plan) { return std::tie(plan.kernel, plan.result); });
  for (auto first = plans.begin(); first != plans.end();) {
    const auto end = std::ranges::upper_bound(first, plans.end(), first->kernel, {}, &Plan::kernel);
    if (const auto& loaded = kernels_.at(first->kernel)) launch(*loaded, {first, end}, stream, sums);
    first = end;
  }
}

// If not, it has the general one.
bool Gpu::has(Kernel kernel) {
  if (const auto known = kernels_.find(kernel); known != kernels_.end()) return known->second.has_value();
  try {
    kernels_.emplace(kernel, load(kernel));
    return true;
  } catch (const DeviceFailure&) {
    throw;
  } catch (const Error& error) {
    // Without NVRTC, say, this throws too, and one warning is enough.
    if (kernel.walk == Walk::kGeneral || !has({})) throw;
    warn("digests on the GPU are slower without the kernel \"" + name_of(kernel) + "\": " + error.what());
    kernels_.emplace(kernel, std::nullopt);
    return false;
  }
}

Gpu::Loaded Gpu::load(Kernel kernel) {
  const std::string cubin = compile_kernel(capability_, kernel);
  const RelaxedCapture relaxed;
  void* module = nullptr;
  driver().call("cuModuleLoadData", &module, static_cast<const void*>(cubin.data()));
  Loaded loaded;
  driver().call("cuModuleGetFunction", &loaded.function, module, "opscope_digest");
  int blocks = 0;
  driver().call("cuOccupancyMaxActiveBlocksPerMultiprocessor", &blocks, loaded.function, kThreads, std::size_t{0});
  loaded.resident_blocks = blocks * multiprocessors_;
  if (!passes_self_test(kernel, loaded)) throw Error("the CUDA kernel failed its self-test");
  return loaded;
}

// It has a stream of its own, so as not to wait for the program's work.
bool Gpu::passes_self_test(Kernel kernel, const Loaded& loaded) {
  std::array<Sums, SelfTest::kTensors> results{};
  if (test_stream_ == nullptr) driver().call("cuStreamCreate", &test_stream_, kNonBlockingStream);
  if (test_memory_ == 0) driver().call("cuMemAlloc_v2", &test_memory_, SelfTest::kSampleBytes + sizeof results);
  const Word sums = test_memory_ + SelfTest::kSampleBytes;
  const SelfTest test(kernel);
  driver().call("cuMemcpyHtoDAsync_v2", test_memory_, test.sample(), SelfTest::kSampleBytes, test_stream_);
  driver().call("cuMemcpyHtoDAsync_v2", sums, static_cast<const void*>(results.data()), sizeof results, test_stream_);
  // So few that some blocks take several tiles, as they do in a large tensor.
  constexpr int kBlocks = 8;
  launch({loaded.function, kBlocks}, test.plans(std::bit_cast<const void*>(test_memory_)), test_stream_,
         std::bit_cast<Sums*>(sums));
  driver().call("cuMemcpyDtoHAsync_v2", static_cast<void*>(results.data()), sums, sizeof results, test_stream_);
  driver().call("cuStreamSynchronize", test_stream_);
  return test.accepts(results);
}

void Gpu::launch(const Loaded& loaded, std::span<const Plan> plans, void* stream, Sums* sums) {
  pack_launches(plans, sums, loaded.resident_blocks, [&](void* parameter, unsigned blocks) {
    const int status = Driver::status_of(driver().launch, loaded.function, blocks, 1U, 1U, unsigned{kThreads}, 1U, 1U,
                                         0U, stream, &parameter, static_cast<void**>(nullptr));
    check_status("cuLaunchKernel", status);
  });
}

}  // namespace opscope::device
