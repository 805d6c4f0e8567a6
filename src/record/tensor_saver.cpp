#include "record/tensor_saver.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"
#include "digest/elements.h"
#include "record/value_tracker.h"

namespace opscope {

TensorSaver::TensorSaver(const SaveRequest& request, std::uint64_t max_bytes, TraceWriter& writer,
                         const Symbols& symbols)
    : patterns_(request.patterns.begin(), request.patterns.end()),
      request_(request),
      max_bytes_(max_bytes),
      writer_(writer),
      symbols_(symbols) {}

void TensorSaver::begin_op(OpenOp& op, const adapter::OpType& type) {
  op.saved.clear();
  op.saved_type = is_wanted(op.record, type) ? &type : nullptr;
  if (op.saved_type == nullptr) return;
  for (const adapter::Tensor& tensor : op.tensors) keep(op, reads(tensor.access) ? "in" : "", tensor);
}

void TensorSaver::end_op(OpenOp& op, const adapter::OpEnd& end) {
  if (op.saved_type == nullptr) return;
  for (const adapter::Tensor& tensor : std::span(end.outputs, end.output_count)) keep(op, "out", tensor);
  std::vector<WholeTensor> tensors = std::move(op.saved);
  for (std::size_t i = 0; i < tensors.size(); ++i)
    tensors[i].value = (i < op.tensors.size() ? op.inputs[i] : op.outputs[i - op.tensors.size()]).value;
  std::erase_if(tensors, [](const WholeTensor& tensor) { return tensor.name.empty(); });
  if (tensors.empty()) return;
  writer_.commit();  // which makes the folder
  try {
    if (bytes_ > max_bytes_)
      throw Error(fmt::format("they would take more than {}, which --max-size raises", size_text(max_bytes_)));
    save_tensors(writer_.folder(), op.record.id, op.saved_type->name, tensors);
    has_saved_ = true;
  } catch (const Error& error) {
    tell(fmt::format("no tensors are saved from step {} on: {}", op.record.step, error.what()));
    patterns_.clear();
  }
}

void TensorSaver::finish() {
  if (!is_on() || has_saved_ || writer_.folder().empty()) return;
  tell(fmt::format("no tensor was saved: no recorded op on the CPU{} fits {}",
                   request_.steps.is_everything() ? "" : " in steps " + request_.steps.text(),
                   fmt::join(request_.patterns, " or ")));
}

bool TensorSaver::is_wanted(const Op& op, const adapter::OpType& type) {
  if (!request_.steps.contains(op.step) || type.kind == OpKind::kAllocate) return false;
  const auto [known, is_new] = wanted_.try_emplace({op.type, op.stack, op.module});
  if (is_new) {
    std::vector<OpNames::Line> lines;
    for (StackId id = op.stack; id != 0; id = symbols_.stack_of(id).caller) {
      const Frame& frame = symbols_.frame_of(symbols_.stack_of(id).frame);
      lines.push_back({symbols_.text_of(frame.file), frame.line});
    }
    const Module& module = symbols_.module_of(op.module);
    const OpNames names{type.name, symbols_.text_of(module.path), symbols_.text_of(module.root_type), lines};
    known->second = std::ranges::any_of(patterns_, [&](const OpPattern& pattern) { return pattern.matches(names); });
  }
  return known->second;
}

// Each tensor gets an entry, so that entries line up with the op's ports. One without a name is left out in the end.
void TensorSaver::keep(OpenOp& op, std::string_view prefix, const adapter::Tensor& tensor) {
  WholeTensor& whole = op.saved.emplace_back();
  const auto elements = elements_of(tensor);
  if (prefix.empty() || !elements || tensor.is_in_flight || tensor.slot >= op.saved_type->slot_count) return;
  whole = {.name = fmt::format("{}.{}", prefix, op.saved_type->slots[tensor.slot]),
           .dtype = tensor.dtype,
           .shape{elements->shape.begin(), elements->shape.end()}};
  if (tensor.item != 0) whole.name += fmt::format(".{}", tensor.item - 1);
  if (std::ranges::count(op.saved, whole.name, &WholeTensor::name) > 1)
    whole.name += fmt::format(".{}", op.saved.size());
  // Counted first, since a broadcast tensor may be far larger than its memory.
  auto size = static_cast<double>(traits(tensor.dtype).bytes);
  for (const std::int64_t length : whole.shape) size *= static_cast<double>(length);
  bytes_ += static_cast<std::uint64_t>(std::min(size, 1e18));
  if (bytes_ <= max_bytes_) whole.bytes = dense_bytes(*elements);
}

void TensorSaver::tell(const std::string& message) {
  warn(message);
  writer_.add(Notice{message});
}

}  // namespace opscope
