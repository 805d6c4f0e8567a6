#include "trace/trace.h"

#include <algorithm>

#include "trace/digest_codec.h"

namespace opscope {
namespace {

template <class Record>
const Record* find_by_id(const std::vector<Record>& records, std::uint64_t id) {
  if (records.empty() || id < records.front().id) return nullptr;
  // Ids have no gaps unless steps were dropped.
  if (const auto guess = id - records.front().id; guess < records.size() && records[guess].id == id) {
    return &records[guess];
  }
  // A window of steps begins with a few values from before it.
  if (const auto guess = records.size() - 1 - (records.back().id - id);
      guess < records.size() && records[guess].id == id)
    return &records[guess];
  const auto found = std::ranges::lower_bound(records, id, {}, &Record::id);
  return found != records.end() && found->id == id ? &*found : nullptr;
}

const ModuleCall* call_around(const std::vector<ModuleCall>& calls, const Op& op) {
  auto call = std::ranges::lower_bound(calls, op.id, {}, &ModuleCall::last_op);
  for (; call != calls.end() && call->step <= op.step + 1; ++call) {
    if (call->thread != op.thread) continue;
    if (call->module == op.module && call->first_op <= op.id) return &*call;
    if (call->is_outermost) break;
  }
  return nullptr;
}

std::optional<Digest> resolve_digest(const Trace& trace, const Value& value, Digest (*decode)(std::string_view)) {
  const Value* owner = value.digest.lender != 0 ? trace.find_value(value.digest.lender) : &value;
  if (owner == nullptr || owner->digest.encoded.empty()) return std::nullopt;
  Digest digest = decode(owner->digest.encoded);
  if (!value.digest.rearranged) return digest;

  const std::uint64_t own_elements = trace.element_count(value);
  const std::uint64_t lender_elements = std::max<std::uint64_t>(trace.element_count(*owner), 1);
  for (auto* count : {&digest.count, &digest.nan, &digest.pos_inf, &digest.neg_inf, &digest.zero}) {
    *count = static_cast<std::uint64_t>(__uint128_t{*count} * own_elements / lender_elements);
  }
  digest.checksum = 0;
  digest.sketch = {};
  digest.sketch_exponent = 0;
  return digest;
}

}  // namespace

std::string_view Trace::property(std::string_view key) const {
  const auto found = properties.find(key);
  return found == properties.end() ? "" : found->second;
}

OpId Trace::op_from(OpId id) const {
  for (auto next = std::ranges::lower_bound(void_ops, id); next != void_ops.end() && *next == id; ++next) ++id;
  return id;
}

bool Trace::skips_steps() const {
  return selection.first_step != 0 || selection.end_step != Filters::kOpenEnd || selection.every > 1;
}

bool Trace::skips_ops() const {
  return !selection.ops.empty() || !selection.skipped_ops.empty() || !selection.modules.empty() ||
         !selection.skipped_modules.empty();
}

const Op* Trace::find_op(OpId id) const { return find_by_id(ops, id); }
const Value* Trace::find_value(ValueId id) const { return find_by_id(values, id); }
const Node* Trace::find_node(NodeId id) const { return find_by_id(nodes, id); }
const Collective* Trace::find_collective(CollectiveId id) const { return find_by_id(collectives, id); }

const ModuleCall* Trace::call_of(const Op& op) const {
  if (op.module == 0) return nullptr;
  const Node* const node = find_node(op.node);
  const Op* const forward = node != nullptr && node->module == op.module ? find_op(node->forward_op) : nullptr;
  return call_around(module_calls, forward != nullptr ? *forward : op);
}

ModuleMode Trace::mode_of(const Op& op) const {
  const ModuleCall* const call = call_of(op);
  return call == nullptr ? ModuleMode::kUnknown : call->mode;
}

bool Trace::is_model_output(const Value& value) const { return std::ranges::binary_search(model_outputs, value.id); }

std::span<const OptimizerUpdate> Trace::updates_in(std::uint64_t step) const {
  return std::ranges::equal_range(updates, step, {}, &OptimizerUpdate::step);
}

std::span<const OptimizerSetting> Trace::settings_of(const OptimizerUpdate& update, std::size_t group) const {
  const auto* const found = group < update.groups.size() ? find_by_id(group_settings, update.groups[group]) : nullptr;
  return found == nullptr ? std::span<const OptimizerSetting>() : found->settings;
}

std::span<const OptimizerSetting> Trace::settings_of(const ParameterState& state) const {
  const auto candidates = updates_in(state.step);
  const auto update = std::ranges::find(candidates, state.optimizer, &OptimizerUpdate::optimizer);
  return update == candidates.end() ? std::span<const OptimizerSetting>() : settings_of(*update, state.group);
}

std::optional<double> Trace::setting(std::span<const OptimizerSetting> settings, std::string_view name,
                                     std::uint32_t item) const {
  const auto found = std::ranges::find_if(settings, [&](const OptimizerSetting& one) {
    return one.item == item && one.kind != ScalarKind::kText && text(one.name) == name;
  });
  return found == settings.end() ? std::nullopt : std::optional(found->number());
}

std::optional<bool> Trace::scaler_skipped(std::uint64_t step) const {
  const auto decisions = std::ranges::equal_range(scaler_decisions, step, {}, &ScalerDecision::step);
  return decisions.empty() ? std::nullopt : std::optional(std::ranges::any_of(decisions, &ScalerDecision::skipped));
}

std::string_view Trace::slot_name(const Op& op, std::uint16_t slot) const {
  const auto slots = op_types[op.type].slots;
  return slot < slots.size() ? text(slots[slot]) : "argument";
}

bool Trace::is_opaque(const Value& value) const {
  const Op* const op = value.origin == Origin::kComputed ? find_op(value.op) : nullptr;
  return op != nullptr && !meaning(*op).opaque_slots.empty() && std::ranges::any_of(op->outputs, [&](const Port& port) {
           return port.value == value.id && is_opaque(*op, port);
         });
}

std::uint64_t Trace::element_count(const Value& value) const {
  std::uint64_t count = 1;
  for (const std::int64_t size : layout(value).shape) count *= static_cast<std::uint64_t>(size);
  return count;
}

const Label* Trace::label(const Value& value) const {
  const auto found = labels.find(value.storage);
  if (found == labels.end()) return nullptr;
  const auto last = std::find_if(found->second.rbegin(), found->second.rend(), [&](const Label& candidate) {
    return value.first_byte >= candidate.first_byte && value.first_byte < candidate.end_byte;
  });
  return last == found->second.rend() ? nullptr : &*last;
}

std::optional<Digest> Trace::digest(const Value& value) const { return resolve_digest(*this, value, decode_digest); }

std::optional<Digest> Trace::digest_counts(const Value& value) const {
  return resolve_digest(*this, value, decode_digest_counts);
}

}  // namespace opscope
