// The CUDA driver's interface.
#pragma once

#include "device/foreign_library.h"

namespace opscope::device {

struct Driver : ForeignLibrary {
  Driver() : ForeignLibrary{"libcuda.so.1"} {}

  void* push_context = find("cuCtxPushCurrent_v2");
  void* pop_context = find("cuCtxPopCurrent_v2");
  void* launch = find("cuLaunchKernel");
  void* is_capturing = find("cuStreamIsCapturing");
  void* exchange_capture_mode = find("cuThreadExchangeStreamCaptureMode");
};

// Throws Error if there is none.
inline const Driver& driver() {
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

// While another thread captures a graph, allocating or waiting on this one would otherwise ruin it.
class RelaxedCapture {
 public:
  RelaxedCapture() { Driver::status_of(exchange_, &mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { Driver::status_of(exchange_, &mode_); }

 private:
  void* exchange_ = driver().exchange_capture_mode;
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

}  // namespace opscope::device
