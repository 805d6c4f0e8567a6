#include "import/msprobe_names.h"

#include <fmt/format.h>

#include "base/numbers.h"
#include "base/strings.h"

namespace opscope {
namespace {

// Removes the text up to and including `end` from the front, and returns it without `end`.
std::string_view take_until(std::string_view& text, std::string_view end) {
  const auto at = text.find(end);
  const std::string_view head = text.substr(0, at);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
  return head;
}

CodeOwner owner_of(std::string_view file) {
  for (const std::string_view folder : {"/msprobe/", "/torch/", "/torch_npu/", "/mindspore/"}) {
    if (file.find(folder) != std::string_view::npos) return CodeOwner::kFramework;
  }
  return contains(file, "-packages/") ? CodeOwner::kLibrary : CodeOwner::kUser;
}

}  // namespace

MsprobeKey parse_msprobe_key(std::string_view key) {
  std::vector<std::string_view> words;
  for (std::string_view rest = key; !rest.empty();) words.push_back(take_until(rest, "."));
  MsprobeKey result{.op = std::string(key), .forward_key = std::string(key)};
  const bool is_module = key.starts_with("Module.") || key.starts_with("Cell.");
  bool is_parameter_gradient = false;
  // The call's number and its direction come last, in either order.
  for (int i = 0; i < 2 && words.size() > 2; ++i) {
    const std::string_view word = words.back();
    if (word == "backward") {
      result.is_backward = true;
      result.forward_key.replace(static_cast<std::size_t>(word.data() - key.data()), word.size(), "forward");
    } else if (word == "parameters_grad") {
      result.is_backward = is_parameter_gradient = true;
    } else if (is_digits(word)) {
      result.call = parse_number<std::uint64_t>(word);
    } else if (word != "forward") {
      break;
    }
    words.pop_back();
  }
  if (words.size() < 2) return result;
  const auto middle = std::span(words).subspan(1, words.size() - 2);
  if (!is_module) {
    result.op = fmt::format("{}::{}", words.front(), fmt::join(std::span(words).subspan(1), "_"));
    return result;
  }
  result.module_type = words.back();
  result.module = middle.empty() ? result.module_type : fmt::to_string(fmt::join(middle, "."));
  result.op = fmt::format("{}::{}{}", words.front(), words.back(), is_parameter_gradient ? "_parameters_grad" : "");
  return result;
}

Frame parse_msprobe_frame(std::string_view text, TraceBuilder& builder) {
  if (text.starts_with("File ")) text.remove_prefix(5);
  const std::string_view file = take_until(text, ", line ");
  const std::string_view line = take_until(text, ", in ");
  Frame frame{.file = builder.text(file), .function = builder.text(take_until(text, ",")), .owner = owner_of(file)};
  frame.line = leading_number<std::uint32_t>(line).value_or(0);
  frame.source = builder.text(text.substr(std::min(text.size(), text.find_first_not_of(" \r\n"))));
  return frame;
}

DType parse_msprobe_dtype(std::string name) {
  name = lowered(name.substr(name.rfind('.') + 1));
  const auto* const found = std::ranges::find(kDTypeTraits, name, &DTypeTraits::name);
  return found == std::end(kDTypeTraits) ? DType::kOther : static_cast<DType>(found - kDTypeTraits);
}

std::string quote_nonfinite(std::string_view json) {
  std::string result;
  result.reserve(json.size());
  bool in_string = false;
  while (!json.empty()) {
    std::size_t size = in_string && json.front() == '\\' ? std::min<std::size_t>(2, json.size()) : 1;
    if (json.front() == '"') in_string = !in_string;
    bool is_bare = false;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || json.front() != word.front() || !json.starts_with(word)) continue;
      is_bare = true;
      size = word.size();
    }
    if (is_bare) result += '"';
    result += json.substr(0, size);
    if (is_bare) result += '"';
    json.remove_prefix(size);
  }
  return result;
}

}  // namespace opscope
