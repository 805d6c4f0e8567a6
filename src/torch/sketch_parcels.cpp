#include "sketch_parcels.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "opscope/device_rows.h"

namespace opscope::torch_adapter {

void SketchParcels::send(std::uint64_t ticket, const at::Tensor& sketches) {
  const std::int64_t rows = sketches.size(0);
  const std::int64_t used = copies_.empty() ? device::kMostRows : copies_.back().first_row + copies_.back().rows;
  const Copy copy = used + rows <= device::kMostRows ? Copy{ticket, copies_.back().parcel, used, rows}
                                                     : Copy{ticket, spare_parcel(sketches.device()), 0, rows};
  copy.parcel.narrow(0, copy.first_row, rows).copy_(sketches, true);
  copies_.push_back(copy);
}

bool SketchParcels::take(std::uint64_t ticket, float* sums) {
  while (!copies_.empty() && copies_.front().ticket < ticket) drop_oldest();
  if (copies_.empty() || copies_.front().ticket != ticket) return false;
  const Copy& copy = copies_.front();
  const float* const first = copy.parcel.const_data_ptr<float>() + copy.first_row * device::kRowSums;
  std::copy_n(first, copy.rows * device::kRowSums, sums);
  drop_oldest();
  return true;
}

at::Tensor SketchParcels::spare_parcel(c10::Device place) {
  if (spare_.empty())
    return at::empty({device::kMostRows, device::kRowSums}, at::dtype(at::kFloat).pinned_memory(!place.is_cpu()));
  at::Tensor parcel = std::move(spare_.back());
  spare_.pop_back();
  return parcel;
}

void SketchParcels::drop_oldest() {
  if (copies_.size() == 1 || copies_[1].first_row == 0) spare_.push_back(copies_.front().parcel);
  copies_.pop_front();
}

}  // namespace opscope::torch_adapter
