#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/summary.h"
#include "live/live.h"
#include "record/recorder.h"

namespace opscope::live {

struct OpenCall {
  const adapter::OpType* type = nullptr;  // null if nobody listened at its start
  const OpPlace* site = nullptr;
  int level = 0;
  std::optional<DebugMode> check;
  DType input_dtype = DType::kOther;  // the first that is floating-point
  std::vector<const void*> spoilt_storages;
};

struct OpenAutogradNode {
  NodeId id = 0;
  std::string name;
  BlockRule rule;
};

// What the listener keeps for one thread within one recording. Both lists are indexed by depth, as the recorder's are.
struct ThreadView {
  std::uint64_t attachment = 0;
  std::unordered_map<std::uint64_t, OpPlace> sites;
  std::vector<OpenCall> calls;
  std::vector<OpenAutogradNode> nodes;

  static ThreadView& of(const ThreadState& thread);

  // The node at this depth, counted from 1, if it was seen to begin.
  const OpenAutogradNode* node_at(const ThreadState& thread, std::size_t depth) const;

  const OpPlace& look_up(Recorder& recorder, Site site);
};

}  // namespace opscope::live
