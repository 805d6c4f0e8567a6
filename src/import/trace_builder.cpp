#include "import/trace_builder.h"

#include "trace/digest_codec.h"
#include "trace/trace_secrets.h"

namespace opscope {
namespace {

// The id of the table's entry for a key, which make(id) supplies the first time.
template <class Ids, class Entry>
std::uint32_t intern(Ids& ids, typename Ids::key_type key, std::vector<Entry>& table, const auto& make) {
  const auto [entry, is_new] = ids.try_emplace(std::move(key), static_cast<std::uint32_t>(table.size()));
  if (is_new) table.push_back(make(entry->second));
  return entry->second;
}

OpKind kind_of(const OpMeaning& meaning) {
  if (meaning.has(kAllocates)) return OpKind::kAllocate;
  return meaning.has(kDraws) && !meaning.has(kGradientOf) ? OpKind::kRandom : OpKind::kCompute;
}

}  // namespace

TraceBuilder::TraceBuilder(std::string_view format, const std::filesystem::path& source, std::uint32_t rank) {
  trace_.folder = source;
  trace_.rank = rank;
  trace_.properties["imported"] = keep_text(format);
}

std::string_view TraceBuilder::keep_text(std::string_view bytes) {
  const auto copy = keep(std::span(bytes));
  return {copy.data(), copy.size()};
}

TextId TraceBuilder::text(std::string_view bytes) {
  if (const auto found = texts_.find(bytes); found != texts_.end()) return found->second;
  const std::string_view copy = keep_text(bytes);
  return intern(texts_, copy, trace_.texts, [&](TextId id) { return Text{id, copy}; });
}

ModuleId TraceBuilder::module(std::string_view path, std::string_view type) {
  const std::pair key{text(path), text(type)};
  return intern(modules_, key, trace_.modules, [&](ModuleId id) { return Module{id, key.first, key.second}; });
}

StackId TraceBuilder::stack(StackId caller, Frame frame) {
  const FrameId frame_id = intern(frames_, {frame.file, frame.function, frame.line}, trace_.frames, [&](FrameId id) {
    frame.id = id;
    return frame;
  });
  return intern(stacks_, {caller, frame_id}, trace_.stacks, [&](StackId id) { return Stack{id, caller, frame_id}; });
}

OpTypeId TraceBuilder::op_type(std::string_view name, std::span<const TextId> slots, bool is_container) {
  const TextId name_id = text(name);
  return intern(op_types_, {name_id, {slots.begin(), slots.end()}}, trace_.op_types, [&](OpTypeId id) {
    const OpMeaning& meaning = trace_.op_meanings.emplace_back(meaning_of_foreign(trace_.text(name_id)));
    return OpType{id, name_id, is_container ? OpKind::kContainer : kind_of(meaning), keep(slots)};
  });
}

LayoutId TraceBuilder::layout(const ImportedTensor& tensor) {
  const TextId device = text(tensor.device);
  return intern(layouts_, {tensor.dtype, device, {tensor.shape.begin(), tensor.shape.end()}}, trace_.layouts,
                [&](LayoutId id) {
                  return Layout{.id = id, .dtype = tensor.dtype, .device = device, .shape = keep(tensor.shape)};
                });
}

ValueId TraceBuilder::add_value(const ImportedTensor& tensor, bool is_output) {
  // Labels hang on storages, which dumps do not identify: tensors of one name share one.
  const TextId name = text(tensor.name);
  if (name != 0 && !trace_.labels.contains(name)) {
    trace_.labels[name].push_back({.storage = name, .end_byte = 1, .name = name});
  }
  Value value{.id = trace_.values.size() + 1,
              .op = is_output ? trace_.ops.size() + 1 : 0,
              .storage = name != 0 ? name : tensor.identity,
              .layout = layout(tensor),
              .origin = is_output ? Origin::kComputed : Origin::kOutside};
  if (std::optional<Digest> digest = tensor.digest) {
    digest->is_brief = true;  // no dump has a sketch
    value.digest.encoded = keep_text(EncodedDigest(*digest).bytes());
  }
  trace_.values.push_back(value);
  return value.id;
}

void TraceBuilder::add_op(Op op) {
  op.id = trace_.ops.size() + 1;
  op.inputs = keep(op.inputs);
  op.outputs = keep(op.outputs);
  op.scalars = keep(op.scalars);
  trace_.ops.push_back(op);
}

Trace TraceBuilder::finish(Outcome outcome) && {
  for (const Op& op : trace_.ops) {
    if (trace_.step_ends.empty() || trace_.step_ends.back().step != op.step) trace_.step_ends.push_back({op.step});
  }
  trace_.ending = Ending{.outcome = outcome};
  mask_secrets_in(trace_);
  return std::move(trace_);
}

}  // namespace opscope
