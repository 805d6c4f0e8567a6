#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace opscope {

// The numbers are stored in traces: add at the end, never renumber.
enum class DType : std::uint8_t {
  kOther,  // known by name only, and never digested
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8E4M3,  // the "fn" variant: no Inf, one NaN pattern per sign
  kFloat8E5M2,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt64,
  kUInt32,
  kUInt16,
  kUInt8,
  kBool,
  kComplex128,
  kComplex64,
  kComplex32,
};

struct DTypeTraits {
  std::string_view name;
  std::size_t bytes;
  double largest;  // of a floating type, or of each part of a complex one; otherwise 0
};

inline constexpr double kLargestFloat64 = 1.7976931348623157e308;
inline constexpr double kLargestFloat32 = 3.4028234663852886e38;

inline constexpr DTypeTraits kDTypeTraits[] = {
    {"other", 1, 0},
    {"float64", 8, kLargestFloat64},
    {"float32", 4, kLargestFloat32},
    {"float16", 2, 65504},
    {"bfloat16", 2, 3.3895313892515355e38},
    {"float8_e4m3fn", 1, 448},
    {"float8_e5m2", 1, 57344},
    {"int64", 8, 0},
    {"int32", 4, 0},
    {"int16", 2, 0},
    {"int8", 1, 0},
    {"uint64", 8, 0},
    {"uint32", 4, 0},
    {"uint16", 2, 0},
    {"uint8", 1, 0},
    {"bool", 1, 0},
    {"complex128", 16, kLargestFloat64},
    {"complex64", 8, kLargestFloat32},
    {"complex32", 4, 65504},
};

constexpr const DTypeTraits& traits(DType dtype) { return kDTypeTraits[static_cast<std::size_t>(dtype)]; }
constexpr bool is_floating(DType dtype) { return traits(dtype).largest > 0; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex128 && dtype <= DType::kComplex32; }

}  // namespace opscope
