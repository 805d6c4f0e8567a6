// A digest as a device computes it; docs/digest.md has the definitions.
//
// The CUDA kernel, the adapter and the core all use this file. It includes nothing, because NVRTC has no headers.
#pragma once

namespace opscope::device {

using Signed = long long;
using Word = unsigned long long;

constexpr int kMostAxes = 8;
constexpr int kGroupSize = 32;
constexpr int kLineWords = 16;

constexpr unsigned kMixFirst = 0x85EBCA6B;
constexpr unsigned kMixSecond = 0xC2B2AE35;
constexpr unsigned kShiftMultiplier = 0x9E3779B1;

// MurmurHash3's finaliser on the odd numbers: never zero, and distinct for any 2^31 consecutive arguments.
constexpr unsigned key_of(Word n) {
  auto x = static_cast<unsigned>(2 * n + 1);
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 13)) * kMixSecond;
  return x ^ (x >> 16);
}

constexpr unsigned shift_of(unsigned key) { return (key * kShiftMultiplier) >> 27; }

// The first outputs of SplitMix64, made odd. Weights derived from the keys would let a line and a word trade places.
constexpr Word weight_of(Word word) {
  Word x = (word + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return (x ^ (x >> 31)) | 1;
}

// The innermost comes first.
struct Axes {
  Signed sizes[kMostAxes];
  Signed strides[kMostAxes];
  int count;
};

enum class Encoding : int {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8E4M3,
  kFloat8E5M2,
  kSigned,
  kUnsigned,
  kBool
};

// A tensor's numbers, as runs within which the logical indices are consecutive. Only a shard has several.
struct Job {
  const void* data;
  Encoding encoding;
  int bytes;  // of a number
  Axes memory;
  Axes runs;  // from a run's number to its first index, less `first_index`
  Signed first_index;
  Signed run_count;
  Signed run_length;
  Signed groups_per_run;  // that a run may touch
};

struct JointAxis {
  Signed size;
  Signed memory_stride;
  Signed index_stride;
};

// The innermost comes first, and can be read even if there is none.
struct JointAxes {
  JointAxis axes[2 * kMostAxes + 1];
  int count;
};

// The fewest axes along which both the address and the logical index rise evenly. A job's two lists merge the axes of
// one shape, so of two sizes that meet here, one divides the other.
constexpr JointAxes joint_axes(const Job& job) {
  JointAxes joint{{{1, 1, 1}}, 0};
  Signed indices_left = job.run_length;
  Signed index_stride = 1;
  for (int axis = 0, run_axis = 0; axis < job.memory.count; ++axis) {
    Signed memory_stride = job.memory.strides[axis];
    for (Signed left = job.memory.sizes[axis]; left > 1;) {
      if (indices_left == 1) {
        indices_left = job.runs.sizes[run_axis];
        index_stride = job.runs.strides[run_axis++];
      }
      const Signed size = left < indices_left ? left : indices_left;
      joint.axes[joint.count++] = {size, memory_stride, index_stride};
      left /= size;
      indices_left /= size;
      memory_stride *= size;
      index_stride *= size;
    }
  }
  return joint;
}

// Zero bytes stand for no numbers.
struct Sums {
  double sketch[kGroupSize];
  double sum;
  double squares;
  double unit;   // of the sums above; 0 means 1
  Word highest;  // in_order(max)
  Word lowest;   // in_order(-min)
  Word nan;
  Word pos_inf;
  Word neg_inf;
  Word zero;
  Word checksum;
  Word is_brief;  // the sketch and the checksum were left out
};

constexpr Word kSignBit = Word{1} << 63;

// Turns a double's bits into a number above 0 that sorts as the doubles do, and back.
constexpr Word in_order(Word bits) { return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit; }
constexpr Word out_of_order(Word ordered) { return (ordered & kSignBit) != 0 ? ordered & ~kSignBit : ~ordered; }

}  // namespace opscope::device
