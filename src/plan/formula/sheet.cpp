#include "plan/formula/sheet.h"

#include "base/strings.h"
#include "base/suggest.h"
#include "plan/format.h"
#include "plan/formula/quantity.h"
#include "plan/input/built_in.h"

namespace opscope::plan {
namespace {

// name(parameters): unit = formula
Term parse_term(std::string_view line, std::string meaning, const std::string& place) {
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) fail("{}: expected NAME = FORMULA", place);
  const std::vector<std::string> head = split(line.substr(0, equals), ':');
  const Expression signature = parse_expression(head.front(), place);
  Term term{.name = signature.name, .unit = head.size() > 1 ? head[1] : "", .meaning = std::move(meaning)};
  for (const Expression& parameter : signature.arguments) term.parameters.push_back(parameter.name);
  const std::string_view formula = trimmed(line.substr(equals + 1));
  if (formula.starts_with('<')) {
    term.source = formula.substr(1, formula.size() - 2);
  } else {
    term.formula = formula;
    term.expression = parse_expression(formula, place);
  }
  return term;
}

}  // namespace

const Sheet& Sheet::built_in() {
  static const Sheet sheet = [] {
    Sheet result;
    for (const EmbeddedFile& file : built_in_files()) {
      if (file.path.starts_with("formulas/")) result.read(file.text, file.path);
    }
    return result;
  }();
  return sheet;
}

void Sheet::read(std::string_view text, std::string_view file) {
  std::string meaning;
  for (const std::string& line : split(replaced(text, "\n    ", " "), '\n')) {
    if (line.starts_with('#')) {
      meaning += line.substr(1);
      continue;
    }
    if (!line.empty()) add(parse_term(line, std::string(trimmed(meaning)), std::string(file)));
    meaning.clear();
  }
}

void Sheet::add(Term term) {
  if (terms_.contains(term.name)) fail("the term '{}' is defined twice", term.name);
  names_.push_back(term.name);
  terms_[names_.back()] = std::make_shared<const Term>(std::move(term));
}

void Sheet::apply(const Override& override) {
  Term term = at(override.name, override.origin);
  std::shared_ptr<const Term>& slot = terms_[override.name];
  term.replaced = slot;
  term.origin = override.origin;
  term.callback = override.callback;
  term.formula = override.callback ? fmt::format("callback({})", override.formula) : override.formula;
  const bool is_bare_call = override.callback && override.formula.empty();
  if (const std::optional<double> quantity = read_quantity(term, term.formula, override.origin)) {
    term.expression = {.number = *quantity};
  } else {
    term.expression = is_bare_call ? Expression{} : parse_expression(term.formula, override.origin);
  }
  slot = std::make_shared<const Term>(std::move(term));
}

void Sheet::make_input(const std::string& name) { terms_[name] = std::make_shared<const Term>(Term{.name = name}); }

const Term* Sheet::find(std::string_view name) const {
  const auto found = terms_.find(name);
  return found == terms_.end() ? nullptr : found->second.get();
}

const Term& Sheet::at(std::string_view name, std::string_view place) const {
  if (const Term* const term = find(name)) return *term;
  const std::vector<std::string_view> known(names_.begin(), names_.end());
  fail("{}: there is no term '{}'; {}", place, name,
       suggest(name, known, "`opscope estimate MODEL --explain all` lists them"));
}

}  // namespace opscope::plan
