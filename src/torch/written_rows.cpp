#include "written_rows.h"

#include <ATen/SparseTensorImpl.h>

#include <algorithm>
#include <optional>

#include "tensor_info.h"

namespace opscope::torch_adapter {
namespace {

// The tensor whose elements are the rows. That of a sparse tensor is the first row of its indices.
std::optional<adapter::Tensor> index_in(const OpInfo& info, const c10::IValue& argument, const adapter::Tensor& table) {
  const c10::IValue& value = argument.isList() && !argument.toListRef().empty() ? argument.toListRef()[0] : argument;
  if (!value.isTensor() || !value.toTensor().defined()) return std::nullopt;
  if (!info.rows_are_sparse) return describe_tensor(*value.unsafeToTensorImpl());
  const auto* const sparse = dynamic_cast<const at::SparseTensorImpl*>(value.unsafeToTensorImpl());
  if (sparse == nullptr || sparse->sparse_dim() == 0 ||
      sparse->sizes_default() != c10::IntArrayRef(table.shape, table.rank))
    return std::nullopt;
  adapter::Tensor index = describe_tensor(*sparse->indices().unsafeGetTensorImpl());
  if (index.strides == nullptr) return std::nullopt;
  ++index.shape;
  ++index.strides;
  --index.rank;
  return index;
}

// Along an axis that is broadcast, one element stands for all.
std::int64_t distinct_along(const adapter::Tensor& index, std::uint32_t axis) {
  return index.strides[axis] == 0 ? std::min<std::int64_t>(index.shape[axis], 1) : index.shape[axis];
}

void add_rows(const adapter::Tensor& index, std::uint32_t axis, std::int64_t offset, std::vector<std::int64_t>& rows) {
  if (axis == index.rank) {
    rows.push_back(index.dtype == DType::kInt64 ? static_cast<const std::int64_t*>(index.memory)[offset]
                                                : static_cast<const std::int32_t*>(index.memory)[offset]);
    return;
  }
  for (std::int64_t i = 0; i < distinct_along(index, axis); ++i)
    add_rows(index, axis + 1, offset + i * index.strides[axis], rows);
}

}  // namespace

bool find_written_rows(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments, const adapter::Tensor& table,
                       std::vector<std::int64_t>& rows) {
  if (info.axis_argument >= 0 && arguments[info.axis_argument].toInt() % std::int64_t{table.rank} != 0) return false;
  const auto index = index_in(info, arguments[info.rows_argument], table);
  if (!index || index->memory == nullptr || index->strides == nullptr || index->is_on_device ||
      index->dense_rank != 0 || (index->dtype != DType::kInt64 && index->dtype != DType::kInt32))
    return false;
  std::int64_t count = 1;
  for (std::uint32_t axis = 0; axis < index->rank; ++axis) count *= distinct_along(*index, axis);
  const std::int64_t length = table.shape[0];
  if (count > length / 4) return false;
  rows.clear();
  add_rows(*index, 0, index->offset, rows);
  for (std::int64_t& row : rows) row += row < 0 ? length : 0;
  // Otherwise the op is about to fail, perhaps after it has written some.
  return std::ranges::all_of(rows, [&](std::int64_t row) { return 0 <= row && row < length; });
}

}  // namespace opscope::torch_adapter
