#include "analysis/compare/align/alignment.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "analysis/compare/align/kernel_pairs.h"
#include "analysis/compare/align/sequence_diff.h"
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

class Keys {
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

using Indices = std::span<const std::uint32_t>;

struct Aligner {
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

// With `has_other_batches`, only what comes before the first forward pass and in the update.
std::vector<std::uint32_t> pairable_instances(const RunIndex& run, const StepIndex& step, bool has_other_batches) {
  std::vector<std::uint32_t> indices;
  bool forward_has_begun = false;
  for (std::uint32_t index = step.first_instance; index < step.end_instance; ++index) {
    const Op& op = *run.instances()[index].op;
    forward_has_begun |= op.created_node != 0;
    const bool is_of_batch = forward_has_begun && op.phase != Phase::kOptimizer;
    if (!run.meaning(op).keeps_values() && (!has_other_batches || !is_of_batch)) indices.push_back(index);
  }
  return indices;
}

// Whether the runs cut the step into different numbers of micro-batches, whose ops would pair only by accident.
bool has_other_batches(const StepIndex& a, const StepIndex& b) {
  return a.accumulations != 0 && b.accumulations != 0 && a.accumulations != b.accumulations &&
         a.losses.size() != b.losses.size();
}

std::pair<Role, std::string_view> kind_of(const NamedTensor& named) { return {named.role, named.key}; }

}  // namespace

void align(RunIndex& reference, RunIndex& candidate) {
  Aligner aligner{reference, candidate};
  for (const auto& [number, step] : candidate.steps()) {
    const auto other = reference.steps().find(number);
    if (other == reference.steps().end()) continue;
    const bool is_cut_otherwise = has_other_batches(other->second, step);
    aligner.align(pairable_instances(reference, other->second, is_cut_otherwise),
                  pairable_instances(candidate, step, is_cut_otherwise), 0);
    mend_pairs_near_kernels(candidate, reference, step);
    mend_pairs_near_kernels(reference, candidate, other->second);
  }
}

std::vector<std::optional<std::size_t>> pair_named_tensors(const RunIndex& reference, const RunIndex& candidate) {
  // Names such as "0.weight" also fit after a layer has been inserted, so where the orders agree, they decide.
  using Lists = std::array<std::vector<std::size_t>, 2>;
  std::map<std::pair<Role, std::string_view>, Lists> by_kind;
  std::map<std::tuple<Role, std::string, std::uint64_t>, std::size_t> by_name;
  for (std::size_t i = 0; i < reference.named_tensors().size(); ++i) {
    const NamedTensor& named = reference.named_tensors()[i];
    by_kind[kind_of(named)][0].push_back(i);
    if (!named.name.empty()) by_name[{named.role, named.name, named.count}] = i;
  }
  std::vector<std::optional<std::size_t>> partners(candidate.named_tensors().size());
  for (std::size_t i = 0; i < partners.size(); ++i) {
    const NamedTensor& named = candidate.named_tensors()[i];
    by_kind[kind_of(named)][1].push_back(i);
    if (const auto found = by_name.find({named.role, named.name, named.count}); found != by_name.end())
      partners[i] = found->second;
  }
  for (const auto& [kind, lists] : by_kind) {
    const bool all_are_named = std::ranges::all_of(lists[1], [&](std::size_t i) { return partners[i].has_value(); });
    const bool sizes_agree = std::ranges::equal(lists[0], lists[1], [&](std::size_t a, std::size_t b) {
      return reference.named_tensors()[a].count == candidate.named_tensors()[b].count;
    });
    for (std::size_t k = 0; !all_are_named && sizes_agree && k < lists[1].size(); ++k)
      partners[lists[1][k]] = lists[0][k];
  }
  return partners;
}

}  // namespace opscope
