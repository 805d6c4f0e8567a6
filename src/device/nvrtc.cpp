#include "device/nvrtc.h"

#include <array>
#include <memory>

#include "device/foreign_library.h"

namespace opscope::device {
namespace {

std::string fetch(const ForeignLibrary& nvrtc, void* program, const std::string& function) {
  std::size_t size = 0;
  nvrtc.call((function + "Size").c_str(), program, &size);
  std::string bytes(size, '\0');
  nvrtc.call(function.c_str(), program, bytes.data());
  return bytes;
}

}  // namespace

std::string compile_kernel(int capability, Kernel kernel) {
  const ForeignLibrary nvrtc{"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};
  void* program = nullptr;
  const char* const* const no_headers = nullptr;
  nvrtc.call("nvrtcCreateProgram", &program, kernel_source(), "opscope_digest.cu", 0, no_headers, no_headers);
  const auto destroy = [function = nvrtc.find("nvrtcDestroyProgram")](void** made) {
    ForeignLibrary::status_of(function, made);
  };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

  const std::string architecture = "--gpu-architecture=sm_" + std::to_string(capability);
  const std::string walk = "-DOPSCOPE_WALK=" + std::to_string(static_cast<int>(kernel.walk));
  const std::string encoding = "-DOPSCOPE_ENCODING=" + std::to_string(static_cast<int>(kernel.encoding));
  const std::array options{architecture.c_str(), "--std=c++17", "--device-as-default-execution-space", walk.c_str(),
                           encoding.c_str()};
  if (ForeignLibrary::status_of(nvrtc.find("nvrtcCompileProgram"), program, int{options.size()}, options.data()) != 0) {
    const std::string log = fetch(nvrtc, program, "nvrtcGetProgramLog");
    throw Error("NVRTC cannot compile the digest kernel: " + log.substr(0, log.find('\0')));
  }
  return fetch(nvrtc, program, "nvrtcGetCUBIN");
}

}  // namespace opscope::device
