#include "digest/elements.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "digest/gather.h"

namespace opscope {
namespace {

template <class Stored, class Convert = std::identity>
void decode_as(std::string_view bytes, std::span<double> numbers, Convert convert = {}) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes.data() + i * sizeof(Stored), sizeof(Stored));
    numbers[i] = static_cast<double>(convert(stored));
  }
}

struct SmallFloat {
  int exponent_bits;
  int mantissa_bits;
  bool has_inf = true;

  double operator()(unsigned bits) const {
    const unsigned one = 1U << mantissa_bits;
    const unsigned top = (1U << exponent_bits) - 1;
    const unsigned mantissa = bits & (one - 1);
    const unsigned exponent = (bits >> mantissa_bits) & top;
    const double sign = (bits >> (exponent_bits + mantissa_bits)) != 0 ? -1 : 1;
    if (exponent == top && has_inf && mantissa == 0) return sign * std::numeric_limits<double>::infinity();
    if (exponent == top && (has_inf || mantissa == one - 1)) return std::numeric_limits<double>::quiet_NaN();
    const int power = static_cast<int>(exponent == 0 ? 1 : exponent) - static_cast<int>(top / 2) - mantissa_bits;
    return sign * std::ldexp(exponent == 0 ? mantissa : one + mantissa, power);
  }
};

}  // namespace

std::string dense_bytes(const StridedTensor& tensor) {
  const std::int64_t count = std::reduce(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies{});
  const std::size_t item_bytes = traits(tensor.dtype).bytes;
  std::string bytes(static_cast<std::size_t>(count) * item_bytes, '\0');
  if (count != 0) {
    digest::gather(static_cast<const std::byte*>(tensor.data), digest::Layout::in_memory(tensor), item_bytes, 0, count,
                   reinterpret_cast<std::byte*>(bytes.data()));
  }
  return bytes;
}

void decode_numbers(DType dtype, std::string_view bytes, std::span<double> numbers) {
  switch (dtype) {
    case DType::kFloat64: return decode_as<double>(bytes, numbers);
    case DType::kFloat32: return decode_as<float>(bytes, numbers);
    case DType::kFloat16: return decode_as<std::uint16_t>(bytes, numbers, SmallFloat{5, 10});
    case DType::kBFloat16: return decode_as<std::uint16_t>(bytes, numbers, SmallFloat{8, 7});
    case DType::kFloat8E4M3: return decode_as<std::uint8_t>(bytes, numbers, SmallFloat{4, 3, false});
    case DType::kFloat8E5M2: return decode_as<std::uint8_t>(bytes, numbers, SmallFloat{5, 2});
    case DType::kInt64: return decode_as<std::int64_t>(bytes, numbers);
    case DType::kInt32: return decode_as<std::int32_t>(bytes, numbers);
    case DType::kInt16: return decode_as<std::int16_t>(bytes, numbers);
    case DType::kInt8: return decode_as<std::int8_t>(bytes, numbers);
    case DType::kUInt64: return decode_as<std::uint64_t>(bytes, numbers);
    case DType::kUInt32: return decode_as<std::uint32_t>(bytes, numbers);
    case DType::kUInt16: return decode_as<std::uint16_t>(bytes, numbers);
    default: return decode_as<std::uint8_t>(bytes, numbers);
  }
}

}  // namespace opscope
