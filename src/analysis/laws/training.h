// One process's backward passes, updates and parameters, and how they belong together. All laws read this.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/laws/gradient_chain.h"
#include "analysis/laws/torch_code.h"
#include "analysis/links.h"
#include "base/selection.h"

namespace opscope::laws {

struct Pass {
  const LoopEvent* event = nullptr;
  const Value* loss = nullptr;  // the first that it starts from
  OpId last_op = 0;             // before its last gradient was complete
};

struct Update {
  const LoopEvent* event = nullptr;  // its end
  bool was_skipped = false;          // by GradScaler, within a fused optimizer
};

struct Gradient {
  const Pass* pass = nullptr;
  const Value* value = nullptr;      // just after accumulation
  const Value* parameter = nullptr;  // as it was then
};

// What one update did with one parameter.
struct Use {
  const Update* update = nullptr;
  const ParameterState* state = nullptr;
  const Value* before = nullptr;  // as the last update left it; null if that is unknown
  const Value* after = nullptr;
  const Value* gradient = nullptr;
  GradientChain chain;
};

// A leaf that got a gradient, or a tensor that an optimizer holds.
struct Parameter {
  const Value* value = nullptr;
  const Label* label = nullptr;
  const Value* initial = nullptr;  // before its first update
  std::vector<Gradient> gradients;
  std::vector<Use> uses;              // without skipped updates
  const Parameter* holder = nullptr;  // itself if an optimizer holds it, or the shard that it was gathered from
};

class Training {
 public:
  Training(const Trace& recorded, StepRange range);
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  const Trace& trace;
  const StepRange steps;
  const TorchCode code;
  std::vector<Pass> passes;
  std::vector<Update> updates;
  std::vector<Parameter> parameters;

  std::vector<const LoopEvent*> events(LoopEventKind kind) const;

  // The last that began before this op; null if there is none.
  const Pass* pass_at(OpId op) const;

  // From the end of the pass before to the start of this one.
  std::span<const Op> ops_before(const Pass& pass) const;
  std::span<const Op> ops_between(OpId after, OpId last) const;

  // The first few of each line that calls backward, the last, and some between. Reading all would take too long.
  std::vector<const Pass*> sampled_passes() const;

  std::string name_of(const Parameter& parameter) const;
  OpPlace locate(const LoopEvent& event) const;

 private:
  using Indices = std::unordered_map<Identity, std::size_t, IdentityHash>;

  Parameter& parameter_of(const Value& value, Indices& indices);
  void add_events();
  void add_uses(Indices& indices);
  void add_gradients(Indices& indices);
  void link_shards();
  void follow_gradients();
};

// Nothing where the digest cannot show that two tensors agree.
std::optional<std::uint64_t> checksum_of(const Trace& trace, const Value* value);

// These are false where the value has no digest.
bool is_all_zero(const Trace& trace, const Value* value);
bool is_finite_nonzero(const Trace& trace, const Value* value);
bool is_unchanged(const Trace& trace, const Value* before, const Value* after);

// Whether backward found the same values in it the first time and the last.
bool never_changes(const Trace& trace, const Parameter& parameter);

// The tensor in the op's first port, or null.
const Value* first_input(const Trace& trace, const Op& op);
const Value* first_output(const Trace& trace, const Op& op);

// The learning rate; nothing if the parameter's group has none.
std::optional<double> rate_of(const Trace& trace, const Use& use);

// GradScaler's; 1 without one.
double loss_scale_in(const Trace& trace, std::uint64_t step);

// An argument that is a whole number or a switch, or the first of a list of them.
std::optional<std::int32_t> number_in(const Trace& trace, const Op& op, std::string_view slot);

}  // namespace opscope::laws
