// What the recorder notes so that a finding can name its samples: each batch, and where NaNs and Infs are born.
#include <algorithm>
#include <cmath>
#include <utility>

#include "digest/spots.h"
#include "record/host_tensor.h"
#include "record/recorder.h"

namespace opscope {
namespace {

std::vector<AxisRange> ranges_of(const AxisFlags& flags) {
  constexpr std::size_t kMostOfOneAxis = 64;
  std::vector<AxisRange> all;
  for (std::uint32_t axis = 0; axis < flags.size(); ++axis) {
    const std::size_t before = all.size();
    for (std::uint64_t index = 0; index < flags[axis].size(); ++index) {
      if (!flags[axis][index]) continue;
      if (all.size() == before || all.back().end != index) all.push_back({axis, index});
      all.back().end = index + 1;
    }
    if (all.size() - before > kMostOfOneAxis) all.resize(before);
  }
  return all;
}

bool has_real_elements(const adapter::Tensor& tensor) {
  return tensor.rank != 0 && tensor.dense_rank == 0 && is_floating(tensor.dtype) && !is_complex(tensor.dtype);
}

// Such as that of a mask.
bool has_nonfinite_number(const OpenOp& op) {
  return std::ranges::any_of(op.scalars, [](const Scalar& scalar) {
    return scalar.kind == ScalarKind::kReal && !std::isfinite(scalar.number());
  });
}

}  // namespace

void Recorder::note_batch(LoadedBatch batch, std::string_view dataset, std::span<void* const> tensors) {
  const std::vector<adapter::Tensor> described = describe_all(tensors);
  transact([&] {
    if (!observing_ || graphs_.is_capturing()) return;
    std::vector<ValueId> ids;
    ids.reserve(described.size());
    for (const adapter::Tensor& tensor : described) {
      const LiveValue value = values_.read(tensor, DigestNeed::kStatistics);
      ids.push_back(value.id);
      if (value.has_nan) add_spots(value.id, tensor, SpotKind::kNan);
      if (value.has_inf) add_spots(value.id, tensor, SpotKind::kInf);
      if (!value.is_nonfinite() && tensor.rank != 0 && std::cmp_equal(tensor.shape[0], batch.size))
        add_spots(value.id, tensor, SpotKind::kOutlier);
    }
    batch.step = clock_.step();
    batch.dataset = symbols_.text(dataset);
    batch.tensors = ids;
    writer_.add(batch);
    has_batches_ = true;
  });
}

Mishap Recorder::note_mishap(const OpenOp& op, const adapter::OpEnd& end) {
  constexpr int kMostOfOneLine = 8;
  if (op.kind == OpKind::kView || op.kind == OpKind::kAllocate || op.inputs_have_nan) return Mishap::kNone;
  if (options_.replay && !graphs_.is_capturing()) devices_.drain();
  Mishap mishap = Mishap::kNone;
  for (std::size_t i = 0; i < end.output_count; ++i) {
    const auto value = values_.find(end.outputs[i]);
    if (!value || !value->is_nonfinite()) continue;
    const bool is_birth = value->has_nan || (!op.inputs_have_inf && !has_nonfinite_number(op));
    mishap = std::max(mishap, is_birth ? Mishap::kBirth : Mishap::kInfPassedOn);
    const SpotKind kind = value->has_nan ? SpotKind::kNan : SpotKind::kInf;
    // A line that overflows in every step must not cost a second pass in every step.
    if (is_birth && (options_.replay || ++spotted_[{op.record.stack, kind}] <= kMostOfOneLine))
      add_spots(op.outputs[i].value, end.outputs[i], kind);
  }
  return mishap;
}

void Recorder::add_spots(ValueId value, const adapter::Tensor& tensor, SpotKind kind) {
  if (!has_real_elements(tensor)) return;
  const HostTensor host(tensor, devices_to_wait_for());
  const auto& elements = host.elements();
  if (!elements) return;
  const std::vector<AxisRange> ranges =
      ranges_of(kind == SpotKind::kOutlier ? AxisFlags{find_outliers(*elements, 0)}
                                           : find_nonfinite(*elements, kind == SpotKind::kNan));
  if (!ranges.empty()) writer_.add(Spots{value, kind, ranges});
}

}  // namespace opscope
