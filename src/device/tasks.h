// What the host tells the CUDA kernels. NVRTC reads this file too, after opscope/device_digest.h.
#pragma once

#ifndef __CUDACC_RTC__
#include "opscope/device_digest.h"
#endif

namespace opscope::device {

constexpr int kThreads = 256;

// In the fast walks a thread reads kBatch pieces at a time, and so a block reads a tile.
constexpr int kPieceBytes = 16;
constexpr int kBatch = 4;
[[maybe_unused]] constexpr int kTileBytes = kThreads * kBatch * kPieceBytes;

// How a kernel goes through memory. All but the first are for floats of 32 bits or fewer.
enum class Walk : int {
  kGeneral,
  kDense,       // one run, whose pieces lie at multiples of 16 bytes
  kSkewed,      // one run, whose pieces do not
  kRows,        // several runs, each of them dense
  kTransposed,  // several runs, whose neighbours in memory belong to other runs
};

// The task of kDense and kSkewed.
struct Span {
  const void* data;
  Signed first_index;
  Signed length;
};

// Divides numbers below 2^31 with a multiplication (Granlund and Montgomery).
struct Divisor {
  unsigned value;
  unsigned multiplier;
  unsigned shift;
};

constexpr int kRowAxes = 3;

// The task of kRows and kTransposed: rows of consecutive logical indices, along up to three more axes.
struct Rows {
  const void* data;
  Signed first_index;
  Signed byte_strides[kRowAxes];
  Signed index_strides[kRowAxes];
  Divisor sizes[kRowAxes - 1];
  Divisor across;  // kRows: the groups that a row may touch. kTransposed: the tiles that lie side by side
  unsigned count;
  unsigned tiles;
  int length;
  int byte_step;      // within a row
  bool begin_groups;  // each row does
};

// A kernel's only parameter. Tensors travel in it, so a launch needs no copy and no memory that outlives it.
template <class Task>
struct Launch {
  // What every driver and architecture takes.
  static constexpr int kMostBytes = 4096;
  static constexpr int kCapacity = (kMostBytes - 16) / (sizeof(Task) + 8);

  Sums* sums;
  int count;
  unsigned block_ends[kCapacity];  // each task has at least one block
  unsigned results[kCapacity];     // indices into `sums`
  Task tasks[kCapacity];
};

}  // namespace opscope::device
