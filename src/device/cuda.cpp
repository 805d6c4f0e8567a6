#include "device/cuda.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/log.h"
#include "device/foreign_library.h"
#include "device/nvrtc.h"

namespace opscope::device {
namespace {

// From cuda.h.
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

struct Driver : ForeignLibrary {
  Driver() : ForeignLibrary{"libcuda.so.1"} {}

  void* push_context = find("cuCtxPushCurrent_v2");
  void* pop_context = find("cuCtxPopCurrent_v2");
  void* launch = find("cuLaunchKernel");
  void* is_capturing = find("cuStreamIsCapturing");
  void* exchange_capture_mode = find("cuThreadExchangeStreamCaptureMode");
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

// One of autograd's threads may have no context yet.
class ContextGuard {
 public:
  explicit ContextGuard(void* context) {
    if (Driver::status_of(driver().push_context, context) != 0) throw Error("cannot enter the device's context");
  }
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard() {
    void* popped = nullptr;
    Driver::status_of(pop_, &popped);
  }

 private:
  void* pop_ = driver().pop_context;
};

struct Kernel {
  void* context = nullptr;
  void* function = nullptr;
  int multiprocessors = 0;
  bool has_failed = false;
};

Kernel load_kernel(int index) {
  int device = 0;
  driver().call("cuDeviceGet", &device, index);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().call("cuDeviceGetAttribute", &value, which, device);
    return value;
  };
  const std::string cubin = compile_kernel(10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor));
  Kernel kernel{.multiprocessors = attribute(kMultiprocessorCount)};
  driver().call("cuDevicePrimaryCtxRetain", &kernel.context, device);
  const ContextGuard guard(kernel.context);
  void* module = nullptr;
  driver().call("cuModuleLoadData", &module, cubin.data());
  driver().call("cuModuleGetFunction", &kernel.function, module, "opscope_digest");
  return kernel;
}

void launch(const Kernel& kernel, Job job, void* stream, void* sums) {
  constexpr unsigned kThreads = 256;  // as in kernel.cuh
  // Each block ends with forty atomic additions, so it should have some work.
  constexpr Signed kGroupsPerBlock = 64;
  constexpr Signed kBlocksPerMultiprocessor = 8;
  const auto blocks = static_cast<unsigned>(std::clamp(job.run_count * job.groups_per_run / kGroupsPerBlock, Signed{1},
                                                       kBlocksPerMultiprocessor * kernel.multiprocessors));
  std::array<void*, 2> arguments{&job, static_cast<void*>(&sums)};
  const ContextGuard guard(kernel.context);
  const int status = Driver::status_of(driver().launch, kernel.function, blocks, 1U, 1U, kThreads, 1U, 1U, 0U, stream,
                                       arguments.data(), static_cast<void**>(nullptr));
  if (status != 0) throw Error("cuLaunchKernel failed with status " + std::to_string(status));
}

}  // namespace

bool launch_cuda_digests(const Job* jobs, std::size_t count, int device, void* stream, void* sums) noexcept {
  static std::mutex mutex;
  static std::map<int, Kernel> kernels;
  const std::lock_guard lock(mutex);
  Kernel& kernel = kernels[device];
  if (kernel.has_failed) return false;
  try {
    if (kernel.function == nullptr) kernel = load_kernel(device);
    for (std::size_t i = 0; i < count; ++i) launch(kernel, jobs[i], stream, static_cast<Sums*>(sums) + i);
  } catch (const std::exception& error) {
    kernel.has_failed = true;
    warn(std::string("digests on the GPU take the slow way, through ATen ops: ") + error.what());
  }
  return !kernel.has_failed;
}

bool cuda_is_capturing(void* stream) noexcept {
  // The default stream cannot be captured, and asking about it would take a context.
  if (stream == nullptr) return false;
  try {
    int status = 0;
    return Driver::status_of(driver().is_capturing, stream, &status) != 0 || status != 0;
  } catch (const std::exception&) {
    return true;
  }
}

int exchange_cuda_capture_mode(int mode) noexcept {
  try {
    Driver::status_of(driver().exchange_capture_mode, &mode);
    return mode;
  } catch (const std::exception&) {
    return mode;
  }
}

}  // namespace opscope::device
