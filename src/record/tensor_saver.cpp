#include "record/tensor_saver.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"
#include "digest/elements.h"
#include "record/host_tensor.h"

namespace opscope {
namespace {

std::uint64_t size_of(const adapter::Tensor& tensor) {
  auto size = static_cast<double>(traits(tensor.dtype).bytes);
  for (const std::int64_t length : std::span(tensor.shape, tensor.rank)) size *= static_cast<double>(length);
  return static_cast<std::uint64_t>(std::min(size, 1e15));
}

}  // namespace

TensorSaver::TensorSaver(const SaveRequest& request, std::uint64_t max_bytes, TraceWriter& writer,
                         const Symbols& symbols, const adapter::Devices& devices)
    : patterns_(request.patterns.begin(), request.patterns.end()),
      request_(request),
      max_bytes_(max_bytes),
      writer_(writer),
      symbols_(symbols),
      devices_(request.births ? &devices : nullptr),
      saves_births_(request.births) {}

void TensorSaver::begin_op(OpenOp& op, const adapter::OpType& type) {
  op.saved.clear();
  const bool is_chosen = is_wanted(op.record, type);
  op.is_saved_if_bad = !is_chosen && saves_births_ && !op.inputs_have_nan && op.kind != OpKind::kView;
  op.saved_type = is_chosen || op.is_saved_if_bad ? &type : nullptr;
  if (op.saved_type == nullptr) return;
  // Each tensor gets an entry, so that entries line up with the op's ports. One without a name is left out in the end.
  op.saved.resize(op.tensors.size());
  for (std::size_t i = 0; i < op.tensors.size(); ++i) {
    if (is_chosen ? reads(op.tensors[i].access) : op.tensors[i].access == Access::kUpdate)
      keep(op, i, "in", op.tensors[i]);
  }
}

void TensorSaver::end_op(OpenOp& op, const adapter::OpEnd& end, Mishap mishap) {
  if (op.saved_type == nullptr) return;
  if (op.is_saved_if_bad && (end.inputs_are_gone || !is_worth_saving(op, mishap))) {
    for (std::size_t i = 0; i < op.saved.size(); ++i) bytes_ -= op.saved[i].name.empty() ? 0 : size_of(op.tensors[i]);
    op.saved.clear();
    return;
  }
  for (std::size_t i = 0; op.is_saved_if_bad && i < op.tensors.size(); ++i) {
    if (op.tensors[i].access == Access::kRead) keep(op, i, "in", op.tensors[i]);
  }
  op.saved.resize(op.tensors.size() + end.output_count);
  for (std::size_t i = 0; i < end.output_count; ++i) keep(op, op.tensors.size() + i, "out", end.outputs[i]);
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
    saves_births_ = false;
  }
}

void TensorSaver::finish() {
  if (patterns_.empty() || has_saved_ || writer_.folder().empty()) return;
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

// The layers of a model share their lines, and a mask passes through all of them.
bool TensorSaver::is_worth_saving(const OpenOp& op, Mishap mishap) {
  constexpr int kMostOfOneLine = 4;
  constexpr std::uint64_t kShareOfMasks = 64;
  std::uint64_t size = 0;
  for (const adapter::Tensor& tensor : op.tensors) size += size_of(tensor);
  if (mishap == Mishap::kNone || (mishap == Mishap::kInfPassedOn && size > max_bytes_ / kShareOfMasks)) return false;
  return ++mishaps_[{op.record.type, op.record.stack, mishap}] <= kMostOfOneLine;
}

void TensorSaver::keep(OpenOp& op, std::size_t place, std::string_view prefix, const adapter::Tensor& tensor) {
  if (tensor.slot >= op.saved_type->slot_count) return;
  const HostTensor host(tensor, devices_);
  const auto& elements = host.elements();
  if (!elements) return;
  WholeTensor& whole = op.saved[place];
  whole = {.name = fmt::format("{}.{}", prefix, op.saved_type->slots[tensor.slot]),
           .dtype = tensor.dtype,
           .shape{elements->shape.begin(), elements->shape.end()}};
  if (tensor.item != 0) whole.name += fmt::format(".{}", tensor.item - 1);
  if (std::ranges::count(op.saved, whole.name, &WholeTensor::name) > 1) whole.name += fmt::format(".{}", place + 1);
  // Counted first, since a broadcast tensor may be far larger than its memory.
  bytes_ += size_of(tensor);
  if (bytes_ <= max_bytes_) whole.bytes = dense_bytes(*elements);
}

void TensorSaver::tell(const std::string& message) {
  warn(message);
  writer_.add(Notice{message});
}

}  // namespace opscope
