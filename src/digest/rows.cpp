#include "digest/rows.h"

#include <string>
#include <vector>

#include "digest/elements.h"
#include "digest/gather.h"
#include "digest/pattern.h"

namespace opscope {

void sketch_rows(const StridedTensor& tensor, std::span<RowSketch> sketches) {
  const auto width = static_cast<std::size_t>(tensor.shape.back());
  const std::size_t item_bytes = traits(tensor.dtype).bytes;
  const auto layout = digest::Layout::in_memory(tensor);
  std::vector<double> signs(width);
  for (std::size_t column = 0; column < width; ++column)
    signs[column] = ((digest::key_of(column / kRowSketchSize) >> (column % kRowSketchSize)) & 1) != 0 ? -1 : 1;
  std::string bytes(width * item_bytes, '\0');
  std::vector<double> numbers(width);
  for (std::size_t row = 0; row < sketches.size(); ++row) {
    digest::gather(static_cast<const std::byte*>(tensor.data), layout, item_bytes,
                   static_cast<std::int64_t>(row * width), tensor.shape.back(),
                   reinterpret_cast<std::byte*>(bytes.data()));
    decode_numbers(tensor.dtype, bytes, numbers);
    std::array<double, kRowSketchSize> sums{};
    for (std::size_t column = 0; column < width; ++column)
      sums[column % kRowSketchSize] += signs[column] * numbers[column];
    for (std::size_t i = 0; i < kRowSketchSize; ++i) sketches[row][i] = static_cast<float>(sums[i]);
  }
}

}  // namespace opscope
