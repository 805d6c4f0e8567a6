#pragma once

#include <array>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "trace/trace.h"

namespace opscope {

enum class NonFiniteKind : std::uint8_t { kNan, kPosInf, kNegInf };
inline constexpr std::array kNonFiniteKinds{NonFiniteKind::kNan, NonFiniteKind::kPosInf, NonFiniteKind::kNegInf};

// In order of suspicion.
enum class Provenance : std::uint8_t {
  kComputed,
  kOutside,
  kNanConstant,
  kUninitialized,
  kLikelyMask,  // an Inf that is deliberate if a softmax receives it, and an accident otherwise
  kDeliberate,  // an Inf written as a constant, or derived from no parameter, data or random draw
};

// The first appearance of a NaN or Inf.
struct Birth {
  const Value* value = nullptr;
  const Op* op = nullptr;      // that made or imported the value, else the first to read it; null if there is none
  const Op* reader = nullptr;  // the first, of a value from outside
  std::uint32_t item = 0;
  std::uint64_t step = 0;
  NonFiniteKind nonfinite_kind = NonFiniteKind::kNan;
  Provenance provenance = Provenance::kComputed;
  bool is_constant = false;               // the op was given the Inf as a number
  const Birth* deliberate_inf = nullptr;  // that this op turned harmful
  std::uint64_t first_step_here = 0;      // in which this place in the program made a non-finite value

  std::uint64_t place() const { return op == nullptr ? 0 : std::uint64_t{op->stack} << 32 | op->type; }
};

// Whether `a` is the likelier culprit when both reach the same tensor.
bool is_more_suspect(const Birth& a, const Birth& b);

// How one kind of non-finite element got into a value.
struct Link {
  const Birth* birth = nullptr;
  const Value* previous = nullptr;  // null where it was born
  NonFiniteKind previous_kind = NonFiniteKind::kNan;
  bool passed_through_model = false;
  const Value* spread = nullptr;  // of a deliberate Inf: where it entered a gradient, or else was first reduced
  const Birth* rival = nullptr;   // as suspect as `birth`: digests do not say whose elements matter
};

// Traces every NaN and Inf to its birth. A value's inputs precede it, so one pass in order does it.
class Lineage {
 public:
  explicit Lineage(const Trace& trace);

  const Trace& trace() const { return trace_; }
  const std::deque<Birth>& births() const { return births_; }

  const Link* link(const Value& value, NonFiniteKind nonfinite_kind) const;

  // The kind with the most suspect birth, a NaN before any Inf. Nothing if the value is finite.
  std::optional<NonFiniteKind> worst_nonfinite(const Value& value) const;

  // Whether the value grows in proportion to the loss scale.
  bool is_scaled(const Value& value) const { return state(value).scaled; }

  // The tensors that one of an op's outputs may depend on.
  std::vector<const Value*> inputs_of(const Op& op, std::uint32_t item) const;

  // The position of the value in its op's lists, if those pair up; otherwise 0.
  std::uint32_t item_of(const Op& op, const Value& value) const;

 private:
  struct State {
    std::uint32_t links = 0;  // 1 + an index into links_, or 0
    bool varies = false;      // derives from a parameter, data or a random draw
    bool scaled = false;
    const Op* first_reader = nullptr;
    const Value* unseen =
        nullptr;  // itself or a source, if that came from outside this process's ops and was never digested
  };
  using Links = std::array<Link, kNonFiniteKinds.size()>;

  State& state(const Value& value) { return states_[static_cast<std::size_t>(&value - trace_.values.data())]; }
  const State& state(const Value& value) const {
    return states_[static_cast<std::size_t>(&value - trace_.values.data())];
  }

  void seed_states();
  void visit(const Value& value);
  std::vector<const Value*> parents_of(const Value& value, const Op* op) const;
  void inherit_traits(const Value& value, const Op* op, const std::vector<const Value*>& parents);
  Link trace_view(const Value& value, NonFiniteKind nonfinite_kind, const std::vector<const Value*>& parents);
  Link trace_computed(const Value& value, NonFiniteKind nonfinite_kind, const Op& op,
                      const std::vector<const Value*>& parents);
  Link trace_new(const Value& value, NonFiniteKind nonfinite_kind, const Op& op,
                 const std::vector<const Value*>& parents);
  Link trace_hidden(Birth birth, const std::vector<const Value*>& parents);
  Link trace_number(const Op& op, NonFiniteKind nonfinite_kind) const;
  Link trace_recomputed(const Value& value, NonFiniteKind nonfinite_kind, const Op& op) const;
  Link from_nowhere(const Value& value, const Value& base, NonFiniteKind nonfinite_kind, const Value& digested,
                    const Op* reader);
  Link inherit(const std::vector<const Value*>& parents, std::initializer_list<NonFiniteKind> kinds) const;
  Link give_birth(Birth birth);
  void note_passage(Link& found, const Value& value, const Op& op) const;

  const Trace& trace_;
  std::vector<State> states_;
  std::deque<Links> links_;
  std::deque<Birth> births_;
  std::unordered_map<std::uint64_t, std::uint64_t> first_step_by_place_;
  std::unordered_map<std::uint64_t, const Value*> nonfinite_by_checksum_;
  std::vector<const Op*> number_reads_;
};

std::uint64_t count_of(const Digest& digest, NonFiniteKind nonfinite_kind);

}  // namespace opscope
