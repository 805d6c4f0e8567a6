#include "device_streams.h"

#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <array>
#include <mutex>

namespace opscope::torch_adapter {
namespace {

// Null unless torch has loaded that library.
template <class Function>
Function* loaded_function(const char* file, const char* symbol) {
  void* const library = ::dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(::dlsym(library, symbol));
}

// A template, since torch has this member only from 2.11 on. Before, a CUDAStream holds nothing but the Stream.
template <class Stream>
void* handle_of(const Stream& stream) {
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    const auto find = loaded_function<void*(const Stream*)>;
    static const auto of_cuda = find("libc10_cuda.so", "_ZNK3c104cuda10CUDAStream6streamEv");
    static const auto of_hip = find("libc10_hip.so", "_ZNK3c103hip9HIPStream6streamEv");
    TORCH_CHECK(of_cuda != nullptr || of_hip != nullptr, "this torch does not tell a stream's handle");
    return (of_cuda != nullptr ? of_cuda : of_hip)(&stream);
  }
}

bool vendor_says_capturing(const adapter::Core& core, c10::Stream stream) {
  if (is_nvidia(stream.device())) return core.devices.cuda_is_capturing(native_handle(stream));
  static const auto ask = loaded_function<int(void* stream, int* status)>("libtorch_hip.so", "hipStreamIsCapturing");
  int status = 0;
  return stream.device().is_cuda() && ask != nullptr && (ask(native_handle(stream), &status) != 0 || status != 0);
}

// A template, since older torch has no such member.
template <class Stream>
bool torch_says_capturing(const adapter::Core& core, Stream stream) {
  if constexpr (requires { stream.is_capturing(); }) {
    return stream.is_capturing();
  } else {
    return vendor_says_capturing(core, stream);
  }
}

// torch 2.12 throws for a backend that cannot capture. The first question tells, and later errors are the device's.
bool answers_about_capture(const adapter::Core& core, c10::Stream stream) {
  if (stream.device().is_cuda()) return true;
  static std::array<std::once_flag, c10::COMPILE_TIME_MAX_DEVICE_TYPES> asked;
  static std::array<bool, c10::COMPILE_TIME_MAX_DEVICE_TYPES> answers{};
  const auto type = static_cast<std::size_t>(stream.device_type());
  std::call_once(asked[type], [&] {
    try {
      torch_says_capturing(core, stream);
      answers[type] = true;
    } catch (const c10::Error&) {
      answers[type] = false;
    }
  });
  return answers[type];
}

}  // namespace

bool is_nvidia(c10::Device place) {
  if (!place.is_cuda()) return false;
  static const bool is_loaded = ::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  return is_loaded;
}

c10::Stream current_stream_on(c10::Device place) { return c10::impl::VirtualGuardImpl(place.type()).getStream(place); }

void* native_handle(c10::Stream stream) { return handle_of(stream); }

bool stream_is_capturing(const adapter::Core& core, c10::Stream stream) {
  if (!answers_about_capture(core, stream)) return false;
  // CUDA's default stream cannot be captured, and asking about it is an error during some captures of others.
  if (stream.device().is_cuda() && stream.id() == 0) return false;
  return torch_says_capturing(core, stream);
}

RelaxedCapture::RelaxedCapture(const adapter::Core& core, c10::Device place) : core_(core), place_(place) {
  exchange_mode();
}

RelaxedCapture::~RelaxedCapture() { exchange_mode(); }

void RelaxedCapture::exchange_mode() {
  if (is_nvidia(place_)) {
    mode_ = core_.devices.exchange_cuda_capture_mode(mode_);
  } else if (place_.is_cuda()) {
    static const auto exchange =
        loaded_function<int(int* mode)>("libtorch_hip.so", "hipThreadExchangeStreamCaptureMode");
    if (exchange != nullptr) exchange(&mode_);
  }
}

}  // namespace opscope::torch_adapter
