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
    OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) piece.words[i] =
        __funnelshift_r(words[i], words[i + 1], 8 * window.skew);
  }
  if (window.end - window.first != F::kNumbers) {
    OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
      piece.words[i] &= bits_before(window.end * F::kBytes - 4 * i) & ~bits_before(window.first * F::kBytes - 4 * i);
    }
  }
  return piece;
}

template <class F>
__device__ inline Word checksum_of(const Piece& piece, const Place& place, const Word* weights) {
  // A line is half a group, a whole one or two.
  const unsigned slot = F::kBytes == 1 ? place.group % 2 * 2 + place.slot : place.slot;
  const unsigned line = F::kBytes == 4 ? 2 * place.group + slot / 4 : F::kBytes == 2 ? place.group : place.group / 2;
  Word sum = 0;
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) sum += piece.words[i] * weights[slot % 4 * 4 + i];
  return sum * key_of(line);
}

template <class F>
__device__ inline int count_nonzero(const Piece& piece) {
  unsigned flags = 0;
  // Any bit of a magnitude carries into the sign's place.
  OPSCOPE_UNROLL for (const unsigned word : piece.words) {
    flags = flags >> 1 | (((word & F::kMagnitudes) + F::kMagnitudes) & ~F::kMagnitudes);
  }
  return __popc(flags);
}

// The byte at the top of each half becomes a float16 that is 256 times smaller.
__device__ inline unsigned halves_from_e4m3(unsigned pair) {
  const unsigned moved = (pair & 0x7F007F00) >> 1;
  // Only NaN carries into the exponent's top bit, which makes it a NaN again.
  return (pair & 0x80008000) | moved | ((moved + 0x00800080) & 0x40004000);
}

// In the order of the lane's buckets.
template <class F>
struct Decoded {
  float numbers[F::kNumbers];
  unsigned pairs[F::kNumbers / 2];  // the same as halves, in any order; not for float32
};

// Puts the word's number i ^ swap at `at` + i.
template <class F>
__device__ inline void decode_word(unsigned word, unsigned swap, int at, Decoded<F>& decoded) {
  if constexpr (F::kBytes == 4) {
    decoded.numbers[at] = __uint_as_float(word);
  } else if constexpr (F::kIsBFloat) {
    decoded.numbers[at] = __uint_as_float(__byte_perm(word, 0, swap != 0 ? 0x3244 : 0x1044));
    decoded.numbers[at + 1] = __uint_as_float(__byte_perm(word, 0, swap != 0 ? 0x1044 : 0x3244));
    decoded.pairs[at / 2] = word;
  } else {
    OPSCOPE_UNROLL for (int i = 0; i < F::kPerWord; i += 2) {
      // A float8_e5m2 is the top byte of a float16.
      const unsigned selector = F::kBytes == 1 ? 0x1404 ^ (i ^ swap) * 0x1010 : swap != 0 ? 0x1032 : 0x3210;
      const unsigned moved = __byte_perm(word, 0, selector);
      const unsigned pair = F::kIsE4M3 ? halves_from_e4m3(moved) : moved;
      widen_halves(pair, decoded.numbers[at + i], decoded.numbers[at + i + 1]);
      decoded.pairs[(at + i) / 2] = pair;
    }
  }
}

template <class F>
__device__ inline Decoded<F> decode_piece(const Piece& piece, unsigned shift) {
  unsigned paired[4];
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
    paired[i] = (shift & F::kPerWord) != 0 ? piece.words[i ^ 1] : piece.words[i];
  }
  Decoded<F> decoded{};
  OPSCOPE_UNROLL for (int i = 0; i < 4; ++i) {
    const unsigned word = (shift & 2 * F::kPerWord) != 0 ? paired[i ^ 2] : paired[i];
    decode_word<F>(word, shift % F::kPerWord, i * F::kPerWord, decoded);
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
  __device__ float lowest() const { return fminf(half_of(least, 0), half_of(least, 1)); }
  __device__ float highest() const { return fmaxf(half_of(most, 0), half_of(most, 1)); }

  __device__ static float half_of(unsigned pair, int which) {
    float halves[] = {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
    if (!F::kIsBFloat) widen_halves(pair, halves[0], halves[1]);
    return halves[which];
  }
};

}  // namespace opscope::device
