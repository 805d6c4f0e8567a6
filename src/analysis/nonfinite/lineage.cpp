#include "analysis/nonfinite/lineage.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "analysis/summary.h"
#include "analysis/unchecked.h"

namespace opscope {
namespace {

bool is_deliberate(const Birth& birth) { return birth.provenance >= Provenance::kLikelyMask; }

Link likelier(const Link& a, const Link& b) {
  if (a.birth == nullptr || b.birth == nullptr) return a.birth != nullptr ? a : b;
  const bool takes_b = is_more_suspect(*b.birth, *a.birth);
  Link chosen = takes_b ? b : a;
  const Birth* const other = (takes_b ? a : b).birth;
  const bool is_rival = other->place() != chosen.birth->place() && other->provenance == Provenance::kComputed &&
                        other->first_step_here == chosen.birth->first_step_here;
  if (chosen.rival == nullptr && is_rival) chosen.rival = other;
  return chosen;
}

bool has_scalar(const Op& op, bool (*test)(double)) {
  return std::ranges::any_of(
      op.scalars, [&](const Scalar& scalar) { return scalar.kind == ScalarKind::kReal && test(scalar.number()); });
}

bool is_nan(double number) { return std::isnan(number); }
bool is_inf(double number) { return std::isinf(number); }

// By a negative factor, or a base below one.
bool turns_sign(const Trace& trace, const Op& op, const OpMeaning& meaning) {
  return std::ranges::any_of(op.scalars, [&](const Scalar& scalar) {
    if (meaning.is_exponential()) return scalar.number() < 1;
    return scalar.number() < 0 && trace.slot_name(op, scalar.slot) == "alpha";
  });
}

// Inf in some places and one number in all the others, as the logarithm or the reciprocal of zeros and ones is.
bool looks_like_mask(const Trace& trace, const Value& value, const std::vector<const Value*>& parents) {
  const auto digest = trace.digest(value);
  return digest && digest->finite() != 0 && digest->nan == 0 && digest->min == digest->max &&
         std::ranges::none_of(parents, &Value::requires_grad);
}

// An elementwise op cannot spread a NaN or Inf, so one that ends with more than it was given has made some itself.
bool has_more_than_its_inputs(const Trace& trace, const Value& value, NonFiniteKind nonfinite_kind,
                              const std::vector<const Value*>& parents) {
  const auto amount = [&](const Digest& digest) {
    return static_cast<long double>(nonfinite_kind == NonFiniteKind::kNan ? digest.nan
                                                                          : digest.pos_inf + digest.neg_inf);
  };
  const auto own = trace.digest_counts(value);
  if (!own) return false;
  long double given = 0;
  for (const Value* parent : parents) {
    const auto digest = trace.digest_counts(*parent);
    if (!digest) return false;
    if (digest->count != 0) given += amount(*digest) * own->count / digest->count;
  }
  return amount(*own) > given + 0.5L;
}

// A kernel need not fill the memory that it is given, and what it leaves may hold anything.
bool may_be_unwritten(const Trace& trace, const Link& link) {
  const Birth& birth = *link.birth;
  if (birth.op == nullptr || trace.meaning(*birth.op).role != OpRole::kKernel || link.previous == nullptr) return false;
  const auto port = std::ranges::find(birth.op->outputs, birth.value->id, &Port::value);
  const bool is_direct =
      link.previous == birth.value || std::ranges::count(link.previous->sources, birth.value->id) != 0;
  return is_direct && port != birth.op->outputs.end() && port->access == Access::kOverwrite;
}

// As the padded sums of attention are: the kernel has a larger result, which is finite.
bool is_side_result(const Trace& trace, const Birth& birth) {
  return std::ranges::any_of(birth.op->outputs, [&](const Port& port) {
    const Value* const result = trace.find_value(port.value);
    const auto digest = result != nullptr ? trace.digest_counts(*result) : std::nullopt;
    return digest && digest->nonfinite() == 0 && digest->count > trace.element_count(*birth.value);
  });
}

// An excerpt has the values that its ops read, and not how the finite ones among them were made.
bool has_unread_past(const Trace& trace, const Value& value, const Op* op) {
  if (trace.excerpt.empty()) return false;
  const auto is_absent = [&](ValueId id) { return trace.find_value(id) == nullptr; };
  if (op != nullptr) return std::ranges::any_of(op->inputs, is_absent, &Port::value);
  return value.sources.empty() ? value.origin == Origin::kComputed : std::ranges::any_of(value.sources, is_absent);
}

Provenance provenance_of_outside(const Digest& digest, NonFiniteKind nonfinite_kind) {
  if (nonfinite_kind == NonFiniteKind::kNan || digest.nan != 0) return Provenance::kOutside;
  if (digest.zero == digest.finite()) return Provenance::kDeliberate;
  return digest.pos_inf == 0 ? Provenance::kLikelyMask : Provenance::kOutside;
}

}  // namespace

std::uint64_t count_of(const Digest& digest, NonFiniteKind nonfinite_kind) {
  return nonfinite_kind == NonFiniteKind::kNan      ? digest.nan
         : nonfinite_kind == NonFiniteKind::kPosInf ? digest.pos_inf
                                                    : digest.neg_inf;
}

// A place that has made such values for many steps without harm is the less likely one.
bool is_more_suspect(const Birth& a, const Birth& b) {
  const auto key = [](const Birth& birth) {
    return std::tuple(std::max(birth.provenance, Provenance::kOutside), ~birth.first_step_here, birth.provenance,
                      birth.value->id);
  };
  return key(a) < key(b);
}

Lineage::Lineage(const Trace& trace) : trace_(trace), states_(trace.values.size()) {
  seed_states();
  for (const Value& value : trace.values) visit(value);
}

const Link* Lineage::link(const Value& value, NonFiniteKind nonfinite_kind) const {
  const std::uint32_t index = state(value).links;
  if (index == 0) return nullptr;
  const Link& found = links_[index - 1][static_cast<std::size_t>(nonfinite_kind)];
  return found.birth == nullptr ? nullptr : &found;
}

std::optional<NonFiniteKind> Lineage::worst_nonfinite(const Value& value) const {
  if (link(value, NonFiniteKind::kNan) != nullptr) return NonFiniteKind::kNan;
  const Link* positive = link(value, NonFiniteKind::kPosInf);
  const Link* negative = link(value, NonFiniteKind::kNegInf);
  if (negative != nullptr && (positive == nullptr || is_more_suspect(*negative->birth, *positive->birth))) {
    return NonFiniteKind::kNegInf;
  }
  return positive != nullptr ? std::optional(NonFiniteKind::kPosInf) : std::nullopt;
}

std::vector<const Value*> Lineage::inputs_of(const Op& op, std::uint32_t item) const {
  std::vector<const Value*> inputs;
  for (const Port& port : op.inputs) {
    if (!reads(port.access) || (item != 0 && port.item != 0 && port.item != item) || trace_.is_opaque(op, port))
      continue;
    if (const Value* input = trace_.find_value(port.value)) inputs.push_back(input);
  }
  return inputs;
}

std::uint32_t Lineage::item_of(const Op& op, const Value& value) const {
  if (!trace_.meaning(op).has(kPairsItems)) return 0;
  const auto port = std::ranges::find(op.outputs, value.id, &Port::value);
  return port == op.outputs.end() ? 0 : port->item;
}

void Lineage::seed_states() {
  for (const Mark& mark : trace_.marks) {
    const Value* value = trace_.find_value(mark.value);
    if (value != nullptr && (mark.kind == MarkKind::kSeed || mark.kind == MarkKind::kLossScale)) {
      state(*value).scaled = true;
    }
  }
  for (const Op& op : trace_.ops) {
    if (trace_.meaning(op).reads_number()) number_reads_.push_back(&op);
    for (const Port& port : op.inputs) {
      const Value* value = reads(port.access) ? trace_.find_value(port.value) : nullptr;
      if (value != nullptr && state(*value).first_reader == nullptr) state(*value).first_reader = &op;
    }
  }
}

void Lineage::visit(const Value& value) {
  const bool is_computed = value.origin == Origin::kComputed && value.sources.empty();
  const Op* const op = is_computed ? trace_.find_op(value.op) : nullptr;
  const auto parents = parents_of(value, op);
  inherit_traits(value, op, parents);
  if (!is_floating(trace_.layout(value).dtype) && value.digest.is_known()) return;

  // A value without a digest is taken to pass on whatever it was given.
  const auto digest = trace_.digest_counts(value);
  if (digest && digest->nonfinite() == 0) return;
  Links links;
  for (const NonFiniteKind nonfinite_kind : kNonFiniteKinds) {
    Link& found = links[static_cast<std::size_t>(nonfinite_kind)];
    if (!digest) {
      found = inherit(parents, {nonfinite_kind});
    } else if (count_of(*digest, nonfinite_kind) != 0) {
      found = op != nullptr ? trace_computed(value, nonfinite_kind, *op, parents)
                            : trace_view(value, nonfinite_kind, parents);
    }
    if (found.birth != nullptr && op != nullptr) note_passage(found, value, *op);
  }
  if (std::ranges::all_of(links, [](const Link& found) { return found.birth == nullptr; })) return;
  links_.push_back(links);
  state(value).links = static_cast<std::uint32_t>(links_.size());
  if (const auto full = op != nullptr ? trace_.digest(value) : std::nullopt)
    nonfinite_by_checksum_[full->checksum] = &value;
}

std::vector<const Value*> Lineage::parents_of(const Value& value, const Op* op) const {
  std::vector<const Value*> parents;
  if (op != nullptr) parents = inputs_of(*op, item_of(*op, value));
  for (const ValueId id : value.sources) {
    if (const Value* source = trace_.find_value(id)) parents.push_back(source);
  }
  std::erase_if(parents, [&](const Value* parent) { return parent->id >= value.id; });
  return parents;
}

void Lineage::inherit_traits(const Value& value, const Op* op, const std::vector<const Value*>& parents) {
  State& own = state(value);
  const Label* label = trace_.label(value);
  const bool is_trained = label != nullptr && label->role != Role::kBuffer;
  own.varies = is_trained || value.requires_grad || value.origin == Origin::kOutside || own.scaled ||
               (op != nullptr && trace_.kind(*op) == OpKind::kRandom);
  for (const Value* parent : parents) {
    own.varies |= state(*parent).varies;
    own.scaled |= state(*parent).scaled && !is_trained && (op == nullptr || op->phase != Phase::kOptimizer);
    if (op == nullptr && own.unseen == nullptr) own.unseen = state(*parent).unseen;
  }
  const bool is_table =
      op != nullptr && !value.digest.is_known() && !parents.empty() && parents.front() == unread_table(trace_, *op);
  if (is_table) own.unseen = state(*parents.front()).unseen;
  own.varies = own.varies || has_unread_past(trace_, value, op);
  const bool is_from_nowhere = value.origin == Origin::kOutside || value.origin == Origin::kUninitialized ||
                               (op != nullptr && trace_.kind(*op) == OpKind::kCollective);
  if (is_from_nowhere && !value.digest.is_known()) own.unseen = &value;
}

Link Lineage::trace_view(const Value& value, NonFiniteKind nonfinite_kind, const std::vector<const Value*>& parents) {
  const Link inherited = inherit(parents, {nonfinite_kind});
  if (inherited.birth != nullptr) return inherited;
  const Value* const unseen = state(value).unseen;
  return from_nowhere(value, unseen != nullptr ? *unseen : value, nonfinite_kind, value, state(value).first_reader);
}

Link Lineage::trace_computed(const Value& value, NonFiniteKind nonfinite_kind, const Op& op,
                             const std::vector<const Value*>& parents) {
  const OpMeaning& meaning = trace_.meaning(op);
  const bool keeps_sign = meaning.has(kKeepsInfSign) && !turns_sign(trace_, op, meaning);
  const auto inherit_same = [&](const std::vector<const Value*>& from) {
    return nonfinite_kind == NonFiniteKind::kNan || keeps_sign
               ? inherit(from, {nonfinite_kind})
               : inherit(from, {NonFiniteKind::kPosInf, NonFiniteKind::kNegInf});
  };
  Link inherited = inherit_same(parents);
  if (inherited.birth == nullptr || (meaning.hides_ops() && is_deliberate(*inherited.birth)))
    return trace_new(value, nonfinite_kind, op, parents);

  if (meaning.role == OpRole::kKernel && may_be_unwritten(trace_, inherited)) {
    Link own = give_birth({.value = &value, .op = &op, .step = op.step, .nonfinite_kind = nonfinite_kind});
    const Birth* const earlier = inherited.birth;
    if (!is_side_result(trace_, *earlier) && !is_more_suspect(*own.birth, *earlier)) {
      inherited.rival = own.birth;
      return inherited;
    }
    own.rival = earlier;
    return own;
  }
  if (meaning.has(kSelects)) {
    // A branch that was not taken may hold such elements too. One with exactly as many as the result is the one taken.
    const auto amount = [&](const Value* v) {
      return count_of(trace_.digest_counts(*v).value_or(Digest{}), nonfinite_kind);
    };
    auto matching = parents;
    std::erase_if(matching, [&](const Value* parent) { return amount(parent) != amount(&value); });
    if (const Link exact = inherit_same(matching); exact.birth != nullptr) inherited = exact;
  }
  if (meaning.has(kElementwise) && has_more_than_its_inputs(trace_, value, nonfinite_kind, parents)) {
    return likelier(inherited, trace_new(value, nonfinite_kind, op, parents));
  }
  return inherited;
}

// For a kind that no input had as such.
Link Lineage::trace_new(const Value& value, NonFiniteKind nonfinite_kind, const Op& op,
                        const std::vector<const Value*>& parents) {
  const OpMeaning& meaning = trace_.meaning(op);
  if (const Link number = trace_number(op, nonfinite_kind); number.birth != nullptr) return number;
  if (const Link original = trace_recomputed(value, nonfinite_kind, op); original.birth != nullptr) return original;
  if (const Value* const table = unread_table(trace_, op); table != nullptr && state(*table).unseen != nullptr)
    return from_nowhere(*state(*table).unseen, *state(*table).unseen, nonfinite_kind, value, &op);
  Birth birth{
      .value = &value, .op = &op, .item = item_of(op, value), .step = op.step, .nonfinite_kind = nonfinite_kind};

  if (meaning.hides_ops()) return trace_hidden(birth, parents);
  if (nonfinite_kind != NonFiniteKind::kNan) {
    const bool varies = trace_.kind(op) == OpKind::kRandom || trace_.kind(op) == OpKind::kCollective ||
                        std::ranges::any_of(parents, [&](const Value* parent) { return state(*parent).varies; });
    // An update may mask parameters, but no setting of an optimizer is meant to be infinite.
    if (op.phase == Phase::kOptimizer && has_scalar(op, is_inf) && !meaning.has(kWritesConstant))
      return give_birth(birth);
    if (!varies || has_scalar(op, is_inf)) {
      birth.provenance = Provenance::kDeliberate;
      birth.is_constant = has_scalar(op, is_inf);
    } else if (op.phase == Phase::kForward && meaning.singularity != Singularity::kNone &&
               looks_like_mask(trace_, value, parents)) {
      birth.provenance = Provenance::kLikelyMask;
    }
    return give_birth(birth);
  }

  // Softmax takes -Inf in its stride unless a whole row has it, but never +Inf.
  Link inf = inherit(parents, {NonFiniteKind::kPosInf});
  if (!meaning.has(kHasSoftmax) || inf.birth == nullptr)
    inf = likelier(inf, inherit(parents, {NonFiniteKind::kNegInf}));
  if (inf.birth != nullptr) {
    const Provenance least_deliberate = meaning.has(kHasSoftmax) ? Provenance::kLikelyMask : Provenance::kDeliberate;
    if (inf.birth->provenance < least_deliberate) return inf;
    birth.deliberate_inf = inf.birth;
  } else if (meaning.has(kWritesConstant) && has_scalar(op, is_nan)) {
    birth.provenance = Provenance::kNanConstant;
  }
  return give_birth(birth);
}

Link Lineage::trace_hidden(Birth birth, const std::vector<const Value*>& parents) {
  const Digest digest = trace_.digest_counts(*birth.value).value_or(Digest{});
  const bool is_mask = birth.op->phase == Phase::kForward && digest.count > 1 && digest.neg_inf == digest.nonfinite();
  if (is_mask) birth.provenance = Provenance::kLikelyMask;
  const Link inf = birth.nonfinite_kind == NonFiniteKind::kNan
                       ? inherit(parents, {NonFiniteKind::kPosInf, NonFiniteKind::kNegInf})
                       : Link{};
  return inf.birth != nullptr && !is_deliberate(*inf.birth) ? inf : give_birth(birth);
}

// A non-finite number among an op's arguments has most likely come out of a tensor through item().
Link Lineage::trace_number(const Op& op, NonFiniteKind nonfinite_kind) const {
  const bool has_nan = nonfinite_kind == NonFiniteKind::kNan && has_scalar(op, is_nan);
  if (!has_nan && (trace_.meaning(op).has(kWritesConstant) || !has_scalar(op, is_inf))) return {};
  constexpr int kMostReadsTried = 1000;
  auto read = std::ranges::lower_bound(number_reads_, op.id, {}, &Op::id);
  for (int tried = 0; read != number_reads_.begin() && tried < kMostReadsTried; ++tried) {
    const Op& item = **--read;
    if (item.step + 1 < op.step) break;
    const auto inputs = inputs_of(item, 0);
    const Link found = has_nan ? inherit(inputs, {NonFiniteKind::kNan})
                               : inherit(inputs, {NonFiniteKind::kPosInf, NonFiniteKind::kNegInf});
    if (found.birth != nullptr && !is_deliberate(*found.birth)) return found;
  }
  return {};
}

// Checkpointing runs forward ops again during backward, and what they make was born the first time.
Link Lineage::trace_recomputed(const Value& value, NonFiniteKind nonfinite_kind, const Op& op) const {
  if (op.phase != Phase::kBackward) return {};
  const auto twin = nonfinite_by_checksum_.find(trace_.digest(value).value_or(Digest{}).checksum);
  const Link first = twin != nonfinite_by_checksum_.end() ? inherit({twin->second}, {nonfinite_kind}) : Link{};
  const Op* const maker = first.birth != nullptr ? first.birth->op : nullptr;
  const bool is_same_op = maker != nullptr && maker->phase == Phase::kForward && maker->step == op.step &&
                          maker->type == op.type && line_of(trace_, *maker) == line_of(trace_, op);
  return is_same_op ? first : Link{};
}

// `base` is where the memory first appeared, and `value` the part of it in which it was seen. `digested` is
// that too, or the rows that `reader` has taken out of it.
Link Lineage::from_nowhere(const Value& value, const Value& base, NonFiniteKind nonfinite_kind, const Value& digested,
                           const Op* reader) {
  const Digest digest = trace_.digest(digested).value_or(Digest{});
  const Op* const importer = base.origin == Origin::kView ? nullptr : trace_.find_op(base.op);
  Birth birth{.value = &value,
              .op = importer != nullptr ? importer : reader,
              .reader = reader,
              .nonfinite_kind = nonfinite_kind};
  if (birth.op != nullptr) birth.step = birth.op->step;
  if (base.origin == Origin::kComputed) {
    birth.value = &base;
    // Its op was cut off or dropped, and whatever is called computed must have one.
    if (birth.op == nullptr) birth.provenance = Provenance::kOutside;
    return give_birth(birth);
  }
  if (base.origin == Origin::kUninitialized) {
    birth.provenance = Provenance::kUninitialized;
    return give_birth(birth);
  }
  birth.provenance = provenance_of_outside(digest, nonfinite_kind);
  if (reader != nullptr) birth.step = reader->step;

  // The very same bits as a recorded tensor: it has been on a round trip through NumPy, a file or a Python number.
  if (const auto twin = nonfinite_by_checksum_.find(digest.checksum); twin != nonfinite_by_checksum_.end()) {
    const Link copied = inherit({twin->second}, {nonfinite_kind});
    const Op* const maker = trace_.find_op(twin->second->op);
    const bool is_recent = maker != nullptr && maker->step + 1 >= birth.step;
    if (copied.birth != nullptr && is_recent &&
        (birth.provenance != Provenance::kDeliberate || nonfinite_kind != NonFiniteKind::kNegInf)) {
      return copied;
    }
  }
  return give_birth(birth);
}

Link Lineage::inherit(const std::vector<const Value*>& parents, std::initializer_list<NonFiniteKind> kinds) const {
  Link best;
  for (const Value* parent : parents) {
    for (const NonFiniteKind nonfinite_kind : kinds) {
      const Link* const found = link(*parent, nonfinite_kind);
      if (found != nullptr)
        best = likelier(
            best, {found->birth, parent, nonfinite_kind, found->passed_through_model, found->spread, found->rival});
    }
  }
  return best;
}

Link Lineage::give_birth(Birth birth) {
  birth.first_step_here = first_step_by_place_.try_emplace(birth.place(), birth.step).first->second;
  return {.birth = &births_.emplace_back(birth)};
}

void Lineage::note_passage(Link& found, const Value& value, const Op& op) const {
  found.passed_through_model |= trace_.modules[op.module].root_has_parameters;
  if (!is_deliberate(*found.birth) || found.previous == nullptr) return;
  const bool enters_gradient = op.phase == Phase::kBackward && is_scaled(value) && !is_scaled(*found.previous);
  const bool is_reduced = trace_.element_count(value) < trace_.element_count(*found.previous);
  if (enters_gradient || (is_reduced && found.spread == nullptr)) found.spread = &value;
}

}  // namespace opscope
