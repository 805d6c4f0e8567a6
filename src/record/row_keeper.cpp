#include "record/row_keeper.h"

#include <algorithm>
#include <numeric>

namespace opscope {
namespace {

constexpr std::uint64_t kMostRowBytes = 64 << 20;
constexpr std::uint64_t kShareOfMaxSize = 16;
constexpr std::array<std::uint64_t, 3> kEighthsOfBudget{3, 4, 1};
constexpr std::array<std::uint64_t, 3> kMostRowsOfTensor{256, 1024, 16384};
constexpr std::uint64_t kRowsForRecord = 1;  // what a record takes beside its rows

bool has_rows(const adapter::Tensor& tensor) {
  const bool is_real = is_floating(tensor.dtype) && tensor.dtype != DType::kComplex32 &&
                       tensor.dtype != DType::kComplex64 && tensor.dtype != DType::kComplex128;
  return is_real && tensor.rank != 0 && tensor.dense_rank == 0 && !tensor.is_in_flight &&
         tensor.shape[tensor.rank - 1] != 0;
}

}  // namespace

RowKeeper::RowKeeper(std::uint64_t steps, std::uint64_t max_bytes, TraceWriter& writer, ValueTracker& values)
    : writer_(writer), values_(values), steps_left_(steps) {
  const std::uint64_t rows = std::min(kMostRowBytes, max_bytes / kShareOfMaxSize) / sizeof(RowSketch);
  for (std::size_t tier = 0; tier < kTiers; ++tier) rows_left_[tier] = rows / 8 * kEighthsOfBudget[tier];
}

void RowKeeper::begin_op(OpenOp& op) {
  op.read_contents = {};
  for (std::size_t i = 0; i < op.tensors.size(); ++i) {
    const adapter::Tensor& tensor = op.tensors[i];
    if (!reads(op.inputs[i].access)) continue;
    const Contents contents = values_.history(tensor).contents;
    if (contents == Contents::kOther && tensor.rank == 0) continue;
    op.read_contents[static_cast<std::size_t>(contents)] = true;
    // Such as the queries within a fused projection. The rows of a transposed view would run across tokens.
    if (contents == Contents::kActivation && tensor.rank != 0 && tensor.strides != nullptr &&
        tensor.strides[tensor.rank - 1] == 1)
      keep(tensor, op.inputs[i].value, kInner, op.record.step);
  }
}

void RowKeeper::end_op(const OpenOp& op, std::span<const adapter::Tensor> outputs) {
  const auto [reads_other, reads_weights, reads_activation] = op.read_contents;
  const Contents contents = reads_activation || (reads_weights && reads_other) ? Contents::kActivation
                            : reads_weights                                    ? Contents::kWeights
                                                                               : Contents::kOther;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (contents == Contents::kOther || values_.note_contents(outputs[i], contents) != Contents::kActivation) continue;
    if (i == 0 || is_kernel(op.kind) || op.kind == OpKind::kContainer)
      keep(outputs[i], op.outputs[i].value, reads_activation ? kInner : kEdgeOfModel, op.record.step);
  }
}

void RowKeeper::note_return(const adapter::Tensor& tensor, ValueId value, bool is_outermost, std::uint64_t step) {
  if (values_.history(tensor).contents == Contents::kActivation)
    keep(tensor, value, is_outermost ? kEdgeOfModel : kModuleOutput, step);
}

void RowKeeper::keep(const adapter::Tensor& tensor, ValueId value, Tier tier, std::uint64_t step) {
  const auto elements = has_rows(tensor) ? elements_of(tensor) : std::nullopt;
  if (!elements || !is_on(step) || values_.is_pending(tensor) || values_.is_blank(tensor)) return;
  const auto shape = elements->shape;
  const auto all = std::accumulate(shape.begin(), shape.end() - 1, std::uint64_t{1}, std::multiplies());
  const std::uint64_t count = std::min(all, kMostRowsOfTensor[tier]);
  if (count == 0 || count + kRowsForRecord > rows_left_[tier]) return;
  if (step_ != step) {
    step_ = step;
    --steps_left_;
    kept_.clear();
  }
  // A view that only regroups the leading axes has the same rows, and so has a permutation of them, in another order.
  std::uint64_t key = mix_hash(values_.history(tensor).last_write, reinterpret_cast<std::uintptr_t>(elements->data));
  key = mix_hash(mix_hash(key, all), static_cast<std::uint64_t>(shape.back()));
  std::uint64_t& kept = kept_[key];
  if (kept >= count) return;
  kept = count;
  rows_left_[tier] -= count + kRowsForRecord;
  sketches_.resize(count);
  sketch_rows(*elements, sketches_);
  writer_.add(Rows{value, {reinterpret_cast<const char*>(sketches_.data()), count * sizeof(RowSketch)}});
}

}  // namespace opscope
