// torch's header of the CUDA allocator declares the function by which its events are had, and includes headers that
// need the CUDA toolkit. The files of this folder hide those, and declare the few names that it takes from them. The
// class and its table of virtual functions remain torch's own. None of the names below is ever called.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>

using cudaStream_t = struct CUstream_st*;
enum cudaError : int;
using cudaError_t = cudaError;
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total);

#define C10_CUDA_CHECK(call) static_cast<void>(call)

namespace c10::cuda {

struct CUDAStream {
  explicit CUDAStream(Stream stream);
};

enum class CaptureStatus : int { None };
CaptureStatus currentStreamCaptureStatusMayInitCtx();

namespace CUDACachingAllocator {
enum class Expandable_Segments_Handle_Type : int;
}

}  // namespace c10::cuda
