#include "trace/step_windows.h"

#include <algorithm>
#include <map>

namespace opscope {
namespace {

// A value with its own copy of what it points to.
struct CarriedValue {
  Value value;
  std::string digest;
  std::vector<ValueId> sources;
};

// Parameters, optimizer state and constants are used in every step, and so also in the last two.
std::map<ValueId, CarriedValue> values_in_use(const Trace& trace, std::uint64_t end_step) {
  std::map<ValueId, CarriedValue> found;
  const auto add = [&](ValueId id) -> const Value* {
    const Value* const value = trace.find_value(id);
    if (value == nullptr || found.contains(id)) return nullptr;
    found[id] = {*value, std::string(value->digest.encoded), {value->sources.begin(), value->sources.end()}};
    return value;
  };
  const auto add_with_origins = [&](const Port& port) {
    const Value* const value = add(port.value);
    if (value == nullptr) return;
    add(value->digest.lender);
    for (const ValueId source : value->sources) add(source);
  };
  const auto end = std::ranges::lower_bound(trace.ops, end_step, {}, &Op::step);
  for (auto op = end; op != trace.ops.begin() && std::prev(op)->step + 1 >= std::prev(end)->step;) {
    --op;
    std::ranges::for_each(op->inputs, add_with_origins);
    std::ranges::for_each(op->outputs, add_with_origins);
  }
  return found;
}

template <class Item>
std::span<const Item> copied_to_arena(Trace& trace, std::span<const Item> items) {
  auto* const first = static_cast<Item*>(trace.arena->allocate(items.size_bytes() + 1, alignof(Item)));
  std::ranges::copy(items, first);
  return {first, items.size()};
}

void add_carried(const std::map<ValueId, CarriedValue>& carried, Trace& trace) {
  std::vector<Value> earlier;
  for (const auto& [id, own] : carried) {
    if (!trace.values.empty() && id >= trace.values.front().id) break;
    Value& value = earlier.emplace_back(own.value);
    value.digest.encoded = {copied_to_arena<char>(trace, own.digest).data(), own.digest.size()};
    value.sources = copied_to_arena<ValueId>(trace, own.sources);
  }
  trace.values.insert(trace.values.begin(), earlier.begin(), earlier.end());
}

}  // namespace

StepWindows::StepWindows(const RunPart& part, ReadScope scope, std::uint64_t window_bytes)
    : read_(part.read),
      summaries_(part.folder.empty() ? StoredSummaries() : read_summaries(part.folder)),
      scope_(scope),
      window_bytes_(window_bytes) {
  std::uint64_t total = 0;
  for (const StepFile& file : part.folder.empty() ? std::vector<StepFile>() : list_step_files(part.folder)) {
    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(file.path, error);
    total += files_.emplace_back(file.first_step, error ? 0 : size).second;
  }
  is_one_window_ = total <= window_bytes;
}

StepWindows::StepWindows(std::shared_ptr<const Trace> whole, StoredSummaries summaries)
    : summaries_(std::move(summaries)), window_(std::move(whole)) {}

std::uint64_t StepWindows::end_of_window(std::uint64_t first) const {
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; !is_one_window_ && i + 1 < files_.size(); ++i) {
    if (files_[i + 1].first <= first) continue;
    bytes += files_[i].second;
    if (bytes >= window_bytes_) return files_[i + 1].first;
  }
  return StepRange::kOpenEnd;
}

std::shared_ptr<const Trace> StepWindows::read(StepRange steps) {
  if (window_ && (is_one_window_ || (steps.first == steps_.first && steps.end == steps_.end))) return window_;
  const bool follows = window_ && steps.first == steps_.end;
  const auto carried = follows ? values_in_use(*window_, steps.first) : std::map<ValueId, CarriedValue>();
  ReadScope scope = scope_;
  if (!is_one_window_) scope.steps = steps;
  scope.is_window = true;
  if (follows && !window_->ops.empty()) scope.last_op_before = window_->op_from(window_->ops.back().id + 1) - 1;
  window_.reset();
  Trace trace = read_(scope);
  add_carried(carried, trace);
  steps_ = steps;
  return window_ = std::make_shared<const Trace>(std::move(trace));
}

}  // namespace opscope
