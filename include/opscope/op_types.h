// What both an adapter and a trace say about an op's arguments. The numbers are stored in traces.
#pragma once

#include <cstdint>

namespace opscope {

// What an op does with a tensor argument.
enum class Access : std::uint8_t {
  kRead,
  kUpdate,     // reads it and writes it
  kOverwrite,  // writes it without reading it
  kShapeOnly,  // needs none of its values, as in zeros_like and in views
};

constexpr bool reads(Access access) { return access == Access::kRead || access == Access::kUpdate; }
constexpr bool writes(Access access) { return access == Access::kUpdate || access == Access::kOverwrite; }

// From this size on, a tensor may be left without a digest by an op that touches only a part of it.
inline constexpr std::uint64_t kLargeTableBytes = 16 << 20;

// How an op's outputs come by their values.
enum class OpKind : std::uint8_t {
  kCompute,
  kRandom,        // computes, with a random draw
  kView,          // shows its input's memory in another way
  kAllocate,      // returns memory that holds no values yet
  kImport,        // brings in memory that something else has filled
  kContainer,     // computes, perhaps through ops that are recorded themselves
  kCollective,    // returns before its outputs are complete
  kKernel,        // was given pointers; its outputs are the tensors that changed, or had no values before
  kHiddenKernel,  // was not seen itself, and stands for what changed within a custom Function or an optimizer's step
};

constexpr bool is_kernel(OpKind kind) { return kind == OpKind::kKernel || kind == OpKind::kHiddenKernel; }

enum class ScalarKind : std::uint8_t { kInteger, kReal, kBool, kText };

}  // namespace opscope
