// Preloaded as libcuda.so.1, this stands for the driver and runtime of one GPU with 1 GiB, which runs nothing. torch's
// own caching allocator works on it.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr std::size_t kTotalBytes = std::size_t{1} << 30;
constexpr int kOutOfMemory = 2;

template <class Result, class Value>
int answer(Result* result, Value value) {
  *result = value;
  return 0;
}

// Addresses and handles are never followed.
std::uintptr_t fresh(std::size_t bytes) {
  static std::uintptr_t next = std::uintptr_t{1} << 44;
  return (next += bytes) - bytes;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* /*flags*/, int* active) { return answer(active, 1); }

int cudaGetDeviceCount(int* count) { return answer(count, 1); }
int cudaGetDevice(int* device) { return answer(device, 0); }
int cudaSetDevice() { return 0; }
int cudaGetDeviceProperties() { return 0; }
int cudaGetDeviceProperties_v2() { return 0; }  // CUDA 12
int cudaStreamGetCaptureInfo_v2(void* /*stream*/, int* status) { return answer(status, 0); }
int cudaGetLastError() { return 0; }
int cudaDeviceSynchronize() { return 0; }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return answer(least, 0) + answer(greatest, -1); }
int cudaStreamIsCapturing(void* /*stream*/, int* status) { return answer(status, 0); }
int cudaStreamGetCaptureInfo(void* /*stream*/, int* status) { return answer(status, 0); }
int cudaThreadExchangeStreamCaptureMode() { return 0; }
int cudaMemGetInfo(std::size_t* free, std::size_t* total) { return answer(free, 0) + answer(total, kTotalBytes); }
int cudaMalloc(std::uintptr_t* address, std::size_t bytes) {
  return bytes > kTotalBytes ? kOutOfMemory : answer(address, fresh(bytes));
}
int cudaFree() { return 0; }
}
// NOLINTEND(readability-identifier-naming)
