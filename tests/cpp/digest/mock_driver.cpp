// The functions of cuda.h and nvrtc.h that opscope calls. A "cubin" is the bytes of a device::Kernel.
#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <string_view>
#include <utility>

#include "mock_gpu.h"

namespace opscope::testing {

MockGpu& mock_gpu() {
  static MockGpu gpu;
  return gpu;
}

namespace {

using device::Kernel;
using device::Word;

int status_for(std::string_view function) { return mock_gpu().failing_function == function ? 999 : 0; }

int in_context(const char* function) {
  if (mock_gpu().contexts == 0) mock_gpu().faults.push_back(std::string(function) + " without a context");
  return status_for(function);
}

int unsafe_in_capture(const char* function) {
  constexpr int kRelaxed = 2;
  if (mock_gpu().capture_mode != kRelaxed) mock_gpu().faults.push_back(std::string(function) + " may ruin a capture");
  return in_context(function);
}

template <class Value>
int give(Value* result, Value value, int status = 0) {
  if (status == 0) *result = value;
  return status;
}

Kernel* new_handle(Kernel kernel = {}) {
  static std::deque<Kernel> handles;
  return &handles.emplace_back(kernel);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {

int nvrtcCreateProgram(void** program, const char* /*source*/, const char* /*name*/, int /*count*/,
                       const char* const* /*headers*/, const char* const* /*names*/) {
  return give<void*>(program, new_handle());
}

int nvrtcCompileProgram(void* program, int count, const char* const* options) {
  Kernel& kernel = *static_cast<Kernel*>(program);
  for (const std::string_view option : std::span(options, static_cast<std::size_t>(count))) {
    const std::string value(option.substr(option.find('=') + 1));
    if (option.starts_with("-DOPSCOPE_WALK=")) kernel.walk = static_cast<device::Walk>(std::stoi(value));
    if (option.starts_with("-DOPSCOPE_ENCODING=")) kernel.encoding = static_cast<device::Encoding>(std::stoi(value));
    if (option.starts_with("--gpu-architecture=")) mock_gpu().architectures.push_back(value);
  }
  return status_for(__func__);
}

int nvrtcDestroyProgram(void** program) { return give<void*>(program, nullptr); }
int nvrtcGetProgramLogSize(void* /*program*/, std::size_t* size) { return give<std::size_t>(size, 1); }
int nvrtcGetProgramLog(void* /*program*/, char* log) { return give(log, '\0'); }
int nvrtcGetCUBINSize(void* /*program*/, std::size_t* size) { return give(size, sizeof(Kernel)); }

int nvrtcGetCUBIN(void* program, char* cubin) {
  std::memcpy(cubin, program, sizeof(Kernel));
  return 0;
}

int cuDeviceGet(int* device, int index) { return give(device, index, status_for(__func__)); }

int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  return give(value, which == 75 ? 8 : which == 76 ? 9 : which == 16 ? mock_gpu().multiprocessors : 0);
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return give<void*>(context, new_handle()); }
int cuCtxPushCurrent_v2(void* /*context*/) { return give(&mock_gpu().contexts, mock_gpu().contexts + 1); }
int cuCtxPopCurrent_v2(void** /*context*/) { return give(&mock_gpu().contexts, mock_gpu().contexts - 1); }
int cuThreadExchangeStreamCaptureMode(int* mode) { return give(mode, std::exchange(mock_gpu().capture_mode, *mode)); }

// A stream is an int that says whether it is capturing.
int cuStreamIsCapturing(void* stream, int* status) {
  return give(status, *static_cast<int*>(stream), status_for(__func__));
}

int cuStreamCreate(void** stream, unsigned flags) {
  if (flags != 1) mock_gpu().faults.emplace_back("a stream that waits for the default one");
  return give<void*>(stream, new_handle(), in_context(__func__));
}

int cuStreamSynchronize(void* stream) {
  mock_gpu().awaited_streams.push_back(stream);
  return unsafe_in_capture(__func__);
}

int cuModuleLoadData(void** module, const void* image) {
  *module = std::memcpy(static_cast<void*>(new_handle()), image, sizeof(Kernel));
  return unsafe_in_capture(__func__);
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return give(function, module, std::string_view(name) == "opscope_digest" ? in_context(__func__) : 500);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* /*function*/, int /*threads*/,
                                                std::size_t /*shared*/) {
  return give(blocks, 2, in_context(__func__));
}

int cuMemAlloc_v2(Word* address, std::size_t bytes) {
  ++mock_gpu().allocations;
  const auto memory = std::bit_cast<Word>(copy_to_mock(std::vector(bytes, std::byte{0xFF})));
  return give(address, memory, unsafe_in_capture(__func__));
}

int cuMemcpyHtoDAsync_v2(Word to, const void* from, std::size_t bytes, void* /*stream*/) {
  std::memcpy(std::bit_cast<void*>(to), from, bytes);
  return unsafe_in_capture(__func__);
}

int cuMemcpyDtoHAsync_v2(void* to, Word from, std::size_t bytes, void* /*stream*/) {
  std::memcpy(to, std::bit_cast<const void*>(from), bytes);
  return unsafe_in_capture(__func__);
}

int cuLaunchKernel(void* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** parameters, void** extra) {
  const bool is_flat = grid_y * grid_z * block_y * block_z == 1;
  if (blocks == 0 || threads != device::kThreads || !is_flat || shared != 0 || extra != nullptr) return 1;
  if (const int status = in_context(__func__); status != 0) return status;
  const Kernel kernel = *static_cast<Kernel*>(function);
  mock_gpu().launches.push_back({kernel, blocks, stream});
  emulate(kernel, blocks, parameters[0]);
  // Every parameter begins with the address of the results.
  if (std::ranges::count(mock_gpu().miscompiled, kernel) != 0)
    ++(*static_cast<device::Sums**>(parameters[0]))->checksum;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace opscope::testing
