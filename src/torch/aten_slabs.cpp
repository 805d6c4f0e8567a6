#include "aten_slabs.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <span>

namespace opscope::torch_adapter {
namespace {

std::int64_t numbers_along(std::span<const device::JointAxis> axes) {
  std::int64_t count = 1;
  for (const device::JointAxis& axis : axes) count *= axis.size;
  return count;
}

// Into slabs of at most `most` numbers, and on average of more than half as many.
void cut_slab(const Slab& whole, std::int64_t most, std::vector<Slab>& slabs) {
  if (whole.count() <= most) {
    slabs.push_back(whole);
    return;
  }
  const device::JointAxis outer = whole.axes.back();
  const std::int64_t step = std::max<std::int64_t>(most / (whole.count() / outer.size), 1);
  for (std::int64_t first = 0; first < outer.size; first += step) {
    Slab slab = whole;
    slab.data += first * outer.memory_stride * whole.bytes;
    slab.first_index += first * outer.index_stride;
    slab.axes.back().size = std::min<std::int64_t>(step, outer.size - first);
    if (slab.axes.back().size == 1) slab.axes.pop_back();
    cut_slab(slab, most, slabs);
  }
}

}  // namespace

std::int64_t Slab::count() const { return numbers_along(axes); }

std::size_t Slab::run_axes() const {
  std::size_t inner = 0;
  while (inner < axes.size() && axes[inner].index_stride == numbers_along(std::span(axes).first(inner))) ++inner;
  return inner;
}

std::int64_t Slab::run_length() const { return numbers_along(std::span(axes).first(run_axes())); }

std::int64_t Slab::period() const { return std::max(device::kGroupSize, 4 * device::kLineWords / bytes); }

bool Slab::runs_are_in_phase() const {
  return std::ranges::all_of(std::span(axes).subspan(run_axes()),
                             [&](const device::JointAxis& axis) { return axis.index_stride % period() == 0; });
}

std::int64_t Slab::padded_length() const {
  const std::int64_t most_before = runs_are_in_phase() ? first_index % period() : period() - 1;
  return (most_before + run_length() + period() - 1) / period() * period();
}

at::Tensor Slab::bits(c10::Device place) const {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  for (const device::JointAxis& axis : axes) {
    sizes.insert(sizes.begin(), axis.size);
    strides.insert(strides.begin(), axis.memory_stride);
  }
  const at::ScalarType type = bytes == 8 ? at::kLong : bytes == 4 ? at::kInt : bytes == 2 ? at::kShort : at::kChar;
  return at::for_blob(const_cast<char*>(data), sizes)
      .strides(strides)
      .options(at::device(place).dtype(type))
      .target_device(place)
      .make_tensor();
}

std::vector<Slab> slabs_of(const device::Job& job) {
  // A slab's temporaries take about 16 bytes for each number, padding included, and its counts are summed in 32 bits.
  constexpr std::int64_t kSmallEnough = 1 << 22;
  constexpr std::int64_t kLargest = 1 << 30;
  constexpr std::int64_t kShare = 16;
  const device::JointAxes joint = device::joint_axes(job);
  const Slab whole{static_cast<const char*>(job.data), job.bytes, job.first_index,
                   std::vector(joint.axes, joint.axes + joint.count)};
  const std::int64_t small_enough = kSmallEnough / (whole.padded_length() / whole.run_length());
  const std::int64_t share = (whole.count() / kShare / whole.period() + 1) * whole.period();
  std::vector<Slab> slabs;
  cut_slab(whole, std::clamp(share, small_enough, kLargest), slabs);
  return slabs;
}

}  // namespace opscope::torch_adapter
