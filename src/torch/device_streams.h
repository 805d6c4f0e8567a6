// What the digests need to know of a device's streams.
#pragma once

#include <c10/core/Stream.h>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// ROCm builds call their devices "cuda" too.
bool is_nvidia(c10::Device place);

c10::Stream current_stream_on(c10::Device place);

// The cudaStream_t or hipStream_t.
void* native_handle(c10::Stream stream);

// Whether its work goes into a graph instead of being run. May throw if the device has failed.
bool stream_is_capturing(const adapter::Core& core, c10::Stream stream);

// While any thread captures a graph, allocating memory or asking about an event would otherwise ruin it.
class RelaxedCapture {
 public:
  RelaxedCapture(const adapter::Core& core, c10::Device place);
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  void exchange_mode();

  const adapter::Core& core_;
  c10::Device place_;
  int mode_ = 2;  // "relaxed", for CUDA and HIP alike
};

}  // namespace opscope::torch_adapter
