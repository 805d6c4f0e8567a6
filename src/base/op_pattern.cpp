#include "base/op_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/selection.h"

namespace opscope {
namespace {

bool fits_line(const std::string& term, const OpNames::Line& line) {
  const std::string number = ":" + std::to_string(line.number);
  return term.ends_with(number) &&
         ::fnmatch(("*/" + term).c_str(), ("/" + std::string(line.file) + number).c_str(), 0) == 0;
}

}  // namespace

OpPattern::OpPattern(std::string_view text) {
  for (std::size_t first = 0; first <= text.size(); first += terms_.back().size() + 1) {
    terms_.emplace_back(text.substr(first, text.find('@', first) - first));
    if (terms_.back().empty()) {
      throw Error("'" + std::string(text) +
                  "' is no pattern; write an op, a module or FILE:LINE, or several joined by @, as in addmm@layers.3");
    }
  }
}

bool OpPattern::matches(const OpNames& names) const {
  return std::ranges::all_of(terms_, [&](const std::string& term) {
    const NameFilter filter{.only = {term}};
    return filter.admits_op(names.op) || filter.admits_module(names.module, names.root_type) ||
           std::ranges::any_of(names.stack, [&](const OpNames::Line& line) { return fits_line(term, line); });
  });
}

std::string literal_term(std::string_view name) {
  std::string term;
  for (const char letter : name) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) term += '\\';
    term += letter == '@' ? '?' : letter;
  }
  return term;
}

}  // namespace opscope
