#include "plan/formula/expression.h"

#include <array>
#include <cctype>

#include "base/numbers.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

struct Operator {
  std::string_view symbol;
  int binding;
};

constexpr int kComparison = 3;
constexpr int kTightest = 6;
constexpr std::array<Operator, 12> kOperators = {{{"or", 1},
                                                  {"and", 2},
                                                  {"==", kComparison},
                                                  {"!=", kComparison},
                                                  {"<=", kComparison},
                                                  {">=", kComparison},
                                                  {"<", kComparison},
                                                  {">", kComparison},
                                                  {"+", 4},
                                                  {"-", 4},
                                                  {"*", 5},
                                                  {"/", 5}}};
constexpr std::size_t kLongest = 2000;  // which also bounds the depth of recursion

bool is_in_name(char character) { return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_'; }

class Parser {
 public:
  Parser(std::string_view text, std::string_view place) : text_(text), place_(place) {}

  Expression whole() {
    if (text_.size() > kLongest) fail("{}: a formula can have at most {} characters", place_, kLongest);
    Expression result = chain(1);
    if (!rest().empty()) expected("an operator");
    return result;
  }

 private:
  std::string_view rest() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_])) != 0) ++at_;
    return text_.substr(at_);
  }

  std::string_view word() {
    const std::string_view ahead = rest();
    std::size_t length = 0;
    while (length < ahead.size() && is_in_name(ahead[length])) ++length;
    return ahead.substr(0, length);
  }

  bool take(std::string_view symbol) {
    const bool is_there = is_in_name(symbol.front()) ? word() == symbol : rest().starts_with(symbol);
    if (is_there) at_ += symbol.size();
    return is_there;
  }

  [[noreturn]] void expected(std::string_view what) {
    const std::string where = rest().empty() ? "the end" : fmt::format("'{}'", rest());
    fail("{}: expected {} at {} of the formula '{}'", place_, what, where, text_);
  }

  static Expression call(std::string_view name, Expression left, Expression right) {
    Expression result{.kind = Expression::Kind::kCall, .name = std::string(name)};
    result.arguments.push_back(std::move(left));
    result.arguments.push_back(std::move(right));
    return result;
  }

  Expression chain(int binding) {
    Expression left = operand();
    for (bool goes_on = true; goes_on;) {
      goes_on = false;
      for (const Operator& next : kOperators) {
        if (next.binding < binding || !take(next.symbol)) continue;
        left = call(next.symbol, std::move(left), chain(next.binding + 1));
        goes_on = true;
        break;
      }
    }
    return left;
  }

  Expression operand() {
    if (take("-")) return call("-", {}, chain(kTightest));
    if (take("not")) return call("==", {}, chain(kComparison));
    if (take("(")) {
      Expression inner = chain(1);
      if (!take(")")) expected("')'");
      return inner;
    }
    const std::string_view name = word();
    if (rest().starts_with('.') || (!name.empty() && name.front() <= '9')) return number();
    if (name.empty()) expected("a number or a name");
    Expression result{.kind = Expression::Kind::kName, .name = std::string(name), .position = at_};
    at_ += name.size();
    if (!take("(")) return result;
    result.kind = Expression::Kind::kCall;
    do {
      result.arguments.push_back(chain(1));
    } while (take(","));
    if (!take(")")) expected("')'");
    return result;
  }

  Expression number() {
    Expression result;
    std::string_view rest = text_.substr(at_);
    const auto number = take_number<double>(rest);
    if (!number) expected("a number");
    result.number = *number;
    at_ = text_.size() - rest.size();
    if (const std::string_view unit = word(); unit.ends_with('B')) {
      result.number *= parse_memory(fmt::format("1{}", unit), place_);
      at_ += unit.size();
    }
    return result;
  }

  std::string_view text_;
  std::string_view place_;
  std::size_t at_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text, std::string_view place) { return Parser(text, place).whole(); }

}  // namespace opscope::plan
