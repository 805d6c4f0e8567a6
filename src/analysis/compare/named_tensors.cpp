#include "analysis/compare/named_tensors.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/links.h"

namespace opscope {

std::string unwrapped_path(std::string_view path) {
  std::string result(path);
  for (const std::string_view wrapper :
       {"_orig_mod.", "_checkpoint_wrapped_module.", "_fsdp_wrapped_module.", "module."}) {
    for (std::size_t at = 0; (at = result.find(wrapper, at)) != std::string::npos;) {
      if (at == 0 || result[at - 1] == '.' || result[at - 1] == ' ') {
        result.erase(at, wrapper.size());
      } else {
        ++at;
      }
    }
  }
  return result;
}

NamedTensors::NamedTensors(const Trace& trace, std::uint64_t first_step)
    : trace_(trace), first_step_(first_step), memory_numbers_(trace.values.size()) {
  find_memories();
  for (const Op& op : trace.ops) {
    const bool is_work = op.module != 0 || op.phase == Phase::kBackward || op.in_optimizer || op.created_node != 0;
    if (trace.kind(op) == OpKind::kView) continue;
    for (const Port& port : op.inputs) {
      if (const Value* value = trace.find_value(port.value)) note_use(op, *value, reads(port.access), is_work);
    }
  }
  // A parameter that is only read in parts has its statistics from here.
  for (const ParameterState& state : trace.parameter_states) {
    const bool is_start = state.is_initial ? state.step >= first_step : state.step + 1 == first_step;
    const Value* const value = is_start ? trace.find_value(state.parameter) : nullptr;
    if (value != nullptr && memory_of(*value) != nullptr && trace.layout(*value).global_shape.empty())
      memories_[memory_numbers_[index_of(trace, *value)] - 1].first_value = value;
  }
  name_memories();
}

const NamedTensors::Memory* NamedTensors::memory_of(const Value& value) const {
  const std::uint32_t number = memory_numbers_[index_of(trace_, value)];
  return number == 0 ? nullptr : &memories_[number - 1];
}

std::optional<std::size_t> NamedTensors::containing(const Value& value) const {
  const Memory* const memory = memory_of(value);
  return memory == nullptr ? std::nullopt : std::optional(memory->tensor);
}

std::optional<std::size_t> NamedTensors::whole(const Value& value) const {
  const Memory* const memory = memory_of(value);
  return memory == nullptr || memory->count != trace_.element_count(value) ? std::nullopt
                                                                           : std::optional(memory->tensor);
}

bool NamedTensors::is_in_use(const Value& value, const Op& op) const {
  const Memory* const memory = memory_of(value);
  return memory != nullptr && (memory->first_use == nullptr || memory->first_use->id <= op.id);
}

void NamedTensors::find_memories() {
  std::unordered_map<const Label*, std::uint32_t> numbers;
  for (const Value& value : trace_.values) {
    const Label* const label = trace_.label(value);
    if (label == nullptr) continue;
    const auto [entry, is_new] = numbers.try_emplace(label, memories_.size() + 1);
    if (is_new) memories_.push_back({label});
    memory_numbers_[index_of(trace_, value)] = entry->second;
    Memory& memory = memories_[entry->second - 1];
    const std::uint64_t item_bytes = std::max<std::uint64_t>(traits(trace_.layout(value).dtype).bytes, 1);
    const std::uint64_t count = (label->end_byte - label->first_byte) / item_bytes;
    // A checkpoint may copy it as bytes.
    if (memory.shown_whole != nullptr && count >= memory.count) continue;
    const bool is_whole = count == trace_.element_count(value);
    if (is_whole || memory.shown_whole == nullptr) memory.count = count;
    if (is_whole) memory.shown_whole = &value;
  }
}

void NamedTensors::note_use(const Op& op, const Value& value, bool is_read, bool is_work) {
  const std::uint32_t number = memory_numbers_[index_of(trace_, value)];
  if (number == 0) return;
  Memory& memory = memories_[number - 1];
  if (is_read) memory.first_step = std::min(memory.first_step, op.step);
  if (!is_work) return;
  memory.last_use = &op;
  if (memory.first_use == nullptr) memory.first_use = &op;
  if (memory.first_compared_use != nullptr || op.step < first_step_) return;
  memory.first_compared_use = &op;
  if (!is_read || memory.count != trace_.element_count(value)) return;
  // A weight is often read transposed, and digested as it is stored.
  memory.first_value = value.digest.rearranged ? trace_.find_value(value.digest.lender) : &value;
}

void NamedTensors::name_memories() {
  std::vector<Memory*> in_order_of_use;
  in_order_of_use.reserve(memories_.size());
  for (Memory& memory : memories_) in_order_of_use.push_back(&memory);
  std::ranges::stable_sort(in_order_of_use, {}, [](const Memory* memory) {
    return memory->first_use != nullptr ? memory->first_use->id : std::numeric_limits<OpId>::max();
  });
  struct Namesakes {
    const Memory* latest = nullptr;
    int count = 0;
  };
  std::map<std::pair<Role, std::string>, Namesakes> by_name;
  for (Memory* memory : in_order_of_use) {
    const Label& label = *memory->label;
    std::string name = unwrapped_path(trace_.text(label.name));
    const bool has_own_name = !name.empty() && label.name != label.key;
    Namesakes& namesakes = by_name[{label.role, name}];
    const Memory* const earlier = std::exchange(namesakes.latest, memory);
    if (has_own_name && earlier != nullptr && memory->first_use != nullptr && earlier->count == memory->count &&
        earlier->last_use->step < std::min(memory->first_step, memory->first_use->step)) {
      memory->tensor = earlier->tensor;
      if (NamedTensor& tensor = tensors_[memory->tensor]; tensor.first_reader == nullptr)
        std::tie(tensor.first_reader, tensor.first_value) = std::pair(memory->first_compared_use, memory->first_value);
      if (label.role != Role::kBuffer) rebuilding_steps_.insert(memory->first_use->step);
      continue;
    }
    // Two models may use one name, and an unnamed parameter's states all do.
    if (!name.empty() && ++namesakes.count > 1) name += " #" + std::to_string(namesakes.count);
    const auto shape =
        memory->shown_whole != nullptr ? trace_.layout(*memory->shown_whole).shape : std::span<const std::int64_t>();
    const bool is_vector =
        memory->shown_whole != nullptr && std::ranges::count_if(shape, [](std::int64_t size) { return size > 1; }) <= 1;
    memory->tensor = tensors_.size();
    tensors_.push_back({label.role, std::move(name), trace_.text(label.key), unwrapped_path(trace_.text(label.owner)),
                        memory->count, is_vector, memory->first_compared_use, memory->first_value});
  }
}

}  // namespace opscope
