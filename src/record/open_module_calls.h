#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "trace/records.h"

namespace opscope {

struct OpenModuleCall {
  const void* module = nullptr;
  ModuleMode mode = ModuleMode::kUnknown;
  std::uint32_t thread = 0;
  OpId first_op = 0;  // 0 until one is recorded
};

// The calls of modules that one thread is in.
class OpenModuleCalls {
 public:
  void enter(const void* module, ModuleMode mode) { calls_.push_back({module, mode}); }

  void note_op(const Op& op) {
    for (auto call = calls_.rbegin(); call != calls_.rend() && call->first_op == 0; ++call) {
      call->first_op = op.id;
      call->thread = op.thread;
    }
  }

  bool innermost_has_ops() const { return !calls_.empty() && calls_.back().first_op != 0; }

  // Nothing for a call that began before the recording. Coroutines may end theirs in any order.
  std::optional<OpenModuleCall> leave(const void* module) {
    const auto found = std::ranges::find(calls_.rbegin(), calls_.rend(), module, &OpenModuleCall::module);
    if (found == calls_.rend()) return std::nullopt;
    const OpenModuleCall call = *found;
    calls_.erase(std::next(found).base());
    return call;
  }

 private:
  std::vector<OpenModuleCall> calls_;  // outermost first
};

}  // namespace opscope
