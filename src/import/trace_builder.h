#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "trace/trace.h"

namespace opscope {

// Stands for a statistic that a dump lacks.
inline constexpr double kNotDumped = std::numeric_limits<double>::quiet_NaN();

struct ImportedTensor {
  std::string_view name;
  DType dtype = DType::kOther;
  std::string_view device;
  std::span<const std::int64_t> shape;
  std::optional<Digest> digest;
  StorageId identity = 0;  // of an output: the same in another run's dump, wherever it stands there
};

// Makes a trace in memory out of what another tool wrote. It copies whatever it is given.
class TraceBuilder {
 public:
  TraceBuilder(std::string_view format, const std::filesystem::path& source, std::uint32_t rank);

  Trace& trace() { return trace_; }

  TextId text(std::string_view bytes);
  ModuleId module(std::string_view path, std::string_view type);
  StackId stack(StackId caller, Frame frame);

  // The kind follows from the name, unless it is a container.
  OpTypeId op_type(std::string_view name, std::span<const TextId> slots, bool is_container = false);

  // An output belongs to the op that is added next.
  ValueId add_value(const ImportedTensor& tensor, bool is_output);
  void add_op(Op op);

  // Ends each step that has ops.
  Trace finish(Outcome outcome = Outcome::kFinished) &&;

 private:
  template <class Item>
  std::span<const Item> keep(std::span<const Item> items) {
    if (items.empty()) return {};
    auto* copy = static_cast<Item*>(trace_.arena->allocate(items.size_bytes(), alignof(Item)));
    std::ranges::uninitialized_copy(items, std::span(copy, items.size()));
    return {copy, items.size()};
  }
  std::string_view keep_text(std::string_view bytes);
  LayoutId layout(const ImportedTensor& tensor);

  Trace trace_;
  std::unordered_map<std::string_view, TextId> texts_{{"", 0}};
  std::map<std::pair<TextId, TextId>, ModuleId> modules_;
  std::map<std::tuple<TextId, TextId, std::uint32_t>, FrameId> frames_;
  std::map<std::pair<StackId, FrameId>, StackId> stacks_;
  std::map<std::pair<TextId, std::vector<TextId>>, OpTypeId> op_types_;
  std::map<std::tuple<DType, TextId, std::vector<std::int64_t>>, LayoutId> layouts_;
};

}  // namespace opscope
