#pragma once

#include <tsl/robin_map.h>

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/selection.h"
#include "opscope/adapter.h"
#include "record/geometry.h"
#include "record/hashing.h"
#include "record/stack_source.h"
#include "trace/trace_writer.h"

namespace opscope {

// Gives ids to the things that records refer to, and adds each to the index when it first appears. Not thread-safe.
class Symbols {
 public:
  struct KnownOpType {
    OpTypeId id = 0;
    bool selected = true;
  };

  Symbols(TraceWriter& writer, const Selection& selection);

  TextId text(std::string_view bytes);
  FrameId frame(const FrameDescription& description);
  StackId stack(StackId caller, FrameId frame);
  ModuleId module(const ModuleDescription& description);
  KnownOpType op_type(const adapter::OpType& type);
  const Geometry& geometry(const adapter::Tensor& tensor);

  bool is_selected(ModuleId module) const { return selected_modules_[module]; }

 private:
  struct TextHash {
    using is_transparent = void;
    std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
  };

  TraceWriter& writer_;
  const Selection& selection_;
  tsl::robin_map<std::string, TextId, TextHash, std::equal_to<>> texts_;
  std::map<std::tuple<TextId, TextId, std::uint32_t, TextId>, FrameId> frames_;
  std::unordered_map<std::uint64_t, StackId> stacks_;
  std::map<ModuleDescription, ModuleId> modules_;
  std::vector<bool> selected_modules_;
  tsl::robin_map<const adapter::OpType*, KnownOpType, AddressHash> op_types_;
  GeometryTable geometries_;
  LayoutId last_layout_ = 0;
};

}  // namespace opscope
