#include "digest/rows.h"

#include <algorithm>
#include <cstring>

#include "digest/gather.h"
#include "digest/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "digest/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "digest/decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {
namespace {

// A block is summed in float, and blocks in double.
constexpr std::size_t kBlockGroups = 64;
constexpr std::size_t kBlockColumns = kBlockGroups * kRowSketchSize;

struct NarrowedDouble {
  using Stored = double;
  static void widen(const double* HWY_RESTRICT from, std::size_t count, float* HWY_RESTRICT to) {
    for (std::size_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
  }
};

// The 16 running sums of whole groups.
class GroupSums {
 public:
  HWY_INLINE GroupSums() {
    for (auto& sum : sums_) sum = hn::Zero(Tag<float>());
  }

  template <typename Format>
  HWY_INLINE void add(const typename Format::Stored* group, std::uint32_t key) {
    const Tag<std::uint32_t> du;
    for (std::size_t i = 0; i < kVectors; ++i) {
      const auto to_top = hn::Sub(hn::Set(du, static_cast<std::uint32_t>(31 - i * kLanes<float>)), hn::Iota(du, 0));
      const auto signs = hn::BitCast(Tag<float>(), hn::And(hn::Shl(hn::Set(du, key), to_top), hn::Set(du, 1U << 31)));
      sums_[i] = hn::Add(sums_[i], hn::Xor(Format::load(group + i * kLanes<float>), signs));
    }
  }

  HWY_INLINE void store_with(const GroupSums& other, RowSketch& sketch) const {
    for (std::size_t i = 0; i < kVectors; ++i)
      hn::StoreU(hn::Add(sums_[i], other.sums_[i]), Tag<float>(), sketch.data() + i * kLanes<float>);
  }

 private:
  static constexpr std::size_t kVectors = kRowSketchSize / kLanes<float>;
  Vector<float> sums_[kVectors];
};

template <typename Format>
void sum_block(const std::byte* data, std::size_t count, const std::uint32_t* keys, RowSketch& sketch) {
  using Stored = typename Format::Stored;
  const auto* const numbers = reinterpret_cast<const Stored*>(data);
  const std::size_t groups = count / kRowSketchSize;
  // Two chains of additions overlap, and round less than one.
  GroupSums even;
  GroupSums odd;
  std::size_t group = 0;
  for (; group + 1 < groups; group += 2) {
    even.add<Format>(numbers + group * kRowSketchSize, keys[group]);
    odd.add<Format>(numbers + (group + 1) * kRowSketchSize, keys[group + 1]);
  }
  if (group < groups) even.add<Format>(numbers + group * kRowSketchSize, keys[group]);
  if (const std::size_t rest = count % kRowSketchSize; rest != 0) {
    Stored padded[kRowSketchSize] = {};
    std::memcpy(padded, numbers + count - rest, rest * sizeof(Stored));
    odd.add<Format>(padded, keys[groups]);
  }
  even.store_with(odd, sketch);
}

template <typename Format>
void widen_and_sum_block(const std::byte* data, std::size_t count, const std::uint32_t* keys, RowSketch& sketch) {
  using Stored = typename Format::Stored;
  const auto* const numbers = reinterpret_cast<const Stored*>(data);
  const std::size_t whole = count - count % kRowSketchSize;
  HWY_ALIGN float widened[kBlockColumns];
  Format::widen(numbers, whole, widened);
  if (whole != count) {
    Stored padded[kRowSketchSize] = {};
    std::memcpy(padded, numbers + whole, (count - whole) * sizeof(Stored));
    Format::widen(padded, kRowSketchSize, widened + whole);
  }
  sum_block<Native<float>>(reinterpret_cast<const std::byte*>(widened), count, keys, sketch);
}

using BlockSummer = void (*)(const std::byte* data, std::size_t count, const std::uint32_t* keys, RowSketch& sketch);

template <typename Format>
constexpr BlockSummer summer_for() {
  if constexpr (WidenedFirst<Format>) {
    return &widen_and_sum_block<Format>;
  } else {
    return &sum_block<Format>;
  }
}

BlockSummer summer_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return summer_for<NarrowedDouble>();
    case DType::kFloat16: return summer_for<Float16>();
    case DType::kBFloat16: return summer_for<BFloat16>();
    case DType::kFloat8E4M3: return summer_for<Float8E4M3>();
    case DType::kFloat8E5M2: return summer_for<Float8E5M2>();
    default: return summer_for<Native<float>>();
  }
}

class RowReader {
 public:
  explicit RowReader(const StridedTensor& tensor)
      : data_(static_cast<const std::byte*>(tensor.data)),
        layout_(Layout::in_memory(tensor)),
        summer_(summer_of(tensor.dtype)),
        item_bytes_(traits(tensor.dtype).bytes),
        width_(static_cast<std::size_t>(tensor.shape.back())),
        is_dense_(width_ == 1 || tensor.strides.back() == 1) {
    store_keys(0, kBlockGroups, first_keys_);
  }

  void sketch(std::size_t row, RowSketch& sketch) const {
    sum(row, 0, first_keys_, sketch);
    if (width_ <= kBlockColumns) return;
    std::array<double, kRowSketchSize> sums{};
    std::ranges::copy(sketch, sums.begin());
    for (std::size_t column = kBlockColumns; column < width_; column += kBlockColumns) {
      HWY_ALIGN std::uint32_t keys[kBlockGroups];
      store_keys(column / kRowSketchSize, kBlockGroups, keys);
      sum(row, column, keys, sketch);
      for (std::size_t i = 0; i < kRowSketchSize; ++i) sums[i] += sketch[i];
    }
    for (std::size_t i = 0; i < kRowSketchSize; ++i) sketch[i] = static_cast<float>(sums[i]);
  }

 private:
  void sum(std::size_t row, std::size_t column, const std::uint32_t* keys, RowSketch& sketch) const {
    const std::size_t count = std::min(kBlockColumns, width_ - column);
    const auto position = static_cast<std::int64_t>(row * width_ + column);
    if (is_dense_) {
      summer_(data_ + layout_.offset_of(position) * static_cast<std::int64_t>(item_bytes_), count, keys, sketch);
      return;
    }
    HWY_ALIGN std::byte gathered[kBlockColumns * sizeof(double)];
    gather(data_, layout_, item_bytes_, position, static_cast<std::int64_t>(count), gathered);
    summer_(gathered, count, keys, sketch);
  }

  HWY_ALIGN std::uint32_t first_keys_[kBlockGroups];
  const std::byte* data_;
  Layout layout_;
  BlockSummer summer_;
  std::size_t item_bytes_;
  std::size_t width_;
  bool is_dense_;
};

void sketch_range(const StridedTensor& tensor, std::size_t first_row, std::span<RowSketch> sketches) {
  const RowReader reader(tensor);
  for (std::size_t i = 0; i < sketches.size(); ++i) reader.sketch(first_row + i, sketches[i]);
}

}  // namespace
}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::digest {
namespace {

HWY_EXPORT(sketch_range);

constexpr std::size_t kNumbersInTask = 1 << 17;

struct RowTasks {
  const StridedTensor& tensor;
  std::span<RowSketch> sketches;
  std::size_t rows_in_task;

  static void run(void* context, std::size_t task) {
    const auto& [tensor, sketches, rows] = *static_cast<const RowTasks*>(context);
    const std::size_t first = task * rows;
    HWY_DYNAMIC_DISPATCH(sketch_range)(tensor, first, sketches.subspan(first, std::min(rows, sketches.size() - first)));
  }
};

}  // namespace
}  // namespace opscope::digest

void opscope::sketch_rows(const StridedTensor& tensor, std::span<RowSketch> sketches, ParallelFor parallel_for) {
  if (sketches.empty()) return;
  const std::size_t rows = digest::kNumbersInTask / static_cast<std::size_t>(tensor.shape.back()) + 1;
  digest::RowTasks tasks{tensor, sketches, parallel_for != nullptr ? rows : sketches.size()};
  if (tasks.rows_in_task >= sketches.size()) {
    digest::RowTasks::run(&tasks, 0);
  } else {
    parallel_for((sketches.size() - 1) / rows + 1, digest::RowTasks::run, &tasks);
  }
}
#endif
