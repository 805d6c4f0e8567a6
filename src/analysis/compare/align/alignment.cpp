#include "analysis/compare/align/alignment.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "analysis/compare/align/kernel_pairs.h"
#include "analysis/compare/align/sequence_diff.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/summary.h"
#include "base/hashing.h"

namespace opscope {
namespace {

// A line with each name as one letter, so that renaming changes nothing. Its numbers stay.
std::uint64_t hash_without_names(std::string_view source) {
  std::string skeleton;
  bool is_in_name = false;
  for (const unsigned char letter : source.substr(0, source.find("  #"))) {
    const bool is_in_number = !skeleton.empty() && std::isdigit(static_cast<unsigned char>(skeleton.back())) != 0;
    const bool starts_name = (std::isalpha(letter) != 0 || letter == '_' || letter >= 0x80) && !is_in_number;
    const bool goes_on = is_in_name && (starts_name || std::isdigit(letter) != 0);
    is_in_name = starts_name || goes_on;
    if (!goes_on && letter != ' ') skeleton += is_in_name ? 'x' : static_cast<char>(letter);
  }
  return hash_text(skeleton);
}

// What must agree besides the op and its size. Each pass works in the gaps that those before it have left, so lines may
// have moved, modules been renamed and code been rewritten.
struct Pass {
  bool source;
  bool module;
};
constexpr std::array kPasses{Pass{true, true}, Pass{true, false}, Pass{false, true}, Pass{false, false}};

using Indices = std::span<const std::uint32_t>;

std::vector<std::uint32_t> pairable_instances(const RunIndex& run, const StepIndex& step) {
  std::vector<std::uint32_t> indices;
  for (std::uint32_t index = step.first_instance; index < step.end_instance; ++index) {
    if (!run.meaning(*run.instances()[index].op).keeps_values()) indices.push_back(index);
  }
  return indices;
}

struct PairedShare {
  double share = 1;  // without kernels, which stand for ops of the other run
  bool has_kernels = false;

  auto operator<=>(const PairedShare&) const = default;
};

// Of the forward pass from the first op that uses a weight on. What comes before only builds the model and the data.
PairedShare paired_share(const RunIndex& run, const StepIndex& step) {
  const auto instances = run.instances_of(step);
  const auto start = std::ranges::find_if(
      instances, [](const OpInstance& one) { return one.op->module != 0 || one.op->created_node != 0; });
  double all = 0;
  double paired = 0;
  bool has_kernels = false;
  for (const OpInstance& one : std::span(start == instances.end() ? instances.begin() : start, instances.end())) {
    if (one.op->phase != Phase::kForward || run.meaning(*one.op).keeps_values()) continue;
    if (one.partner == kNoInstance && run.meaning(*one.op).role == OpRole::kKernel) {
      has_kernels = true;
      continue;
    }
    ++all;
    paired += one.partner != kNoInstance ? 1 : 0;
  }
  return {all == 0 ? 1 : paired / all, has_kernels};
}

// Whether the runs cut the step into different numbers of micro-batches, whose ops would pair only by accident.
bool has_other_batches(const StepIndex& a, const StepIndex& b) {
  return a.accumulations != 0 && b.accumulations != 0 && a.accumulations != b.accumulations &&
         a.losses.size() != b.losses.size();
}

}  // namespace

class OpAligner::Keys {
 public:
  explicit Keys(const RunIndex& run) : run_(run), trace_(run.trace()), sources_(trace_.stacks.size()) {
    for (const Module& module : trace_.modules) modules_.push_back(hash_text(unwrapped_path(trace_.text(module.path))));
  }

  std::vector<std::uint64_t> of(std::span<const std::uint32_t> indices, Pass pass) {
    std::vector<std::uint64_t> keys;
    keys.reserve(indices.size());
    for (const std::uint32_t index : indices) {
      const OpInstance& instance = run_.instances()[index];
      std::uint64_t key =
          mix_hash(hash_text(run_.meaning(*instance.op).name), static_cast<std::uint64_t>(instance.op->phase));
      run_.outputs(instance, values_);
      // Which of a backward op's results are wanted may vary.
      const bool has_size = values_.size() == 1 || (!values_.empty() && instance.op->phase != Phase::kBackward);
      if (has_size) key = mix_hash(key, trace_.element_count(*values_.front()) + 4);
      if (instance.in_optimizer)
        key = mix_hash(key, hash_text(trace_.text(trace_.frames[trace_.stacks[instance.op->stack].frame].source)));
      if (pass.source && !instance.in_optimizer) key = mix_hash(key, source(*instance.op));
      if (pass.module) key = mix_hash(key, modules_[instance.op->module]);
      keys.push_back(key);
    }
    return keys;
  }

  std::uint64_t skeleton(std::uint32_t index) const {
    return hash_without_names(trace_.text(trace_.frames[line_of(trace_, *run_.instances()[index].op)].source));
  }

 private:
  std::uint64_t source(const Op& op) {
    std::uint64_t& known = sources_[op.stack];
    if (known == 0) known = hash_text(trace_.text(trace_.frames[line_of(trace_, op)].source));
    return known;
  }

  const RunIndex& run_;
  const Trace& trace_;
  std::vector<std::uint64_t> modules_;
  std::vector<std::uint64_t> sources_;  // by stack
  std::vector<const Value*> values_;
};

struct OpAligner::Passes {
  void align(Indices a, Indices b, std::size_t pass) {
    if (a.empty() || b.empty() || pass == kPasses.size()) return;
    Match from{0, 0};
    const auto fill_up_to = [&](Match to) {
      align(a.subspan(from.a, to.a - from.a), b.subspan(from.b, to.b - from.b), pass + 1);
      from = {to.a + 1, to.b + 1};
    };
    for (const Match match :
         common_subsequence(reference_keys.of(a, kPasses[pass]), candidate_keys.of(b, kPasses[pass]))) {
      fill_up_to(match);
      reference.instances()[a[match.a]].partner = b[match.b];
      candidate.instances()[b[match.b]].partner = a[match.a];
      candidate.instances()[b[match.b]].has_same_source =
          kPasses[pass].source || reference_keys.skeleton(a[match.a]) == candidate_keys.skeleton(b[match.b]);
    }
    fill_up_to({a.size(), b.size()});
  }

  RunIndex& reference;
  RunIndex& candidate;
  Keys reference_keys{reference};
  Keys candidate_keys{candidate};
};

OpAligner::OpAligner(RunIndex& reference, RunIndex& candidate)
    : reference_(reference), candidate_(candidate), passes_(std::make_unique<Passes>(Passes{reference, candidate})) {}

OpAligner::~OpAligner() = default;

bool OpAligner::align(const StepIndex& theirs, const StepIndex& ours) {
  passes_->align(pairable_instances(reference_, theirs), pairable_instances(candidate_, ours), 0);
  // One kernel may stand for many ops, so one run's being within the other is enough.
  const auto [fewer, more] = std::minmax({paired_share(reference_, theirs), paired_share(candidate_, ours)});
  const bool are_alike = more.share >= kAlikeShare && (more.has_kernels || fewer.share >= kAlikeShare / 2);
  mend_pairs_near_kernels(candidate_, reference_, ours);
  mend_pairs_near_kernels(reference_, candidate_, theirs);
  unpair_strangers(ours);
  return !has_other_batches(theirs, ours) && (are_alike || !end_alike(theirs, ours));
}

// Ops of other lines that merely have one name and size are a pair only if an input or their result is.
void OpAligner::unpair_strangers(const StepIndex& ours) {
  std::vector<const Value*> theirs;
  std::vector<const Value*> own;
  const auto may_be_related = [&](double most_error, bool may_swap) {
    const auto is_related = [&](const Value* a, const Value* b) {
      const auto difference = measure_difference(reference_.trace(), *a, candidate_.trace(), *b, 1);
      if (!difference) return reference_.trace().element_count(*a) == candidate_.trace().element_count(*b);
      return difference->is_partial || difference->error < most_error;
    };
    return theirs.empty() || own.empty() || is_related(theirs.front(), own.front()) ||
           (may_swap && theirs.size() == 2 && own.size() == 2 && is_related(theirs.back(), own.front()));
  };
  for (OpInstance& instance :
       candidate_.instances().subspan(ours.first_instance, ours.end_instance - ours.first_instance)) {
    if (instance.partner == kNoInstance || instance.has_same_source || instance.op->phase == Phase::kBackward ||
        instance.in_optimizer)
      continue;
    OpInstance& partner = reference_.instances()[instance.partner];
    reference_.outputs(partner, theirs);
    candidate_.outputs(instance, own);
    if (!own.empty() && may_be_related(kLargeError, false)) continue;
    reference_.inputs(partner, theirs);
    candidate_.inputs(instance, own);
    const bool reads_weight =
        std::ranges::any_of(own, [&](const Value* value) { return candidate_.named().containing(*value).has_value(); });
    if (!reads_weight && !may_be_related(kRelatedError, true)) instance.partner = partner.partner = kNoInstance;
  }
}

void OpAligner::unpair(const StepIndex& ours, bool keeps_update) {
  for (OpInstance& instance :
       candidate_.instances().subspan(ours.first_instance, ours.end_instance - ours.first_instance)) {
    if (instance.partner == kNoInstance || (keeps_update && instance.op->phase == Phase::kOptimizer)) continue;
    reference_.instances()[instance.partner].partner = kNoInstance;
    instance.partner = kNoInstance;
  }
}

Overlap OpAligner::overlap(const StepIndex& theirs, const StepIndex& ours) const {
  const auto count = [](const RunIndex& run, const StepIndex& step, bool only_paired) {
    return static_cast<std::uint64_t>(std::ranges::count_if(run.instances_of(step), [&](const OpInstance& one) {
      return !run.meaning(*one.op).keeps_values() && !one.in_optimizer && (!only_paired || one.partner != kNoInstance);
    }));
  };
  return {count(reference_, theirs, false), count(candidate_, ours, false), count(candidate_, ours, true)};
}

}  // namespace opscope
