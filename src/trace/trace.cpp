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
  const auto found = std::ranges::lower_bound(records, id, {}, &Record::id);
  return found != records.end() && found->id == id ? &*found : nullptr;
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

bool Trace::skips_steps() const { return filters().starts_with("steps"); }
bool Trace::skips_ops() const {
  return skips_steps() ? filters().find(';') != std::string_view::npos : !filters().empty();
}

const Op* Trace::find_op(OpId id) const { return find_by_id(ops, id); }
const Value* Trace::find_value(ValueId id) const { return find_by_id(values, id); }
const Node* Trace::find_node(NodeId id) const { return find_by_id(nodes, id); }
const Collective* Trace::find_collective(CollectiveId id) const { return find_by_id(collectives, id); }

std::string_view Trace::slot_name(const Op& op, std::uint16_t slot) const {
  const auto slots = op_types[op.type].slots;
  return slot < slots.size() ? text(slots[slot]) : "argument";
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
