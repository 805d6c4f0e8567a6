#include "report/op_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.h"

namespace opscope {
namespace {

constexpr std::size_t kLongestSource = 110;

struct TableRow {
  std::string_view direction;
  std::string slot;
  std::string type;
  std::string statistics;
};

bool has_nonfinite(const TensorSummary& tensor) { return tensor.digest && tensor.digest->nonfinite() != 0; }

void add_rows(std::vector<TableRow>& rows, std::string_view direction, const std::vector<TensorSummary>& tensors,
              std::size_t most) {
  const auto nonfinite_count = static_cast<std::size_t>(std::ranges::count_if(tensors, has_nonfinite));
  std::size_t room_for_nonfinite = most;
  std::size_t room_for_finite = most - std::min(most, nonfinite_count);
  for (const TensorSummary& tensor : tensors) {
    std::size_t& room = has_nonfinite(tensor) ? room_for_nonfinite : room_for_finite;
    if (room == 0) continue;
    --room;
    const bool is_unread = direction == "in" && !reads(tensor.access);
    std::string statistics = is_unread ? "not read" : statistics_text(tensor);
    if (!tensor.name.empty()) statistics += fmt::format("  ({})", printable(tensor.name));
    rows.push_back({direction, printable(tensor.slot), type_text(tensor), statistics});
  }
  if (tensors.size() > most) rows.push_back({direction, "...", fmt::format("{} more", tensors.size() - most), ""});
}

std::string item_text(const ScalarSummary::Item& item) {
  if (const auto* text = std::get_if<std::string>(&item)) return printable(*text);
  if (const auto* truth = std::get_if<bool>(&item)) return *truth ? "True" : "False";
  if (const auto* real = std::get_if<double>(&item)) return fmt::to_string(*real);
  return fmt::to_string(std::get<std::int64_t>(item));
}

std::string frame_text(const SourceFrame& frame, std::string_view indent, std::string_view lead) {
  std::string text = fmt::format("{}{}{} in {}\n", indent, lead, location_text(frame), printable(frame.function));
  if (!frame.source.empty())
    text += fmt::format("{}    {}\n", indent, shortened(printable(frame.source), kLongestSource));
  return text;
}

}  // namespace

std::string location_text(const SourceFrame& frame) { return fmt::format("{}:{}", short_path(frame.file), frame.line); }

std::string location_text(const OpPlace& place) {
  const SourceFrame* const line = place.line();
  return line == nullptr ? "an unknown line" : location_text(*line);
}

std::string module_text(const OpPlace& place) {
  const bool is_named_by_type = place.module == place.module_type || place.module_type.empty();
  return printable(is_named_by_type ? place.module : fmt::format("{} ({})", place.module, place.module_type));
}

std::string type_text(const TensorSummary& tensor) {
  return fmt::format("{}[{}]", traits(tensor.dtype).name, fmt::join(tensor.shape, ", "));
}

std::string nonfinite_text(const Digest& digest) {
  std::vector<std::string> parts;
  for (const auto& [name, count] : {std::pair{"NaN", digest.nan}, {"+Inf", digest.pos_inf}, {"-Inf", digest.neg_inf}}) {
    if (count != 0) parts.push_back(digest.count == 1 ? name : fmt::format("{} {}", with_commas(count), name));
  }
  if (parts.empty()) return "";
  return digest.count == 1 ? parts.front() : fmt::format("{} of {}", fmt::join(parts, ", "), with_commas(digest.count));
}

std::string statistics_text(const TensorSummary& tensor) {
  if (!tensor.digest) {
    const std::string& reason = tensor.special.empty() && tensor.device != "cpu" ? tensor.device : tensor.special;
    return reason.empty() ? "no statistics" : fmt::format("no statistics ({})", printable(reason));
  }
  const Digest& digest = *tensor.digest;
  std::string nonfinite = nonfinite_text(digest);
  if (digest.finite() == 0) return digest.count == 0 ? "empty" : nonfinite;
  if (!nonfinite.empty()) nonfinite += "; the rest ";
  if (digest.min == digest.max)
    return fmt::format("{}{}{:.6g}", nonfinite, digest.count == 1 ? "" : "all ", digest.min);
  const std::string zeros = digest.zero == 0 ? "" : ", " + counted(digest.zero, "zero");
  return fmt::format("{}{:.4g} to {:.4g}, mean {:.3g}{}", nonfinite, digest.min, digest.max, digest.mean, zeros);
}

std::string_view parameter_name(std::string_view name) { return name.empty() ? "a tensor outside any module" : name; }

std::string parameter_list(std::span<const std::string> names) {
  constexpr std::size_t kMostNames = 6;
  std::string text;
  for (const std::string& name : names.first(std::min(kMostNames, names.size())))
    text.append(text.empty() ? "" : ", ").append(parameter_name(name));
  return names.size() <= kMostNames ? text
                                    : fmt::format("{} and {} more", text, with_commas(names.size() - kMostNames));
}

std::string value_text(const ScalarSummary& scalar) {
  std::vector<std::string> items(scalar.items.size());
  std::ranges::transform(scalar.items, items.begin(), item_text);
  return scalar.is_list ? fmt::format("[{}]", fmt::join(items, ", ")) : fmt::to_string(fmt::join(items, ", "));
}

std::string call_text(const OpSummary& op) {
  constexpr std::size_t kLongestValue = 40;
  std::vector<std::string> arguments;
  arguments.reserve(op.scalars.size());
  for (const ScalarSummary& scalar : op.scalars) {
    arguments.push_back(fmt::format("{}={}", printable(scalar.slot), shortened(value_text(scalar), kLongestValue)));
  }
  return arguments.empty() ? printable(op.name) : fmt::format("{}({})", printable(op.name), fmt::join(arguments, ", "));
}

std::string tensor_table(const OpSummary& op, std::string_view indent, std::size_t most) {
  std::vector<TableRow> rows;
  add_rows(rows, "in", op.inputs, most);
  add_rows(rows, "out", op.outputs, most);
  std::size_t slot_width = 0;
  std::size_t type_width = 0;
  for (const TableRow& row : rows) {
    slot_width = std::max(slot_width, row.slot.size());
    type_width = std::max(type_width, row.type.size());
  }
  std::string table;
  for (const TableRow& row : rows) {
    table += fmt::format("{}{:3}  {:{}}  {:{}}  {}", indent, row.direction, row.slot, slot_width, row.type, type_width,
                         row.statistics);
    table.erase(table.find_last_not_of(' ') + 1).append("\n");
  }
  return table;
}

std::string source_text(const OpPlace& place, std::string_view indent) {
  constexpr int kMostCallers = 2;
  const SourceFrame* const line = place.line();
  if (line == nullptr)
    return fmt::format("{}{}\n", indent,
                       place.name.empty() ? "No recorded op made or read it." : "No Python line was running.");
  std::string text = frame_text(*line, indent, "");
  int callers = 0;
  for (const SourceFrame& frame : std::span(line + 1, place.stack.data() + place.stack.size())) {
    if (frame.owner == CodeOwner::kUser && callers++ < kMostCallers) text += frame_text(frame, indent, "from ");
  }
  return text;
}

}  // namespace opscope
