#include "digest/gather.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "digest/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "digest/gather.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Part of the two innermost axes, and where it goes. Steps are in bytes.
struct Panel {
  const std::uint8_t* from;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_step;
  std::int64_t column_step;
  std::uint8_t* to;
  std::int64_t to_row_step;
};

// The last vector of a row overlaps the one before, so a row needs only to be as long as one vector.
template <std::int64_t kVectorBytes>
HWY_INLINE void copy_rows_by(const Panel panel, std::int64_t row_bytes) {
  const std::int64_t last = row_bytes - kVectorBytes;
  const auto copy = [](const std::uint8_t* from, std::uint8_t* to) HWY_ATTR {
#if HWY_TARGET == HWY_SCALAR
    std::memcpy(to, from, kVectorBytes);
#else
    const hn::CappedTag<std::uint8_t, kVectorBytes> d;
    for (std::size_t at = 0; at < kVectorBytes; at += hn::Lanes(d)) hn::StoreU(hn::LoadU(d, from + at), d, to + at);
#endif
  };
  if (last == 0) {
    for (std::int64_t row = 0; row < panel.rows; ++row) {
      copy(panel.from + row * panel.row_step, panel.to + row * kVectorBytes);
    }
    return;
  }
  for (std::int64_t row = 0; row < panel.rows; ++row) {
    const std::uint8_t* from = panel.from + row * panel.row_step;
    std::uint8_t* to = panel.to + row * row_bytes;
    for (std::int64_t at = 0; at < last; at += kVectorBytes) copy(from + at, to + at);
    copy(from + last, to + last);
  }
}

void copy_rows(const Panel& panel, std::int64_t row_bytes) {
  if (row_bytes >= 64) {
    copy_rows_by<64>(panel, row_bytes);
  } else if (row_bytes >= 32) {
    copy_rows_by<32>(panel, row_bytes);
  } else {
    copy_rows_by<16>(panel, row_bytes);
  }
}

template <std::int64_t kBytes>
void copy_elements(const Panel panel) {
  for (std::int64_t row = 0; row < panel.rows; ++row) {
    const std::uint8_t* from = panel.from + row * panel.row_step;
    std::uint8_t* to = panel.to + row * panel.to_row_step;
    if (panel.column_step == 0) {
      std::array<std::uint8_t, kBytes> element;
      std::memcpy(element.data(), from, kBytes);
      for (std::int64_t column = 0; column < panel.columns; ++column) {
        std::memcpy(to + column * kBytes, element.data(), kBytes);
      }
    } else {
      for (std::int64_t column = 0; column < panel.columns; ++column) {
        std::memcpy(to + column * kBytes, from + column * panel.column_step, kBytes);
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Fills each 16-byte part of a vector from a place of its own.
template <typename D>
HWY_INLINE hn::Vec<D> load_parts(D d, const std::uint8_t* from, std::int64_t step) {
  if constexpr (constexpr std::int64_t kParts = hn::MaxLanes(D()) / 16; kParts == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_parts(half, from + kParts / 2 * step, step), load_parts(half, from, step));
  }
}

// Transposes as many squares of 16 bytes a side as fit side by side in a vector. Each round of interleaving moves one
// bit of the index across.
template <std::int64_t kBytes, typename D>
HWY_INLINE void transpose_tile(D bytes, const std::uint8_t* from, std::int64_t from_step, std::uint8_t* to,
                               std::int64_t to_step) {
  constexpr std::int64_t kSide = 16 / kBytes;
  const hn::Repartition<hwy::UnsignedFromSize<kBytes>, D> d;
  hn::Vec<decltype(d)> lines[kSide];
  for (std::int64_t i = 0; i < kSide; ++i) {
    lines[i] = hn::BitCast(d, load_parts(bytes, from + i * from_step, kSide * from_step));
  }
#pragma GCC unroll 4
  for (std::int64_t round = 1; round < kSide; round *= 2) {
    hn::Vec<decltype(d)> next[kSide];
    for (std::int64_t i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kSide / 2]);
    }
    for (std::int64_t i = 0; i < kSide; ++i) lines[i] = next[i];
  }
  for (std::int64_t i = 0; i < kSide; ++i) hn::StoreU(hn::BitCast(bytes, lines[i]), bytes, to + i * to_step);
}

HWY_INLINE void prefetch_columns(const Panel& panel, std::int64_t first, std::int64_t count) {
  const std::int64_t bytes = std::min<std::int64_t>(panel.rows * panel.row_step, 256);
  for (std::int64_t column = first; column < std::min(first + count, panel.columns); ++column) {
    for (std::int64_t at = 0; at < bytes; at += 64) hwy::Prefetch(panel.from + column * panel.column_step + at);
  }
}

// For a panel whose columns are dense. The last tiles overlap the ones before.
template <std::int64_t kBytes, typename D>
void transpose(D bytes, const Panel panel) {
  constexpr std::int64_t kTileRows = 16 / kBytes;
  constexpr std::int64_t kTileColumns = hn::MaxLanes(D()) / kBytes;
  // The CPU's prefetcher does not follow steps that cross pages.
  const bool far_apart = std::abs(panel.column_step) >= 4096;
  for (std::int64_t next_column = 0; next_column < panel.columns; next_column += kTileColumns) {
    const std::int64_t column = std::min(next_column, panel.columns - kTileColumns);
    const std::uint8_t* from = panel.from + column * panel.column_step;
    std::uint8_t* to = panel.to + column * kBytes;
    if (far_apart) prefetch_columns(panel, column + 32, kTileColumns);
    for (std::int64_t next_row = 0; next_row < panel.rows; next_row += kTileRows) {
      const std::int64_t row = std::min(next_row, panel.rows - kTileRows);
      transpose_tile<kBytes>(bytes, from + row * kBytes, panel.column_step, to + row * panel.to_row_step,
                             panel.to_row_step);
    }
  }
}

#endif

template <std::int64_t kBytes>
void copy_panel(const Panel& panel) {
  if (panel.column_step == kBytes && panel.to_row_step >= 16) {
    copy_rows(panel, panel.to_row_step);
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kBytes < 16) {
    if (panel.row_step == kBytes && std::min(panel.rows, panel.columns) >= 16 / kBytes) {
      if (const hn::CappedTag<std::uint8_t, 64> wide; panel.to_row_step >= static_cast<std::int64_t>(hn::Lanes(wide))) {
        transpose<kBytes>(wide, panel);
      } else {
        transpose<kBytes>(hn::Full128<std::uint8_t>(), panel);
      }
      return;
    }
  }
#endif
  copy_elements<kBytes>(panel);
}

auto panel_copier(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1: return &copy_panel<1>;
    case 2: return &copy_panel<2>;
    case 4: return &copy_panel<4>;
    case 8: return &copy_panel<8>;
    default: return &copy_panel<16>;
  }
}

void gather_panels(const std::byte* data, const Layout& layout, std::size_t element_bytes, std::int64_t first,
                   std::int64_t count, std::byte* out) {
  const auto copy = panel_copier(element_bytes);
  const auto bytes = static_cast<std::int64_t>(element_bytes);
  const Axis columns = layout.axis(0);
  const Axis rows = layout.axis(1);

  std::array<std::int64_t, Layout::kMaxRank> index;
  index[0] = index[1] = 0;
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    index[axis] = first % layout.axis(axis).size;
    first /= layout.axis(axis).size;
    offset += index[axis] * layout.axis(axis).stride;
  }
  const auto advance = [&](std::size_t axis, std::int64_t steps) {
    for (; axis < layout.rank(); ++axis, steps = 1) {
      const Axis& along = layout.axis(axis);
      index[axis] += steps;
      offset += steps * along.stride;
      if (index[axis] < along.size) return;
      index[axis] = 0;
      offset -= along.size * along.stride;
    }
  };

  Panel panel{.row_step = rows.stride * bytes, .column_step = columns.stride * bytes};
  panel.to = reinterpret_cast<std::uint8_t*>(out);
  while (count > 0) {
    panel.from = reinterpret_cast<const std::uint8_t*>(data) + offset * bytes;
    if (index[0] == 0 && count >= columns.size) {
      panel.columns = columns.size;
      panel.rows = rows.size - index[1];
      if (panel.rows * columns.size > count) panel.rows = count / columns.size;
      advance(1, panel.rows);
    } else {
      panel.columns = std::min(count, columns.size - index[0]);
      panel.rows = 1;
      advance(0, panel.columns);
    }
    panel.to_row_step = panel.columns * bytes;
    copy(panel);
    panel.to += panel.rows * panel.to_row_step;
    count -= panel.rows * panel.columns;
  }
}

}  // namespace
}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::digest {

HWY_EXPORT(gather_panels);

void gather(const std::byte* data, const Layout& layout, std::size_t element_bytes, std::int64_t first,
            std::int64_t count, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(gather_panels)(data, layout, element_bytes, first, count, out);
}

}  // namespace opscope::digest
#endif
