#include "device/cuda.h"

#include <map>
#include <mutex>
#include <set>

#include "base/log.h"
#include "device/driver.h"
#include "device/gpu.h"

namespace opscope::device {

bool launch_cuda_digests(const Job* jobs, std::size_t count, int device, void* stream, void* sums) noexcept {
  static std::mutex mutex;
  static std::map<int, Gpu> gpus;
  static std::set<int> failed;
  const std::lock_guard lock(mutex);
  if (failed.contains(device)) return false;
  try {
    gpus.try_emplace(device, device).first->second.digest({jobs, count}, stream, static_cast<Sums*>(sums));
    return true;
  } catch (const DeviceFailure&) {
    return false;  // the adapter meets the same failure, and says so
  } catch (const std::exception& error) {
    failed.insert(device);
    warn(std::string("digests on the GPU take the slow way, through ATen ops: ") + error.what());
    return false;
  }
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
