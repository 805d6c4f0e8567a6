// One way to run a model on a cluster.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "plan/model/job.h"
#include "plan/pipeline/schedule.h"

namespace opscope::plan {

// dimensions() says what each means. A choice is the index of its word, so that one table serves them all.
struct ParallelLayout {
  enum Recompute { kNoRecompute, kSelective, kFull };
  enum Precision { kFp32, kFp16, kBf16, kFp8 };
  enum Attention { kFlash, kPlain };
  enum CpKind { kRing, kAllToAll };

  int gpus = 1;
  int seq = 1;
  int global_batch = 1;
  int dp = 1;
  int tp = 1;
  int pp = 1;
  int vpp = 1;
  int cp = 1;
  int ep = 1;
  int micro_batch = 1;
  int micro_batches = 1;
  int schedule = static_cast<int>(Schedule::k1F1B);
  int splits = 1;
  int zero = 0;
  int shard = 0;
  int sp = 0;
  int recompute = kNoRecompute;
  int recompute_layers = 0;
  int recompute_every = 0;
  int offload = 0;
  int precision = kBf16;
  int attention = kFlash;
  int cp_kind = kRing;
  int fused_loss = 0;
  int compile = 0;
  int overlap = 0;
  int async_tp = 0;
  int spared_layers = 0;  // that a search takes off the last cell's even share, for the sake of the loss

  Pipeline pipeline() const { return {static_cast<Schedule>(schedule), pp, vpp, micro_batches, splits}; }

  auto operator<=>(const ParallelLayout&) const = default;
};

struct Dimension {
  std::string_view name;
  int ParallelLayout::* member;
  std::span<const std::string_view> choices;  // none for a number
  int least;
  int most;
  std::string_view meaning;

  bool is_switch() const { return !choices.empty() && choices.front() == "off"; }
  int parse(std::string_view text, std::string_view what) const;
  std::string text(int value) const;
};

std::span<const Dimension> dimensions();
const Dimension* find_dimension(std::string_view name);

// "--micro-batch" for "micro_batch".
std::string flag_of(std::string_view name);

// Why the model cannot run this way; empty if it can. The words are the same for every layout that breaks a rule.
std::string_view layout_flaw(const Model& model, const ParallelLayout& layout);

}  // namespace opscope::plan
