// Reading and decoding a piece: 16 bytes of one group, at a multiple of 16 bytes in logical order.
//
// The lanes that share a group each own a fixed range of buckets. The high bits of the group's shift say which piece a
// lane must read to serve them, and the low bits how to reorder it. So a warp's loads are coalesced, and no register is
// chosen at run time.

namespace opscope::device {

constexpr float kLargestFloat = 0x1.FFFFFEp127F;

template <Encoding kEncoding>
struct Format {
  static constexpr bool kIsBFloat = kEncoding == Encoding::kBFloat16;
  static constexpr bool kIsE4M3 = kEncoding == Encoding::kFloat8E4M3;
  static constexpr bool kIsHalf = kIsBFloat || kEncoding == Encoding::kFloat16;
  static constexpr int kBytes = kEncoding == Encoding::kFloat32 ? 4 : kIsHalf ? 2 : 1;
  static constexpr int kPerWord = 4 / kBytes;
  static constexpr int kNumbers = kPieceBytes / kBytes;  // in a piece
  static constexpr int kLanes = kGroupSize / kNumbers;   // for a group
  static constexpr int kGroups = kThreads / kLanes;      // that a block reads with one load
  // All bits of a word but the signs.
  static constexpr unsigned kMagnitudes = kBytes == 4 ? 0x7FFFFFFF : kBytes == 2 ? 0x7FFF7FFF : 0x7F7F7F7F;
  // Of the decoded numbers.
  static constexpr double kUnit = kIsE4M3 ? 256 : 1;
};

struct Place {
  unsigned group;  // the keys need no more of its bits
  unsigned key;
  unsigned shift;
  int slot;  // of the piece in its group
};

template <class F>
__device__ inline Place place_in(unsigned group) {
  const unsigned key = key_of(group);
  const unsigned shift = shift_of(key);
  return {group, key, shift, static_cast<int>(threadIdx.x % F::kLanes ^ shift / F::kNumbers)};
}

// The aligned loads that hold a piece. Only its numbers from `first` to `end` belong to the tensor.
struct Window {
  Place place;
  int first;
  int end;
  int skew;  // where in `low` it begins
  uint4 low;
  uint4 high;
};

struct FromDevice {
  __device__ static uint4 load(const char* address) { return __ldg(reinterpret_cast<const uint4*>(address)); }
};

struct FromShared {
  __device__ static uint4 load(const char* address) { return *reinterpret_cast<const uint4*>(address); }
};

__device__ inline int skew_of(const char* address) {
  return static_cast<int>(reinterpret_cast<Word>(address) % kPieceBytes);
}

template <class Integer>
__device__ inline int held_within(Integer number, int most) {
  return number < 0 ? 0 : number > most ? most : static_cast<int>(number);
}

// For the piece that begins `position` numbers into a run, or before it. Each load holds at least one byte of the run,
// and so cannot fault.
template <class F, class From, class Integer>
__device__ inline Window open_window(const Place& place, const char* address, Integer position, Integer length) {
  Window window{
      place, held_within(-position, F::kNumbers), held_within(length - position, F::kNumbers), skew_of(address), {},
      {}};
  const bool has_any = window.first < window.end;
  const int in_low = kPieceBytes - window.skew;
  if (has_any && window.first * F::kBytes < in_low) window.low = From::load(address - window.skew);
  if (has_any && window.end * F::kBytes > in_low) window.high = From::load(address + in_low);
  return window;
}

// In logical order, with zeros for the numbers that do not belong to the tensor.
struct Piece {
  unsigned words[4];
};

// The bits of a word that come before its byte number `byte`.
__device__ inline unsigned bits_before(int byte) { return __funnelshift_lc(~0U, 0, 8 * (byte < 0 ? 0 : byte)); }

template <class F>
__device__ inline Piece piece_in(const Window& window) {
  const uint4& low = window.low;
  Piece piece{{low.x, low.y, low.z, low.w}};
  if (window.skew != 0) {
    unsigned words[] = {low.x, low.y, low.z, low.w, window.high.x, window.high.y, window.high.z, window.high.w};
    OPSCOPE_UNROLL for (int i = 0; i < 6; ++i) words[i] = (window.skew & 8) != 0 ? words[i + 2] : words[i];
    OPSCOPE_UNROLL for (int i = 0; i < 5; ++i) words[i] = (window.skew & 4) != 0 ? words[i + 1] : words[i];
    OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
      piece.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * window.skew);
    }
  }
  if (window.end - window.first != F::kNumbers) {
    OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
      piece.words[i] &= bits_before(window.end * F::kBytes - 4 * i) & ~bits_before(window.first * F::kBytes - 4 * i);
    }
  }
  return piece;
}

template <class F>
__device__ inline Word checksum_of(const Piece& piece, const Place& place, const Weight* weights) {
  // A line is half a group, a whole one or two.
  const unsigned slot = F::kBytes == 1 ? place.group % 2 * 2 + place.slot : place.slot;
  const unsigned line = F::kBytes == 4 ? 2 * place.group + slot / 4 : F::kBytes == 2 ? place.group : place.group / 2;
  Word low = 0;
  unsigned high = 0;
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
    const Weight& weight = weights[slot % 4 * 4 + i];
    low += Word{piece.words[i]} * weight.low;
    high += piece.words[i] * weight.high;
  }
  return (low + (Word{high} << 32)) * key_of(line);
}

template <class F>
__device__ inline int count_nonzero(const Piece& piece) {
  unsigned flags = 0;
  if constexpr (F::kIsHalf && kComparesHalves) {
    // The bits of the least number above 0 are those of the integer 1.
    OPSCOPE_UNROLL for (const unsigned word : piece.words) {
      flags += lesser_halves<F::kIsBFloat>(0x00010001, word & F::kMagnitudes);
    }
    return static_cast<int>(flags * 0x00010001 >> 16);
  } else {
    // Any bit of a magnitude carries into the sign's place.
    OPSCOPE_UNROLL for (const unsigned word : piece.words) {
      flags = flags >> 1 | (((word & F::kMagnitudes) + F::kMagnitudes) & ~F::kMagnitudes);
    }
    return __popc(flags);
  }
}

// The byte at the top of each half becomes a float16 that is 256 times smaller.
__device__ inline unsigned halves_from_e4m3(unsigned pair) {
  const unsigned moved = (pair & 0x7F007F00) >> 1;
  // Only NaN carries into the exponent's top bit, which makes it a NaN again.
  return (pair & 0x80008000) | moved | ((moved + 0x00800080) & 0x40004000);
}

template <class F>
__device__ inline void widen(unsigned pair, float& low, float& high) {
  if constexpr (F::kIsBFloat) {
    low = __uint_as_float(pair << 16);
    high = __uint_as_float(pair & 0xFFFF0000);
  } else {
    widen_halves(pair, low, high);
  }
}

// In the order of the lane's buckets.
template <class F>
struct Decoded {
  float numbers[F::kNumbers];
  unsigned pairs[F::kNumbers / 2];  // the same as halves; not for float32
};

template <class F>
__device__ inline void decode_word(unsigned word, int at, Decoded<F>& decoded) {
  if constexpr (F::kBytes == 4) {
    decoded.numbers[at] = __uint_as_float(word);
  } else {
    OPSCOPE_UNROLL for (int i = at; i < at + F::kPerWord; i += 2) {
      // A float8_e5m2 is the top byte of a float16.
      const unsigned moved = F::kIsHalf ? word : __byte_perm(word, 0, i == at ? 0x1404 : 0x3424);
      decoded.pairs[i / 2] = F::kIsE4M3 ? halves_from_e4m3(moved) : moved;
      widen<F>(decoded.pairs[i / 2], decoded.numbers[i], decoded.numbers[i + 1]);
    }
  }
}

template <class F>
__device__ inline Decoded<F> decode_piece(const Piece& piece, unsigned shift) {
  // Byte i must come from byte i ^ swap. A selection does that for bit 3, and a permutation for those below.
  const unsigned swap = shift * F::kBytes;
  const unsigned selector = 0x3210 ^ (swap & 7) * 0x1111;
  unsigned words[4];
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) words[i] = (swap & 8) != 0 ? piece.words[i ^ 2] : piece.words[i];
  Decoded<F> decoded{};
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
    decode_word<F>(__byte_perm(words[i], words[i ^ 1], selector), i * F::kPerWord, decoded);
  }
  return decoded;
}

// Of at least one piece, and right if its numbers are finite. Halves are compared two at a time.
template <class F, bool kInPairs = kComparesHalves && F::kBytes != 4>
struct Extremes {
  float least = kLargestFloat;
  float most = -kLargestFloat;

  __device__ void add(const Decoded<F>& decoded) {
    OPSCOPE_UNROLL for (const float number : decoded.numbers) {
      least = fminf(least, number);
      most = fmaxf(most, number);
    }
  }
  __device__ float lowest() const { return least; }
  __device__ float highest() const { return most; }
};

template <class F>
struct Extremes<F, true> {
  static constexpr unsigned kInfinities = F::kIsBFloat ? 0x7F807F80 : 0x7C007C00;
  unsigned least = kInfinities;
  unsigned most = kInfinities | 0x80008000;

  __device__ void add(const Decoded<F>& decoded) {
    OPSCOPE_UNROLL for (const unsigned pair : decoded.pairs) {
      least = lesser_halves<F::kIsBFloat>(least, pair);
      most = greater_halves<F::kIsBFloat>(most, pair);
    }
  }
  __device__ float lowest() const {
    float halves[2];
    widen<F>(least, halves[0], halves[1]);
    return fminf(halves[0], halves[1]);
  }
  __device__ float highest() const {
    float halves[2];
    widen<F>(most, halves[0], halves[1]);
    return fmaxf(halves[0], halves[1]);
  }
};

}  // namespace opscope::device
