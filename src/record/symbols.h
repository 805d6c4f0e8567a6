#pragma once

#include <tsl/robin_map.h>

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hashing.h"
#include "base/selection.h"
#include "opscope/adapter.h"
#include "record/geometry.h"
#include "record/stack_source.h"
#include "trace/trace_writer.h"

namespace opscope {

// Where a tensor lies within a larger one that several processes share.
struct Shard {
  std::vector<std::int64_t> global_shape;
  std::vector<std::int64_t> global_offset;

  auto operator<=>(const Shard&) const = default;
};

// Gives ids to the things that records refer to, and adds each to the index when it first appears. Not thread-safe.
class Symbols {
 public:
  struct KnownOpType {
    OpTypeId id = 0;
    bool selected = true;
    bool reads_part = false;  // of its first tensor
  };

  Symbols(TraceWriter& writer, const Selection& selection);

  TextId text(std::string_view bytes, TextKind kind = TextKind::kName);
  TextId argument_text(const char* slot, std::string_view value);
  FrameId frame(const FrameDescription& description);
  StackId stack(StackId caller, FrameId frame);
  ModuleId module(const ModuleDescription& description);
  KnownOpType op_type(const adapter::OpType& type);
  const Geometry& geometry(const adapter::Tensor& tensor);
  LayoutId shard_layout(const Geometry& geometry, const Shard& shard);

  std::string_view text_of(TextId id) const { return text_list_[id]; }
  const Frame& frame_of(FrameId id) const { return frame_list_[id]; }
  const Stack& stack_of(StackId id) const { return stack_list_[id]; }
  const Module& module_of(ModuleId id) const { return module_list_[id]; }

  bool is_selected(ModuleId module) const { return selected_modules_[module]; }

 private:
  TraceWriter& writer_;
  const Selection& selection_;
  std::deque<std::string> text_list_{1};  // as stored
  std::deque<std::string> unmasked_texts_;
  std::vector<Frame> frame_list_{1};
  std::vector<Stack> stack_list_{1};
  std::vector<Module> module_list_{1};
  tsl::robin_map<std::string_view, TextId> texts_;
  std::map<std::tuple<TextId, TextId, std::uint32_t, TextId>, FrameId> frames_;
  std::unordered_map<std::uint64_t, StackId> stacks_;
  std::map<ModuleDescription, ModuleId> modules_;
  std::vector<bool> selected_modules_;
  tsl::robin_map<const adapter::OpType*, KnownOpType, AddressHash> op_types_;
  tsl::robin_map<const char*, bool, AddressHash> slot_is_secret_;
  GeometryTable geometries_;
  std::map<std::pair<LayoutId, Shard>, LayoutId> shard_layouts_;
  LayoutId last_layout_ = 0;
};

}  // namespace opscope
