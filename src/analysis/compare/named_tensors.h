#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/findings/divergence.h"
#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

// A parameter, buffer or piece of optimizer state.
struct NamedTensor {
  Role role = Role::kParameter;
  std::string name;      // without the wrappers' prefixes; may be empty
  std::string_view key;  // these two of optimizer state
  std::string owner;
  std::uint64_t count = 0;
  bool is_vector = false;
  const Op* first_reader = nullptr;    // that uses it, as opposed to filling or loading it
  const Value* first_value = nullptr;  // all of it, as it was first used; null if only parts have statistics
};

inline Subject subject_of(const NamedTensor& tensor, Subject::Kind kind) { return {kind, tensor.name, tensor.role}; }

// Those of one run. A tensor that takes over from one of the same name, as after a restart, counts as that one.
class NamedTensors {
 public:
  // What is first is so from `first_step` on.
  NamedTensors(const Trace& trace, std::uint64_t first_step);

  const std::vector<NamedTensor>& all() const { return tensors_; }
  std::optional<std::size_t> containing(const Value& value) const;
  std::optional<std::size_t> whole(const Value& value) const;

  // Whether the program has begun to use this memory by that op, and is no longer setting it up.
  bool is_in_use(const Value& value, const Op& op) const;

  bool is_rebuilt_in(std::uint64_t step) const { return rebuilding_steps_.contains(step); }

 private:
  struct Memory {
    const Label* label = nullptr;
    const Value* first_value = nullptr;
    const Value* shown_whole = nullptr;
    std::uint64_t first_step = StepRange::kOpenEnd;  // in which any op reads it
    const Op* first_use = nullptr;
    const Op* first_compared_use = nullptr;
    const Op* last_use = nullptr;
    std::uint64_t count = 0;
    std::size_t tensor = 0;
  };

  const Memory* memory_of(const Value& value) const;
  void find_memories();
  void note_use(const Op& op, const Value& value, bool is_read, bool is_work);
  void name_memories();

  const Trace& trace_;
  std::uint64_t first_step_;
  std::vector<std::uint32_t> memory_numbers_;  // by value, counted from 1
  std::vector<Memory> memories_;
  std::vector<NamedTensor> tensors_;
  std::set<std::uint64_t> rebuilding_steps_;
};

// Without what DDP, FSDP, checkpointing and torch.compile put into a path.
std::string unwrapped_path(std::string_view path);

}  // namespace opscope
