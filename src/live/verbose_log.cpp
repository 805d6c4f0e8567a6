#include "live/verbose_log.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/rank.h"
#include "base/secrets.h"
#include "base/strings.h"
#include "base/suggest.h"
#include "digest/elements.h"
#include "record/value_tracker.h"
#include "report/graph/graph_report.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::live {
namespace {

// Level 1 has the names.
constexpr int kTypes = 2;
constexpr int kStatistics = 3;
constexpr int kGraph = 4;
constexpr int kValues = 5;

constexpr std::string_view kComponentPrefix = "opscope.";
constexpr std::string_view kComponents[] = {"opscope.forward", "opscope.backward", "opscope.optimizer", "opscope.steps",
                                            "opscope.recorder"};

bool fits(const std::string& pattern, std::string_view component) {
  return ::fnmatch(pattern.c_str(), std::string(component).c_str(), 0) == 0;
}

// The first elements in row-major order.
std::string values_text(const adapter::Tensor& tensor) {
  constexpr std::int64_t kMostValues = 100;
  const auto elements = elements_of(tensor);
  if (!elements || is_complex(tensor.dtype)) return "";
  const auto size = static_cast<std::int64_t>(traits(tensor.dtype).bytes);
  std::int64_t count = 1;
  for (const std::int64_t length : elements->shape) count *= length;
  std::vector<std::string> words;
  for (std::int64_t index = 0; index < std::min(count, kMostValues); ++index) {
    std::int64_t offset = 0;
    std::int64_t rest = index;
    for (std::size_t axis = elements->shape.size(); axis-- > 0; rest /= elements->shape[axis]) {
      offset += rest % elements->shape[axis] * elements->strides[axis];
    }
    double number = 0;
    const char* const bytes = static_cast<const char*>(elements->data) + offset * size;
    decode_numbers(tensor.dtype, {bytes, static_cast<std::size_t>(size)}, {&number, 1});
    const bool is_narrow = is_floating(tensor.dtype) && tensor.dtype != DType::kFloat64;
    words.push_back(is_narrow ? fmt::to_string(static_cast<float>(number)) : fmt::to_string(number));
  }
  if (count > kMostValues) words.push_back(fmt::format("... {} more", with_commas(count - kMostValues)));
  return fmt::format("         [{}]\n", fmt::join(words, ", "));
}

std::string tensor_lines(std::string_view direction, const adapter::Tensor& tensor, const adapter::OpType& type,
                         int level, bool has_values, const adapter::Framework& framework) {
  TensorSummary summary = describe(tensor, &type);
  std::string text = fmt::format("    {:3}  {}  {}", direction, printable(summary.slot), type_text(summary));
  if (summary.device != "cpu") text += " on " + summary.device;
  if (level >= kStatistics && has_values) {
    summary.digest = digest_tensor(tensor, framework);
    text += "  " + statistics_text(summary);
  }
  if (level >= kGraph && tensor.requires_grad) text += "  requires_grad";
  return text + "\n" + (level >= kValues && has_values ? values_text(tensor) : "");
}

std::string call_with_arguments(const adapter::OpStart& start) {
  OpSummary op;
  op.name = start.type->name;
  for (const adapter::Scalar& scalar : std::span(start.scalars, start.scalar_count)) {
    const char* const slot = scalar.slot < start.type->slot_count ? start.type->slots[scalar.slot] : "argument";
    if (op.scalars.empty() || op.scalars.back().slot != slot) op.scalars.push_back({slot, {}, scalar.item != 0});
    ScalarSummary::Item& item = op.scalars.back().items.emplace_back(scalar.bits);
    if (scalar.kind == ScalarKind::kReal) item = std::bit_cast<double>(scalar.bits);
    if (scalar.kind == ScalarKind::kBool) item = scalar.bits != 0;
    if (scalar.kind == ScalarKind::kText) item = mask_named_value(slot, scalar.text);
  }
  return call_text(op);
}

std::string node_text(const adapter::NodeRef& node) {
  if (node.leaf != nullptr) return "leaf " + type_text(describe(*node.leaf, nullptr));
  return node.thread == 0 ? "none" : fmt::format("#{}", node.sequence);
}

}  // namespace

VlogLevels parse_vlog_levels(std::string_view text) {
  VlogLevels levels;
  for (const std::string& entry : split(text, ',')) {
    const auto equals = entry.rfind('=');
    const auto level = parse_number<int>(trimmed(entry.substr(equals + 1)));
    if (!level) {
      throw Error(
          fmt::format("'{}' gives no log level; write 3, or patterns with levels as in layers.3=3,softmax=5", entry));
    }
    levels.emplace_back(equals == std::string_view::npos ? "*" : trimmed(entry.substr(0, equals)), *level);
  }
  VerboseLog().set_levels(levels);
  return levels;
}

void VerboseLog::set_levels(const VlogLevels& levels) {
  std::vector<Rule> rules;
  int default_level = 0;
  for (const auto& entry : levels) {
    const auto& [text, level] = entry;
    if (level < 0) throw Error(fmt::format("a log level is 0 or more, not {}", level));
    if (text == "*") {
      default_level = level;
      continue;
    }
    const auto known = std::ranges::find(rules_, text, &Rule::text);
    Rule& rule = rules.emplace_back(Rule{text, {}, level, known != rules_.end() && known->has_matched});
    if (!text.starts_with(kComponentPrefix)) {
      rule.patterns.emplace_back(text);
      // "layers.3.*" is meant to include the ops of layers.3 itself.
      if (text.size() > 2 && text.ends_with(".*")) rule.patterns.emplace_back(text.substr(0, text.size() - 2));
    } else if (std::ranges::none_of(kComponents, [&](auto component) { return fits(entry.first, component); })) {
      throw Error(fmt::format("opscope has no component '{}'; {}", text, suggest(text, kComponents)));
    }
  }
  for (const Rule& old : rules_) {
    const bool was_idle = has_seen_op_ && !old.has_matched && !old.patterns.empty() && old.level > 0;
    if (was_idle && std::ranges::count(rules, old.text, &Rule::text) == 0) {
      warn(printable(
          fmt::format("the log pattern '{}' fitted no op, module or line; level 1 shows their names", old.text)));
    }
  }
  has_seen_op_ = false;
  rules_ = std::move(rules);
  default_level_ = default_level;
  const auto rank = known_rank();
  prefix_ = rank ? fmt::format("opscope: rank {}: ", *rank) : "opscope: ";
}

bool VerboseLog::is_on() const {
  return default_level_ > 0 || std::ranges::any_of(rules_, [](const Rule& rule) { return rule.level > 0; });
}

int VerboseLog::level_of(const Call& call) {
  if (rules_.empty()) return default_level_;
  has_seen_op_ = true;
  std::vector<OpNames::Line> lines;
  lines.reserve(call.site->stack.size());
  for (const SourceFrame& frame : call.site->stack) lines.push_back({frame.file, frame.line});
  const auto matches = [&](const OpPattern& pattern) {
    return pattern.matches({call.name, call.site->module, call.site->root_type, lines}) ||
           (!call.node.empty() && pattern.matches({call.node, call.site->module, call.site->root_type, lines}));
  };
  int level = default_level_;
  for (Rule& rule : rules_) {
    if (rule.patterns.empty() ? fits(rule.text, kComponents[static_cast<std::size_t>(call.phase)])
                              : std::ranges::any_of(rule.patterns, matches)) {
      rule.has_matched = true;
      level = rule.level;
    }
  }
  return level;
}

int VerboseLog::level_of(std::string_view component) {
  for (const Rule& rule : rules_ | std::views::reverse) {
    if (rule.patterns.empty() && fits(rule.text, component)) return rule.level;
  }
  return default_level_;
}

void VerboseLog::write_line(std::string_view text) { out_.write(fmt::format("{}{}\n", prefix_, printable(text))); }

std::string VerboseLog::heading(const Call& call, std::string_view what) const {
  std::string text =
      fmt::format("{}step {} {}  {}  {}", prefix_, call.step, to_string(call.phase), what, location_text(*call.site));
  for (const std::string_view part : {std::string_view(call.site->module), call.node}) {
    if (!part.empty()) text += "  " + printable(part);
  }
  return text + "\n";
}

void VerboseLog::begin_op(const Call& call, int level, const adapter::OpStart& start,
                          const adapter::Framework& framework) {
  std::string text = heading(call, level >= kTypes ? call_with_arguments(start) : printable(call.name));
  if (level >= kGraph && call.node.empty()) text += traceback_text(call.site->stack, "    ");
  for (const adapter::Tensor& tensor : std::span(start.tensors, level >= kTypes ? start.tensor_count : 0)) {
    text += tensor_lines("in", tensor, *start.type, level, reads(tensor.access), framework);
  }
  out_.write(text);
}

void VerboseLog::end_op(int level, const adapter::OpType& type, const adapter::OpEnd& end, std::uint64_t first_sequence,
                        const adapter::Framework& framework) {
  std::string text = end.threw ? "    raised an exception\n" : "";
  // A view may show memory that holds no values yet, or that a collective is still writing.
  const bool has_values =
      type.kind != OpKind::kAllocate && type.kind != OpKind::kCollective && type.kind != OpKind::kView;
  for (const adapter::Tensor& tensor : std::span(end.outputs, level >= kTypes ? end.output_count : 0)) {
    text += tensor_lines("out", tensor, type, level, has_values, framework);
  }
  if (level >= kGraph && end.next_sequence > first_sequence)
    text += fmt::format("    made node #{}\n", end.next_sequence - 1);
  out_.write(text);
}

void VerboseLog::begin_node(const Call& call, int level, const adapter::NodeStart& start) {
  std::string text = heading(call, fmt::format("node {} {}", printable(call.name), node_text(start.node)));
  if (level >= kGraph) {
    text += traceback_text(call.site->stack, "    ");
    for (const adapter::NodeRef& edge : std::span(start.edges, start.edge_count))
      text += "    to   " + node_text(edge) + "\n";
  }
  out_.write(text);
}

}  // namespace opscope::live
