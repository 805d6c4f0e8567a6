#include "trace/origins.h"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "trace/block_reader.h"
#include "trace/digest_codec.h"
#include "trace/record_file.h"

namespace opscope {
namespace {

void load_loose_records(const FileSpan& span, LooseRecords& records) {
  BlockReader blocks(span.path, span.begin);
  while (blocks.valid_bytes() < std::max(span.end, span.digests_end)) {
    const bool is_within = blocks.valid_bytes() < span.end;
    const auto payload = blocks.next();
    if (!payload) return;
    for_each_record(*payload, [&](RecordType type, std::string_view bytes) {
      if (type == LateDigest::kType ||
          (is_within && (type == Value::kType || type == Op::kType || type == Node::kType)))
        records[{type, Decoder(bytes).get<std::uint64_t>()}] = bytes;
    });
  }
}

}  // namespace

const LooseRecords& Origins::fetch(const Trace& trace, const Stretch& last) {
  trace_ = &trace;
  taken_before_ = std::exchange(taken_, {});
  for (const Op& op : trace.ops) {
    if (op.id <= last.ops.last) want_all(op.inputs);
  }
  for (const Value& value : trace.values) {
    if (value.id > last.values.last) break;
    want(value.digest.lender);
    for (const ValueId source : value.sources) want(source);
  }
  for (const Mark& mark : trace.marks) {
    if (mark.after_op > last.ops.last) break;
    want(mark.value);
    want(mark.subject);
  }
  // From the latest down, so that a stretch is opened once.
  while (!wanted_.empty()) take_value(wanted_.extract(std::prev(wanted_.end())).value());
  seen_ops_.clear();
  opened_.clear();
  taken_before_.clear();
  return taken_;
}

void Origins::want(ValueId id) {
  if (id != 0 && trace_->find_value(id) == nullptr && !taken_.contains({Value::kType, id})) wanted_.insert(id);
}

void Origins::want_all(std::span<const Port> ports) {
  for (const Port& port : ports) want(port.value);
}

void Origins::take_value(ValueId id) {
  const auto stretch = survey_.stretch_of(&Stretch::values, id);
  const bool is_known = taken_before_.contains({Value::kType, id});
  const std::string* const fields = take(Value::kType, id, stretch);
  if (fields == nullptr) return;
  std::pmr::monotonic_buffer_resource scratch;
  Value value = Decoder(*fields, &scratch).record<Value>();
  if (const std::string* late = take(LateDigest::kType, id, is_known ? std::nullopt : stretch))
    value.digest = Decoder(*late, &scratch).record<LateDigest>().digest;
  const bool has_digest = !value.digest.encoded.empty();
  if (has_digest && decode_digest_counts(value.digest.encoded).nonfinite() == 0) return;
  want(value.digest.lender);
  for (const ValueId source : value.sources) want(source);
  // Results without statistics would lead back through the whole run.
  if (depth_ == Depth::kBirths) take_op(value.op, has_digest && value.origin != Origin::kView);
}

void Origins::take_op(OpId id, bool with_inputs) {
  // A foreach op is asked for by each of its results.
  if (trace_->find_op(id) != nullptr || !seen_ops_.emplace(id, with_inputs).second) return;
  const auto stretch = survey_.stretch_of(&Stretch::ops, id);
  const bool is_known = taken_before_.contains({Op::kType, id});
  const std::string* const fields = take(Op::kType, id, stretch);
  if (fields == nullptr) return;
  std::pmr::monotonic_buffer_resource scratch;
  const Op op = Decoder(*fields, &scratch).record<Op>();
  if (with_inputs) want_all(op.inputs);
  if (op.node != 0) take(Node::kType, op.node, is_known ? std::nullopt : stretch);
}

// Without a stretch, only if it has been fetched already.
const std::string* Origins::take(RecordType type, std::uint64_t id, std::optional<std::size_t> stretch) {
  const std::pair key(type, id);
  if (const auto found = taken_.find(key); found != taken_.end()) return &found->second;
  const LooseRecords& records = taken_before_.contains(key) || !stretch ? taken_before_ : records_of(*stretch);
  const auto found = records.find(key);
  return found == records.end() ? nullptr : &taken_.insert(*found).first->second;
}

const LooseRecords& Origins::records_of(std::size_t stretch) {
  constexpr std::size_t kMostOpen = 2;
  if (const auto found = opened_.find(stretch); found != opened_.end()) return found->second;
  if (opened_.size() == kMostOpen) opened_.erase(std::prev(opened_.end()));
  LooseRecords& records = opened_[stretch];
  for (const FileSpan& span : survey_.stretches()[stretch].spans) {
    // A running job deletes old files to stay within its size.
    if (std::error_code ignored; std::filesystem::exists(span.path, ignored)) load_loose_records(span, records);
  }
  return records;
}

}  // namespace opscope
