#include "record/native_stacks.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#ifdef OPSCOPE_BACKTRACE_HEADER
#include OPSCOPE_BACKTRACE_HEADER
#endif

namespace opscope {
namespace {

// Inlining puts several at one address. Innermost first.
using Frames = std::vector<FrameDescription>;

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool is_framework_library(std::string_view file) {
  return holds_any(file.substr(file.rfind('/') + 1), {"libtorch_", "libtorch.", "libc10", "libopscope", "libc.so",
                                                      "libstdc++", "libc++", "libgomp", "libpthread", "ld-linux"});
}

// The headers of torch and of the standard library, and the adapter, are compiled into the program itself.
bool is_framework_code(const FrameDescription& frame) {
  const std::string_view name = std::string_view(frame.function).substr(0, frame.function.find_first_of("(<"));
  return frame.function == "_start" || holds_any(name, {"opscope::", "torch::", "at::", "c10::", "std::"}) ||
         holds_any(frame.file, {"/include/torch/", "/include/ATen/", "/include/c10/", "/include/c++/",
                                "/opscope/torch/", "/opscope/libtorch/"});
}

std::string demangled(const char* name) {
  if (name == nullptr) return {};
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  const std::string_view whole = plain && std::string_view(name).starts_with("_Z") ? plain.get() : name;
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  const std::string_view named = whole.substr(whole.starts_with(kAnonymous) ? kAnonymous.size() : 0);
  return std::string(named.substr(0, named.find('(')));
}

std::string source_line(const std::string& file, std::uint32_t number) {
  std::ifstream stream(file);
  std::string line;
  for (std::uint32_t i = 0; i < number; ++i) {
    if (!std::getline(stream, line)) return {};
  }
  return line.erase(0, line.find_first_not_of(" \t"));
}

#ifdef OPSCOPE_BACKTRACE_HEADER
Frames read_debug_information(std::uintptr_t address, const Dl_info& library) {
  const auto ignore_error = [](void* /*data*/, const char* /*message*/, int /*number*/) {};
  static backtrace_state* const state = backtrace_create_state(nullptr, 1, ignore_error, nullptr);
  Frames frames;
  const auto add_line = [](void* data, std::uintptr_t /*address*/, const char* file, int line, const char* function) {
    if (file == nullptr) return 0;
    static_cast<Frames*>(data)->push_back({file, demangled(function), static_cast<std::uint32_t>(line)});
    return 0;
  };
  backtrace_pcinfo(state, address, add_line, ignore_error, &frames);
  if (!frames.empty()) return frames;
  frames.push_back({.file = library.dli_fname});
  const auto add_name = [](void* data, std::uintptr_t /*address*/, const char* name, std::uintptr_t /*start*/,
                           std::uintptr_t /*size*/) { static_cast<Frames*>(data)->back().function = demangled(name); };
  backtrace_syminfo(state, address, add_name, ignore_error, &frames);
  return frames;
}
#else
Frames read_debug_information(std::uintptr_t /*address*/, const Dl_info& library) {
  return {{library.dli_fname, demangled(library.dli_sname)}};
}
#endif

Frames programs_frames_at(const void* return_address) {
  Dl_info library{};
  if (::dladdr(return_address, &library) == 0 || is_framework_library(library.dli_fname)) return {};
  // The call is the instruction before.
  Frames frames = read_debug_information(reinterpret_cast<std::uintptr_t>(return_address) - 1, library);
  std::erase_if(frames, is_framework_code);
  for (FrameDescription& frame : frames) frame.source = source_line(frame.file, frame.line);
  return frames;
}

class NativeStacks final : public StackSource {
 public:
  void capture(std::vector<RawFrame>& frames, const void* outer) override {
    constexpr std::size_t kDeepest = 256;
    std::array<void*, kDeepest> addresses;
    const auto depth = static_cast<std::size_t>(::backtrace(addresses.data(), kDeepest));
    const std::lock_guard lock(mutex_);
    for (const void* address : std::span(addresses).first(depth)) {
      const auto [known, is_new] = frames_.try_emplace(address);
      if (is_new) known->second = programs_frames_at(address);
      for (std::int32_t i = 0; i < std::ssize(known->second); ++i) frames.push_back({address, nullptr, i});
    }
    const std::size_t outside = outer == nullptr ? 0 : reinterpret_cast<std::uintptr_t>(outer) - 1;
    frames.resize(frames.size() - std::min(frames.size(), outside));
  }

  // Not an address, but one more than the number of the program's frames.
  const void* innermost_frame() override {
    std::vector<RawFrame> frames;
    capture(frames, nullptr);
    return reinterpret_cast<const void*>(frames.size() + 1);  // NOLINT(performance-no-int-to-ptr)
  }

  FrameDescription describe_frame(const RawFrame& frame) override {
    const std::lock_guard lock(mutex_);
    return frames_.at(frame.code).at(static_cast<std::size_t>(frame.position));
  }

  ModuleDescription describe_module(const void* /*module*/) override { return {}; }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, Frames> frames_;
};

}  // namespace

StackSource& native_stacks() {
  static auto* const stacks = new NativeStacks;
  return *stacks;
}

}  // namespace opscope
