#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/records.h"

namespace opscope {

struct RawFrame {
  const void* code = nullptr;
  const void* module = nullptr;  // the model module that this frame calls, if it is such a frame
  std::int32_t position = 0;     // within the code

  bool operator==(const RawFrame&) const = default;
};

enum class FrameUse : std::uint8_t {
  kShown,
  kHidden,      // opscope's own
  kSuppresses,  // ops below it are not the program's work, as when a compiler traces it
};

struct FrameDescription {
  std::string file;
  std::string function;
  std::uint32_t line = 0;
  std::string source;
  CodeOwner owner = CodeOwner::kUser;
  FrameUse use = FrameUse::kShown;
  std::uint32_t no_grad_line = 0;  // of the block or decorator that turns gradients off around this line
  std::string no_grad_source;
};

struct ModuleDescription {
  std::string path;
  std::string type;
  std::string root_type;
  bool root_has_parameters = false;
  bool is_unregistered = false;

  auto operator<=>(const ModuleDescription&) const = default;
};

// The calling thread's stack in the recorded program's language. Never called under one of the recorder's locks.
class StackSource {
 public:
  virtual ~StackSource() = default;

  // Innermost first, stopping short of `outer`, which is null or an earlier innermost_frame(). Runs for every op.
  virtual void capture(std::vector<RawFrame>& frames, const void* outer) = 0;
  virtual const void* innermost_frame() = 0;

  // Each runs once for a place in the code or for a module, while that is on the stack.
  // A described code's address must never be used again. A module's may, after SiteTable::forget_module.
  virtual FrameDescription describe_frame(const RawFrame& frame) = 0;
  virtual ModuleDescription describe_module(const void* module) = 0;
};

}  // namespace opscope
