// Recognises the ops that a backend runs for a collective. They are part of that collective, not of the program.
#pragma once

#include <ATen/record_function.h>
#include <c10/core/StorageImpl.h>

#include <vector>

namespace opscope::torch_adapter {

// Of the calling thread. It is slow, so ask once.
bool is_communication_worker();

// In older torch, gloo works on a copy of its input, and fills the result from that when the program waits.
class BackendBuffers {
 public:
  // For an op that has run within a collective.
  void note(const at::RecordFunction& inner);

  bool are_used_by(c10::ArrayRef<const c10::IValue> arguments) { return !storages_.empty() && search(arguments); }

 private:
  bool search(c10::ArrayRef<const c10::IValue> arguments);

  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> storages_;
};

}  // namespace opscope::torch_adapter
