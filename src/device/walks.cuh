// The fast walks. A task's blocks take its tiles in turn.

namespace opscope::device {

template <class F, bool kIsSkewed>
__device__ inline void walk_span(const Span& span, const Share& share, Batches<F>& batches) {
  constexpr int kApart = F::kGroups * kGroupSize;  // a thread's pieces
  const unsigned own_group = share.block * kBatch * F::kGroups + threadIdx.x / F::kLanes;
  const Signed step = Signed{share.blocks} * kBatch * kApart;
  auto group = static_cast<unsigned>(span.first_index / kGroupSize) + own_group;
  for (Signed position = Signed{own_group} * kGroupSize - span.first_index % kGroupSize; position < span.length;
       position += step, group += share.blocks * kBatch * F::kGroups) {
    const char* const start = static_cast<const char*>(span.data) + position * F::kBytes;
    const auto open_whole = [&](int piece) {
      const Place place = place_in<F>(group + piece * F::kGroups);
      const int skew = kIsSkewed ? skew_of(start) : 0;
      const char* const low = start - skew + Signed{place.slot} * kPieceBytes + Signed{piece} * kApart * F::kBytes;
      return Window{place,
                    0,
                    F::kNumbers,
                    skew,
                    FromDevice::load(low),
                    kIsSkewed ? FromDevice::load(low + kPieceBytes) : uint4{}};
    };
    const bool is_whole = position >= 0 && position + Signed{kBatch - 1} * kApart + kGroupSize <= span.length;
    if (is_whole && batches.add_quickly(open_whole)) continue;
    batches.add_carefully([&](int piece) {
      const Place place = place_in<F>(group + piece * F::kGroups);
      const int further = piece * kApart + place.slot * F::kNumbers;
      return open_window<F, FromDevice>(place, start + Signed{further} * F::kBytes, position + further, span.length);
    });
  }
}

// Leaves the remainder in `number`.
__device__ inline unsigned divide(unsigned& number, const Divisor& divisor) {
  const unsigned quotient = (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
  number -= quotient * divisor.value;
  return quotient;
}

struct Row {
  const char* data;
  Word first_index;
  int length;  // 0 beyond the last row
};

__device__ inline Row find_row(const Rows& rows, unsigned number) {
  const int length = number < rows.count ? rows.length : 0;
  unsigned steps[kRowAxes] = {number};
  OPSCOPE_UNROLL for (int axis = 1; axis < kRowAxes; ++axis) steps[axis] =
      divide(steps[axis - 1], rows.sizes[axis - 1]);
  Signed offset = 0;
  Signed index = rows.first_index;
  OPSCOPE_UNROLL for (int axis = 0; axis < kRowAxes; ++axis) {
    offset += steps[axis] * rows.byte_strides[axis];
    index += steps[axis] * rows.index_strides[axis];
  }
  return {static_cast<const char*>(rows.data) + offset, static_cast<Word>(index), length};
}

// This lane's piece of the row's group number `group`. `numbers` holds the row from its position `origin` on.
template <class F, class From>
__device__ inline Window open_in_row(const Row& row, unsigned group, const char* numbers, int origin) {
  const Place place = place_in<F>(static_cast<unsigned>(row.first_index / kGroupSize) + group);
  const int position =
      static_cast<int>(group) * kGroupSize + place.slot * F::kNumbers - static_cast<int>(row.first_index % kGroupSize);
  return open_window<F, From>(place, numbers + Signed{position - origin} * F::kBytes, position, row.length);
}

template <class F>
__device__ inline void walk_rows(const Rows& rows, const Share& share, Batches<F>& batches) {
  for (unsigned tile = share.block; tile < rows.tiles; tile += share.blocks) {
    const auto open = [&](int piece) {
      unsigned group = (tile * kBatch + piece) * F::kGroups + threadIdx.x / F::kLanes;
      const Row row = find_row(rows, divide(group, rows.across));
      return open_in_row<F, FromDevice>(row, group, row.data, 0);
    };
    if (!batches.add_quickly(open)) batches.add_carefully(open);
  }
}

// A tile of a transposed tensor in shared memory: kBatch groups of each row, after the 32 numbers that come before
// them. A row that begins within a group needs those. One more piece makes the rows begin in different banks.
template <class F>
using Staged = uint4[F::kGroups][(kBatch + 1) * F::kLanes + 1];

// Positions outside the row give some other number of it.
template <class F>
__device__ inline uint4 gather_piece(const Row& row, int byte_step, int position) {
  const auto last = static_cast<unsigned>(row.length - 1);
  unsigned words[4] = {};
  OPSCOPE_UNROLL for (int i = 0; i < F::kNumbers; ++i) {
    const auto wanted = static_cast<unsigned>(position + i);
    const char* const address = row.data + Signed{static_cast<int>(wanted < last ? wanted : last)} * byte_step;
    const unsigned bits = F::kBytes == 4   ? __ldg(reinterpret_cast<const unsigned*>(address))
                          : F::kBytes == 2 ? __ldg(reinterpret_cast<const unsigned short*>(address))
                                           : __ldg(reinterpret_cast<const unsigned char*>(address));
    words[i / F::kPerWord] += bits << 8 * F::kBytes * (i % F::kPerWord);
  }
  return {words[0], words[1], words[2], words[3]};
}

// Neighbouring threads read the same position of neighbouring rows, so their loads are coalesced.
template <class F>
__device__ inline void stage_tile(const Rows& rows, unsigned first_row, int origin, Staged<F>& staged) {
  const unsigned own_row = threadIdx.x % F::kGroups;
  const auto slot = static_cast<int>(threadIdx.x / F::kGroups);
  const Row row = find_row(rows, first_row + own_row);
  if (row.length == 0) return;
  const auto gather = [&](int group) {
    return gather_piece<F>(row, rows.byte_step, origin + group * kGroupSize + slot * F::kNumbers);
  };
  uint4 pieces[kBatch];
  OPSCOPE_UNROLL for (int i = 0; i < kBatch; ++i) pieces[i] = gather(i + 1);
  if (!rows.begin_groups && origin >= 0) staged[own_row][slot] = gather(0);
  OPSCOPE_UNROLL for (int i = 0; i < kBatch; ++i) staged[own_row][(i + 1) * F::kLanes + slot] = pieces[i];
}

template <class F>
__device__ inline void walk_transposed(const Rows& rows, const Share& share, Batches<F>& batches, Staged<F>& staged) {
  for (unsigned tile = share.block; tile < rows.tiles; tile += share.blocks) {
    unsigned across = tile;
    const unsigned first_group = divide(across, rows.across) * kBatch;
    const int origin = (static_cast<int>(first_group) - 1) * kGroupSize;
    stage_tile<F>(rows, across * F::kGroups, origin, staged);
    __syncthreads();
    const unsigned own_row = threadIdx.x / F::kLanes;
    const Row row = find_row(rows, across * F::kGroups + own_row);
    const auto open = [&](int piece) {
      return open_in_row<F, FromShared>(row, first_group + piece, reinterpret_cast<const char*>(staged[own_row]),
                                        origin);
    };
    if (!batches.add_quickly(open)) batches.add_carefully(open);
    __syncthreads();
  }
}

}  // namespace opscope::device
