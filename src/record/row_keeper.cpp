#include "record/row_keeper.h"

#include "ops/op_meaning.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace opscope {
namespace {

constexpr std::uint64_t kMostRowBytes = 64 << 20;
constexpr std::uint64_t kShareOfMaxSize = 16;
constexpr std::array<std::uint64_t, 3> kEighthsOfBudget{3, 4, 1};
constexpr std::array<std::uint64_t, 3> kMostRowsOfTensor{256, 1024, device::kMostRows};
constexpr std::uint64_t kRowsForRecord = 1;  // what a record takes beside its rows

bool has_rows(const adapter::Tensor& tensor) {
  const bool is_real = is_floating(tensor.dtype) && tensor.dtype != DType::kComplex32 &&
                       tensor.dtype != DType::kComplex64 && tensor.dtype != DType::kComplex128;
  return is_real && tensor.rank != 0 && tensor.dense_rank == 0 && !tensor.is_in_flight &&
         tensor.shape[tensor.rank - 1] != 0;
}

}  // namespace

RowKeeper::RowKeeper(std::uint64_t steps, std::uint64_t max_bytes, TraceWriter& writer, ValueTracker& values,
                     DeviceQueue& devices, ParallelFor parallel_for)
    : writer_(writer), values_(values), devices_(devices), parallel_for_(parallel_for), steps_left_(steps) {
  const std::uint64_t rows = std::min(kMostRowBytes, max_bytes / kShareOfMaxSize) / sizeof(RowSketch);
  for (std::size_t tier = 0; tier < kTiers; ++tier) rows_left_[tier] = rows / 8 * kEighthsOfBudget[tier];
}

// For a model that is a function of plain tensors. An index of one axis picks samples, and one of two picks tokens.
bool RowKeeper::may_apply_weight(const OpenOp& op, const adapter::OpType& type) {
  const auto [entry, is_new] = traits_.try_emplace(op.record.type);
  if (is_new) entry->second = meaning_of(type.name).traits;
  return (entry->second & kAppliesWeight) != 0 && op.tensors.size() > 1 &&
         ((entry->second & kMoves) == 0 || (op.tensors[0].rank == 2 && op.tensors[1].rank == 2));
}

void RowKeeper::begin_op(OpenOp& op, const adapter::OpType& type) {
  op.read_contents = {};
  for (std::size_t i = 0; i < op.tensors.size(); ++i) {
    const adapter::Tensor& tensor = op.tensors[i];
    if (!reads(op.inputs[i].access)) continue;
    const Contents contents = values_.history(tensor).contents;
    if (contents == Contents::kOther && tensor.rank == 0) continue;
    op.read_contents[static_cast<std::size_t>(contents)] = true;
    // Such as the queries within a fused projection. The rows of a transposed view would run across tokens.
    if (is_activation(contents) && tensor.rank != 0 && tensor.strides != nullptr &&
        tensor.strides[tensor.rank - 1] == 1)
      keep(tensor, op.inputs[i].value, kInner, op.record.step);
  }
  op.may_apply_weight = !knows_weights_ && may_apply_weight(op, type);
}

void RowKeeper::end_op(const OpenOp& op, std::span<const adapter::Tensor> outputs) {
  const auto [reads_other, reads_product, reads_weights, reads_activation] = op.read_contents;
  knows_weights_ |= reads_weights;
  const bool is_product = !knows_weights_ && (reads_product || (op.may_apply_weight && !is_kernel(op.kind)));
  const Contents contents = reads_activation || (reads_weights && (reads_other || reads_product))
                                ? Contents::kActivation
                            : reads_weights ? Contents::kWeights
                            : is_product    ? Contents::kProduct
                                            : Contents::kOther;
  const Tier tier = reads_activation || (is_product && reads_product) ? kInner : kEdgeOfModel;
  if (contents == Contents::kOther) return;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const adapter::Tensor& output = outputs[i];
    // On a device, a kernel's "result" may be a raw input that it has only read.
    const bool is_certain = !is_kernel(op.kind) || op.rewrites[i].is_certain;
    if (!is_activation(values_.note_contents(output, is_certain ? contents : Contents::kOther))) continue;
    if (output.is_on_device) device_writes_[output.storage] = {op.record.id, devices_.current_stream(output.device)};
    if (i == 0 || is_kernel(op.kind) || op.kind == OpKind::kContainer)
      keep(output, op.outputs[i].value, tier, op.record.step);
  }
}

void RowKeeper::note_return(const adapter::Tensor& tensor, ValueId value, bool is_outermost, std::uint64_t step) {
  if (!is_activation(values_.history(tensor).contents)) return;
  // It may be the caller that waits for the other stream.
  if (tensor.is_on_device && device_write(tensor).stream != devices_.current_stream(tensor.device)) return;
  keep(tensor, value, is_outermost ? kEdgeOfModel : kModuleOutput, step);
}

void RowKeeper::keep(const adapter::Tensor& tensor, ValueId value, Tier tier, std::uint64_t step) {
  if (!is_on(step)) return;
  enter_step(step);
  const bool can_sketch = has_rows(tensor) && (!tensor.is_on_device || devices_.can_sketch_rows());
  const auto elements = can_sketch ? elements_anywhere(tensor) : std::nullopt;
  if (!elements || values_.is_pending(tensor) || values_.is_blank(tensor)) return;
  const auto shape = elements->shape;
  const auto all = std::accumulate(shape.begin(), shape.end() - 1, std::uint64_t{1}, std::multiplies());
  const std::uint64_t count = std::min(all, kMostRowsOfTensor[tier]);
  // A view that only regroups the leading axes has the same rows, and so has a permutation of them, in another order.
  const OpId write = std::max(values_.history(tensor).last_write, device_write(tensor).op);
  std::uint64_t key = mix_hash(write, reinterpret_cast<std::uintptr_t>(elements->data));
  key = mix_hash(mix_hash(key, all), static_cast<std::uint64_t>(shape.back()));
  const auto kept = kept_.find(key);
  if (count <= (kept == kept_.end() ? 0 : kept->second) || !take_from_budget(tier, count, step)) return;
  kept_[key] = count;
  if (tensor.is_on_device) {
    devices_.start_rows(*elements, count, tensor.device, std::bind_front(&RowKeeper::store, this, value));
    return;
  }
  sketches_.resize(count);
  sketch_rows(*elements, sketches_, parallel_for_);
  store(value, sketches_);
}

// A step counts even if the budget leaves it no rows, so that later ones cost nothing.
void RowKeeper::enter_step(std::uint64_t step) {
  if (step_ == step) return;
  step_ = step;
  --steps_left_;
  kept_.clear();
}

RowKeeper::DeviceWrite RowKeeper::device_write(const adapter::Tensor& tensor) const {
  const auto found = tensor.is_on_device ? device_writes_.find(tensor.storage) : device_writes_.end();
  return found == device_writes_.end() ? DeviceWrite{} : found->second;
}

bool RowKeeper::take_from_budget(Tier tier, std::uint64_t count, std::uint64_t step) {
  if (count + kRowsForRecord > rows_left_[tier]) {
    if (!std::exchange(is_cut_, true)) writer_.add(Property{"rows_cut", std::to_string(step)});
    return false;
  }
  rows_left_[tier] -= count + kRowsForRecord;
  return true;
}

void RowKeeper::store(ValueId value, std::span<const RowSketch> sketches) {
  writer_.add(Rows{value, {reinterpret_cast<const char*>(sketches.data()), sketches.size_bytes()}});
}

}  // namespace opscope
