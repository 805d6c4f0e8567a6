#include "record/symbols.h"

#include "base/secret_names.h"
#include "ops/op_meaning.h"

namespace opscope {

Symbols::Symbols(TraceWriter& writer, const Selection& selection)
    : writer_(writer), selection_(selection), selected_modules_{selection.modules.admits_module("")} {}

TextId Symbols::text(std::string_view bytes, TextKind kind) {
  if (bytes.empty()) return 0;
  if (const auto known = texts_.find(bytes); known != texts_.end()) return known->second;
  const auto id = static_cast<TextId>(texts_.size() + 1);
  const std::string& stored = text_list_.emplace_back(writer_.add_text(id, bytes, kind));
  texts_.emplace(stored == bytes ? stored : unmasked_texts_.emplace_back(bytes), id);
  return id;
}

FrameId Symbols::frame(const FrameDescription& description) {
  const FrameId no_grad = description.no_grad_line == 0
                              ? 0
                              : frame({description.file, description.function, description.no_grad_line,
                                       description.no_grad_source, description.owner});
  const Frame known{static_cast<FrameId>(frames_.size() + 1),
                    text(description.file),
                    text(description.function),
                    description.line,
                    text(description.source, TextKind::kCode),
                    description.owner,
                    no_grad};
  const auto [entry, is_new] = frames_.try_emplace({known.file, known.function, known.line, known.source}, known.id);
  if (is_new) writer_.add(frame_list_.emplace_back(known));
  return entry->second;
}

StackId Symbols::stack(StackId caller, FrameId frame) {
  const auto [entry, is_new] = stacks_.try_emplace(std::uint64_t{caller} << 32 | frame, stacks_.size() + 1);
  if (is_new) writer_.add(stack_list_.emplace_back(Stack{entry->second, caller, frame}));
  return entry->second;
}

ModuleId Symbols::module(const ModuleDescription& description) {
  const auto [entry, is_new] = modules_.try_emplace(description, modules_.size() + 1);
  if (is_new) {
    module_list_.push_back({entry->second, text(description.path), text(description.type), text(description.root_type),
                            description.root_has_parameters, description.is_unregistered});
    writer_.add(module_list_.back());
    selected_modules_.push_back(selection_.modules.admits_module(description.path, description.root_type));
  }
  return entry->second;
}

TextId Symbols::argument_text(const char* slot, std::string_view value) {
  const auto [entry, is_new] = slot_is_secret_.try_emplace(slot);
  if (is_new) entry.value() = classify_name(slot) != SecretName::kNone;
  return entry->second ? text(mask_named_value(slot, value)) : text(value, TextKind::kProse);
}

Symbols::KnownOpType Symbols::op_type(const adapter::OpType& type) {
  if (const auto found = op_types_.find(&type); found != op_types_.end()) return found->second;
  const KnownOpType known{static_cast<OpTypeId>(op_types_.size() + 1), selection_.ops.admits_op(type.name),
                          type.kind == OpKind::kCompute && meaning_of(type.name).has(kReadsPart)};
  std::vector<TextId> slots(type.slot_count);
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i] = text(type.slots[i]);
  writer_.add(OpType{known.id, text(type.name), type.kind, slots});
  op_types_.emplace(&type, known);
  return known;
}

const Geometry& Symbols::geometry(const adapter::Tensor& tensor) {
  Geometry& geometry = geometries_.intern(tensor);
  if (geometry.id == 0) {
    geometry.id = ++last_layout_;
    writer_.add(Layout{geometry.id,
                       geometry.dtype,
                       text(geometry.device),
                       text(geometry.special),
                       geometry.shape,
                       geometry.strides,
                       {},
                       {},
                       geometry.dense_shape});
  }
  return geometry;
}

LayoutId Symbols::shard_layout(const Geometry& geometry, const Shard& shard) {
  const auto [entry, is_new] = shard_layouts_.try_emplace({geometry.id, shard}, last_layout_ + 1);
  if (is_new) {
    writer_.add(Layout{++last_layout_, geometry.dtype, text(geometry.device), text(geometry.special), geometry.shape,
                       geometry.strides, shard.global_shape, shard.global_offset});
  }
  return entry->second;
}

}  // namespace opscope
