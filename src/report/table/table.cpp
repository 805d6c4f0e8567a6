#include "report/table/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/utf8.h"
#include "report/op_text.h"
#include "report/text.h"
#include "trace/trace.h"

namespace opscope {

using enum ColumnGroup;
const std::array<Column, kColumnCount> table_columns = {{
    {"op", 24, kPlace},
    {"tensor", 28, kPlace},
    {"call", 7, kPlace},
    {"step", 7, kPlace},
    {"phase", 10, kPlace},
    {"module", 28, kPlace},
    {"source line", 24, kPlace},
    {"numel", 11, kPlace},
    {"status", 17, kVerdict},
    {"error", 10, kVerdict},
    {"expected", 11, kVerdict},
    {"loss scale", 9, kVerdict},
    {"ref dtype", 9, kReference},
    {"ref max", 13, kReference},
    {"ref min", 13, kReference},
    {"ref mean", 13, kReference},
    {"ref norm", 13, kReference},
    {"ref zeros", 9, kReference},
    {"ref inf", 8, kReference},
    {"ref nan", 8, kReference},
    {"cand dtype", 9, kCandidate},
    {"cand max", 13, kCandidate},
    {"cand min", 13, kCandidate},
    {"cand mean", 13, kCandidate},
    {"cand norm", 13, kCandidate},
    {"cand zeros", 9, kCandidate},
    {"cand inf", 8, kCandidate},
    {"cand nan", 8, kCandidate},
    {"max ratio", 10, kRatio},
    {"min ratio", 10, kRatio},
    {"mean ratio", 10, kRatio},
    {"exact error", 10, kVerdict},
    {"cosine", 12, kVerdict},
    {"worst element", 14, kVerdict},
    {"ref worst", 13, kVerdict},
    {"cand worst", 13, kVerdict},
    {"ref op", 24, kPlace},
}};

namespace {

constexpr std::size_t kStatus = 8;
constexpr std::size_t kFirstOfReference = 12;
constexpr std::size_t kFirstOfCandidate = 20;
constexpr std::size_t kFirstRatio = 28;
constexpr std::size_t kFirstExact = 31;

Cell text(const char* bytes, Tone tone = Tone::kPlain) { return {Cell::Kind::kText, tone, 0, bytes}; }
Cell number(double value, Tone tone = Tone::kPlain) { return {Cell::Kind::kNumber, tone, value}; }
Cell count(std::uint64_t value, Tone tone = Tone::kPlain) {
  return {Cell::Kind::kCount, tone, static_cast<double>(value)};
}

// Further digits of a derived number would be noise.
double rounded(double value, int digits) {
  if (!std::isnormal(value) || std::abs(value) < 1e-100 || std::abs(value) > 1e6) return value;
  const double unit = std::pow(10, digits - 1 - static_cast<int>(std::floor(std::log10(std::abs(value)))));
  return unit >= 1 ? std::round(value * unit) / unit : std::round(value);
}

struct Side {
  std::optional<Digest> digest;
  bool is_beyond_float16 = false;
};

// Fills the eight cells of one run. `scale` is what the other run multiplies these values by.
Side add_side(const Trace& trace, const Value* value, bool checks_range, double scale, Cell* cells) {
  if (value == nullptr) return {};
  const DType dtype = trace.layout(*value).dtype;
  const bool is_half = is_floating(dtype) && traits(dtype).bytes <= 2;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal
  cells[0] = text(traits(dtype).name.data(), is_half ? Tone::kHalfPrecision : Tone::kPlain);
  Side side{trace.digest(*value)};
  if (!side.digest) return side;
  const Digest& digest = *side.digest;
  const auto statistic = [&](double logged) {
    constexpr double kRoundsToInf = 65520;
    if (std::isnan(logged)) return digest.nonfinite() == 0 ? Cell{} : number(logged, Tone::kAlarm);
    const bool is_beyond =
        checks_range && is_floating(dtype) && std::abs(logged) * std::max(scale, 1.0) >= kRoundsToInf;
    side.is_beyond_float16 |= is_beyond;
    return number(logged, is_beyond || std::isinf(logged) ? Tone::kAlarm : Tone::kPlain);
  };
  if (digest.finite() != 0 || (trace.is_dump() && digest.count != 0)) {
    cells[1] = statistic(digest.max);
    cells[2] = statistic(digest.min);
    cells[3] = statistic(digest.mean);
    if (!std::isnan(digest.rms)) cells[4] = number(rounded(static_cast<double>(digest.l2()), 7));
  }
  if (trace.dump_format() != "msprobe") cells[5] = count(digest.zero);
  if (digest.pos_inf + digest.neg_inf != 0) cells[6] = count(digest.pos_inf + digest.neg_inf, Tone::kAlarm);
  if (digest.nan != 0) cells[7] = count(digest.nan, Tone::kAlarm);
  return side;
}

void add_ratios(double scale, Cells& cells) {
  const double size =
      std::max(std::abs(cells[kFirstOfReference + 1].number), std::abs(cells[kFirstOfReference + 2].number));
  for (std::size_t i = 0; i < 3; ++i) {
    const Cell& reference = cells[kFirstOfReference + 1 + i];
    const Cell& candidate = cells[kFirstOfCandidate + 1 + i];
    if (reference.kind == Cell::Kind::kBlank || candidate.kind == Cell::Kind::kBlank) continue;
    const double unscaled = candidate.number / scale;
    const double ratio = unscaled == 0 && reference.number == 0 ? 1 : unscaled / reference.number;
    // A mean near zero has a wild ratio that says nothing.
    const bool is_close = std::abs(ratio - 1) < 0.05 || std::abs(unscaled - reference.number) < 1e-3 * size;
    cells[kFirstRatio + i] = number(rounded(ratio, 7), is_close ? Tone::kPlain : Tone::kWarning);
  }
}

Cell status_of(const TensorRow& row, const Side& reference, const Side& candidate) {
  const auto has_nonfinite = [](const Side& side) { return side.digest && side.digest->nonfinite() != 0; };
  const auto is_huge = [](const Side& side) {
    return side.digest && side.digest->count > std::numeric_limits<std::int32_t>::max();
  };
  if (row.is_finding) return text("finding", Tone::kAlarm);
  if (has_nonfinite(reference) || has_nonfinite(candidate)) return text("NaN or Inf", Tone::kAlarm);
  if (reference.is_beyond_float16 || candidate.is_beyond_float16) return text("beyond float16", Tone::kAlarm);
  if (row.error && row.expected && *row.error > *row.expected) return text("above expected", Tone::kWarning);
  if (is_huge(reference) || is_huge(candidate)) return text("beyond int32", Tone::kWarning);
  if (row.reference.value == nullptr) return text("candidate only");
  return row.candidate.value == nullptr ? text("reference only") : Cell{};
}

bool uses(const Trace* trace, DType dtype) {
  return trace != nullptr && std::ranges::count(trace->layouts, dtype, &Layout::dtype) != 0;
}

}  // namespace

std::string cell_text(std::string_view text) {
  constexpr std::size_t kLongest = 16000;  // Excel holds 32,767 UTF-16 units, and a character may need two
  std::string valid;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    valid += size == 0 ? "\xEF\xBF\xBD" : text.substr(0, size);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return shortened(printable(valid), kLongest);
}

Cell Table::Texts::name(TextId id) {
  if (trace->text(id).empty()) return {};
  const auto [entry, is_new] = names.try_emplace(id);
  if (is_new) entry->second = cell_text(trace->text(id));
  return text(entry->second.c_str());
}

Cell Table::Texts::line(const Op& op) {
  if (op.stack == 0) return {};
  const auto [entry, is_new] = lines.try_emplace(op.stack);
  if (is_new) entry->second = cell_text(location_text(locate(*trace, op)));
  return text(entry->second.c_str());
}

std::uint64_t Table::Texts::count_call(const TensorRow::Side& side) {
  if (side.op == nullptr || side.value == nullptr) return 0;
  const Label* const label = trace->label(*side.value);
  return calls[std::uint64_t{trace->op_types[side.op->type].name} << 32 | (label == nullptr ? 0 : label->name)]++;
}

Table::Table(const RankRows& rank) : reference_{rank.reference.get()}, candidate_{rank.candidate.get()} {
  // float16's range matters to a run that uses it or might, but not to one that has chosen bfloat16.
  checks_float16_range_ = uses(reference_.trace, DType::kFloat16) || uses(candidate_.trace, DType::kFloat16) ||
                          !(uses(reference_.trace, DType::kBFloat16) || uses(candidate_.trace, DType::kBFloat16));
}

Cells Table::cells(const TensorRow& row) {
  const bool has_candidate = row.candidate.op != nullptr;
  const TensorRow::Side& own = has_candidate ? row.candidate : row.reference;
  Texts& texts = has_candidate ? candidate_ : reference_;
  const std::uint64_t reference_call = reference_.count_call(row.reference);
  const std::uint64_t candidate_call = candidate_.count_call(row.candidate);
  Cells cells;
  if (own.op == nullptr || own.value == nullptr) return cells;
  const Trace& trace = *texts.trace;
  const Label* const label = trace.label(*own.value);
  cells = {texts.name(trace.op_types[own.op->type].name),
           texts.name(label == nullptr ? 0 : label->name),
           count(has_candidate ? candidate_call : reference_call),
           count(own.op->step),
           text(to_string(own.op->phase).data()),  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
           texts.name(trace.modules[own.op->module].path),
           texts.line(*own.op),
           count(trace.element_count(*own.value))};
  const auto add = [&](const Texts& run, const TensorRow::Side& side, double scale, std::size_t first) {
    return run.trace == nullptr ? Side{}
                                : add_side(*run.trace, side.value, checks_float16_range_, scale, &cells[first]);
  };
  const Side reference = add(reference_, row.reference, row.scale, kFirstOfReference);
  const Side candidate = add(candidate_, row.candidate, 1, kFirstOfCandidate);
  cells[kStatus] = status_of(row, reference, candidate);
  if (row.error) cells[kStatus + 1] = number(rounded(*row.error, 3));
  if (row.expected) cells[kStatus + 2] = number(rounded(*row.expected, 3));
  if (row.scale != 1) cells[kStatus + 3] = number(rounded(row.scale, 7));
  add_ratios(row.scale, cells);
  if (row.exact) {
    worst_index_ = fmt::format("[{}]", fmt::join(row.exact->worst_index, ", "));
    std::ranges::copy(
        std::array{number(rounded(row.exact->error, 7)), number(row.exact->cosine), text(worst_index_.c_str()),
                   number(row.exact->worst_reference), number(row.exact->worst_candidate)},
        &cells[kFirstExact]);
  }
  if (has_candidate && row.reference.op != nullptr &&
      reference_.trace->name(*row.reference.op) != trace.name(*own.op)) {
    cells.back() = reference_.name(reference_.trace->op_types[row.reference.op->type].name);
  }
  return cells;
}

}  // namespace opscope
