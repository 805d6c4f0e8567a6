// The general walk, for any type and any strides.
//
// A warp takes one group of 32 numbers at a time, and each lane reads the one that belongs in its own bucket. So the
// sketch costs a thread one register.

namespace opscope::device {

__device__ inline Signed offset_along(const Axes& axes, Signed position) {
  Signed offset = 0;
  OPSCOPE_KEEP_LOOP for (int axis = 0; axis + 1 < axes.count; ++axis) {
    const Signed rest = position / axes.sizes[axis];
    offset += (position - rest * axes.sizes[axis]) * axes.strides[axis];
    position = rest;
  }
  return axes.count == 0 ? 0 : offset + position * axes.strides[axes.count - 1];
}

__device__ inline Word bits_at(const Job& job, Signed offset) {
  if (job.bytes == 4) return static_cast<const unsigned*>(job.data)[offset];
  if (job.bytes == 2) return static_cast<const unsigned short*>(job.data)[offset];
  if (job.bytes == 8) return static_cast<const Word*>(job.data)[offset];
  return static_cast<const unsigned char*>(job.data)[offset];
}

__device__ inline double from_float_bits(Word bits) { return __uint_as_float(static_cast<unsigned>(bits)); }

// Moved into a float's fields and rescaled, which is right for subnormal numbers too.
__device__ inline double from_half_bits(Word bits) {
  const Word moved = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
  return (bits & 0x7C00) == 0x7C00 ? from_float_bits(moved | 0x7F800000) : from_float_bits(moved) * 0x1p112;
}

__device__ inline double decode(const Job& job, Word bits) {
  const int unused = 64 - 8 * job.bytes;
  switch (job.encoding) {
    case Encoding::kFloat32: return from_float_bits(bits);
    case Encoding::kBFloat16: return from_float_bits(bits << 16);
    case Encoding::kFloat16: return from_half_bits(bits);
    case Encoding::kFloat8E5M2: return from_half_bits(bits << 8);
    case Encoding::kFloat8E4M3:
      return (bits & 0x7F) == 0x7F ? from_half_bits(0x7E00)
                                   : from_half_bits((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 256;
    case Encoding::kFloat64: return __longlong_as_double(static_cast<Signed>(bits));
    case Encoding::kSigned: return static_cast<double>(static_cast<Signed>(bits << unused) >> unused);
    case Encoding::kBool: return bits != 0 ? 1 : 0;
    default: return static_cast<double>(bits);
  }
}

__device__ inline Word checksum_of(Word bits, Word first_byte, const Weight* weights) {
  const Word word = first_byte / 4;
  const Word low = (bits & 0xFFFFFFFF) << 8 * (first_byte % 4);
  // Only a number of 8 bytes has a second word, and that lies in the same line.
  return key_of(word / kLineWords) *
         (low * weights[word % kLineWords].whole() + (bits >> 32) * weights[(word + 1) % kLineWords].whole());
}

__device__ inline void add_number(Part& part, double number, bool is_subtracted) {
  constexpr Word kInfinity = Word{0x7FF} << 52;
  const auto bits = static_cast<Word>(__double_as_longlong(number));
  const Word magnitude = bits & ~kSignBit;
  if (magnitude >= kInfinity) {
    part.nan += magnitude > kInfinity ? 1 : 0;
    part.pos_inf += bits == kInfinity ? 1 : 0;
    part.neg_inf += bits == (kInfinity | kSignBit) ? 1 : 0;
    return;
  }
  part.zero += magnitude == 0 ? 1 : 0;
  part.highest = larger(part.highest, in_order(bits));
  part.lowest = larger(part.lowest, in_order(bits ^ kSignBit));
  part.bucket += is_subtracted ? -number : number;
  part.sum += number;
  part.squares += number * number;
}

__device__ inline Part walk_generally(const Job& job, const Share& share) {
  constexpr Signed kWarps = kThreads / kGroupSize;
  const unsigned lane = threadIdx.x % kGroupSize;
  Part part{};
  for (Signed item = share.block * kWarps + threadIdx.x / kGroupSize; item < job.run_count * job.groups_per_run;
       item += share.blocks * kWarps) {
    const Signed run = job.run_count == 1 ? 0 : item / job.groups_per_run;
    const Signed start = job.first_index + offset_along(job.runs, run);
    const Signed group = start / kGroupSize + item - run * job.groups_per_run;
    const unsigned key = key_of(static_cast<Word>(group));
    const Signed index = group * kGroupSize + (lane ^ shift_of(key));
    if (index < start || index >= start + job.run_length) continue;
    const Word bits = bits_at(job, offset_along(job.memory, run * job.run_length + index - start));
    part.checksum += checksum_of(bits, static_cast<Word>(index * job.bytes), share.weights);
    add_number(part, decode(job, bits), (key >> lane & 1) != 0);
  }
  return part;
}

}  // namespace opscope::device
