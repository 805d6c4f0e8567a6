#include "base/secrets.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <span>
#include <utility>

#include "base/process.h"
#include "base/secret_names.h"

namespace opscope {
namespace {

constexpr std::string_view kMask = "***";
constexpr std::size_t kNowhere = std::string_view::npos;

// Never destroyed, since vitals may be set while the process exits.
const RE2& text_pattern(const char* pattern) { return *new RE2(pattern, RE2::Latin1); }

re2::StringPiece piece(std::string_view text) { return {text.data(), text.size()}; }

// Replaced as a whole and never freed, so that readers need no lock, which a fork could leave taken.
std::atomic<const std::set<std::string>*> learned = nullptr;

bool has_digit(std::string_view text) { return text.find_first_of("0123456789") != kNowhere; }

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

// Unlike a word, a path or a parameter's name.
bool looks_random(std::string_view value, std::size_t least_size) {
  return value.size() >= least_size && has_digit(value) && value.find_first_of("./ ") == kNowhere &&
         value.find_first_not_of("0123456789") != kNowhere;
}

void mask_known_forms(std::string& text) {
  struct Form {
    const RE2& pattern;
    const char* replacement;
  };
  static const Form forms[] = {
      {text_pattern(R"((?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|$))"), "***"},
      // The second form is a password with a slash, which a port followed by a path is not.
      {text_pattern(R"(://([^/\s'"]+|[^/\s:@'"]+:[0-9]*[^0-9/\s@'"][^\s@'"]*)@)"), "://***@"},
      {text_pattern(R"((?i)\b(bearer\s+)[\w.~+/=-]{4,})"), R"(\1***)"},
      {text_pattern(R"(((?:^|\s)(?:-u|--user)[ =]['"]?[\w.@-]+:)[^\s'"]+)"), R"(\1***)"},
      {text_pattern(R"((\b(?:sshpass|login|mysql\w*)\s(?:[^;&|\n]*\s)?-p\s?['"]?)[^\s'"]+)"), R"(\1***)"},
      {text_pattern(R"((\blogin['",\s]+(?:--[\w-]+['",\s]+)*)[\w-]{20,})"), R"(\1***)"},
      {text_pattern(R"((?i)(<\w*(?:password|secret|token|key)>)[^<]+)"), R"(\1***)"},
      {text_pattern(R"((hooks\.slack\.com/\w+/|/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+)"), R"(\1***)"},
      {text_pattern(
           R"(\b((hf|gh[pousr]|gsk|r8|npm|[sr]k_live)_[A-Za-z0-9]{17,}|(AKIA|ASIA)[A-Z0-9]{16,}|dapi[0-9a-f]{32})"
           R"(|(sk-|github_pat_|glpat-|xox[a-z]-|AIza|ya29\.|wandb_v1_|nvapi-|pypi-)[\w-]{17,})"
           R"(|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))"),
       "***"},
  };
  for (const Form& form : forms) RE2::GlobalReplace(&text, form.pattern, form.replacement);
}

// Finds the values that follow the names of secrets.
class ValueFinder {
 public:
  ValueFinder(std::string_view text, TextKind kind) : text_(text), is_code_(kind == TextKind::kCode) {
    for (std::size_t at = 0; is_code_ && at < text_.size(); ++at) {
      if (text_[at] != '#' && !is_quote(text_[at])) continue;
      const Span span{at, text_[at] == '#' ? text_.size() : end_of_quoted(at)};
      // A key may be given by position.
      if (constexpr std::size_t kShortestKey = 32; looks_random(unquoted(span), kShortestKey)) found_.push_back(span);
      literals_.push_back(span);
      at = span.end - 1;
    }
  }

  std::string masked() && {
    static const RE2& named = text_pattern(
        R"(([A-Za-z_-][\w.-]*)((?:\\*['"])?\]?(?:\s*:\s*str)?\s*(?:=>|[=!:]?=|:|%3[Dd])\s*|\\*['"],\s*|\s+is:?\s+|\s+))");
    re2::StringPiece match[3];
    for (std::size_t at = 0; named.Match(piece(text_), at, text_.size(), RE2::UNANCHORED, match, 3);) {
      at = static_cast<std::size_t>(match[0].data() - text_.data()) + match[0].size();
      look_after({match[1].data(), match[1].size()}, {match[2].data(), match[2].size()}, at);
    }
    std::ranges::sort(found_, {}, &Span::first);
    std::string result;
    std::size_t done = 0;
    for (const auto [first, end] : found_) {
      if (unquoted({first, end}) == kMask) continue;
      if (first >= done) result.append(text_.substr(done, first - done)).append(kMask);
      done = std::max(done, end);
    }
    return result.append(text_.substr(done));
  }

 private:
  struct Span {
    std::size_t first;
    std::size_t end;
  };

  void look_after(std::string_view name, std::string_view separator, std::size_t at) {
    const SecretName kind = classify_name(name);
    if (kind == SecretName::kNone || at == text_.size()) return;
    const auto literal = std::ranges::find_if(literals_, [&](Span span) { return span.first < at && at < span.end; });
    const bool is_in_words = !is_code_ || literal != literals_.end();
    // As in "token=" + token.
    if (literal != literals_.end() && literal->end == at + 1 && is_quote(text_[at])) return;
    const bool is_option = name.starts_with('-');
    const bool is_compared = separator.find("==") != kNowhere || separator.find("!=") != kNowhere;
    const bool is_assigned =
        separator.find_first_of("=:%") != kNowhere && (!is_compared || kind != SecretName::kAmbiguous);
    const bool is_listed = separator.find(',') != kNowhere;

    const bool is_ambiguous = kind == SecretName::kAmbiguous;
    const bool starts_list = !is_ambiguous && (text_[at] == '(' || text_[at] == '[');

    if (const auto quote = opening_quote(at); quote != kNowhere) {
      const bool is_its_value = is_assigned || is_option || (is_listed && !is_ambiguous);
      const Span value{at, end_of_adjacent(quote)};
      take(name, value, {quote, value.end}, is_its_value && !unquoted({quote, value.end}).starts_with("--"));
    } else if (is_listed && is_option && is_code_) {
      find_default(at);
    } else if (is_assigned && (!is_in_words || starts_list)) {
      find_in_expression(at, is_ambiguous);
    } else if (is_in_words && !is_listed && std::string_view(":{([$").find(text_[at]) == kNowhere) {
      const Span value{at, end_of_bare(at, kind == SecretName::kHeader && is_assigned)};
      const bool is_its_value = is_assigned ? name != "pass" || separator.find(':') == kNowhere
                                            : is_option && !text_.substr(at).starts_with("--");
      take(name, value, value, is_its_value);
    }
  }

  // `content` is the value without a prefix such as that of b"abc".
  void take(std::string_view name, Span value, Span content, bool is_its_value) {
    if (value.end > value.first && ((is_its_value && !is_plain_key(name, content)) || is_token_like(content)))
      found_.push_back(value);
  }

  bool is_token_like(Span value) const { return looks_random(unquoted(value), 8); }

  // That of a dict, as in "missing key: lm_head.weight".
  bool is_plain_key(std::string_view name, Span value) const {
    static const RE2& path = text_pattern(R"([a-z]+([._]+([a-z]+[0-9]?|[0-9]{1,3}))+)");
    return name == "key" && RE2::FullMatch(piece(unquoted(value)), path);
  }

  // As in `add_argument("--token", type=str, default="abc")`.
  void find_default(std::size_t at) {
    constexpr std::string_view kDefault = "default=";
    if (const std::size_t found = text_.find(kDefault, at); found != kNowhere)
      find_in_expression(found + kDefault.size(), false);
  }

  // Python joins "abc" "def".
  std::size_t end_of_adjacent(std::size_t quote) const {
    const std::size_t end = end_of_quoted(quote);
    const std::size_t next = text_.find_first_not_of(' ', end);
    const bool goes_on = std::ranges::count(literals_, next, &Span::first) != 0 && is_quote(text_[next]);
    return goes_on ? end_of_adjacent(next) : end;
  }

  // As in `auth=("me", "abc")` and `password = given or "abc"`. The name of a variable to look up is no secret,
  // and nor is a short option or a pattern that a function is given.
  void find_in_expression(std::size_t at, bool only_tokens) {
    const bool is_list = at < text_.size() && (text_[at] == '(' || text_[at] == '[');
    for (int depth = 0; at < text_.size() && depth >= 0 && (depth > 0 || text_[at] != ','); ++at) {
      depth += std::string_view("([{").find(text_[at]) != kNowhere ? 1 : 0;
      depth -= std::string_view(")]}").find(text_[at]) != kNowhere ? 1 : 0;
      if (!is_quote(text_[at])) continue;
      const Span span{at, end_of_quoted(at)};
      const std::string_view content = unquoted(span);
      const bool is_variable = content.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == kNowhere &&
                               classify_name(content) != SecretName::kNone;
      const bool is_option = depth > 0 && !is_list && (content.size() < 6 || content.find(' ') != kNowhere);
      if (!is_variable && !is_option && (!only_tokens || is_token_like(span))) found_.push_back(span);
      at = span.end - 1;
    }
  }

  // Past the backslashes of nested JSON, or the prefix of a literal such as b"abc".
  std::size_t opening_quote(std::size_t at) const {
    const std::size_t quote = text_.find_first_not_of(text_[at] == '\\' ? "\\" : "bfru", at);
    return quote != kNowhere && is_quote(text_[quote]) && (text_[at] == '\\' || quote <= at + 2) ? quote : kNowhere;
  }

  std::size_t end_of_quoted(std::size_t quote) const {
    if (const std::string three(3, text_[quote]); text_.substr(quote).starts_with(three))
      return std::min(text_.find(three, quote + 3), text_.size() - 3) + 3;
    const bool is_nested = quote != 0 && text_[quote - 1] == '\\';
    for (std::size_t at = quote + 1; at < text_.size(); ++at) {
      if (text_[at] == text_[quote]) return at + 1;
      if (text_[at] == '\\' && !is_nested) ++at;
    }
    return text_.size();
  }

  // A password may hold a comma or an ampersand, so those end it only before the next name.
  std::size_t end_of_bare(std::size_t at, bool has_spaces) const {
    static const RE2& next_name = text_pattern(R"([&,;][\w.-]+=)");
    std::string_view value = text_.substr(at, text_.find_first_of(has_spaces ? "\r\n'\"" : " \t\r\n'\"", at) - at);
    if (re2::StringPiece next; !has_spaces && next_name.Match(piece(value), 0, value.size(), RE2::UNANCHORED, &next, 1))
      value = value.substr(0, static_cast<std::size_t>(next.data() - value.data()));
    return at + value.find_last_not_of(",;)]}\\") + 1;
  }

  std::string_view unquoted(Span span) const {
    std::string_view content = text_.substr(span.first, span.end - span.first);
    content.remove_prefix(std::min(content.find_first_not_of("'\""), content.size()));
    return content.substr(0, content.find_last_not_of("'\".") + 1);
  }

  std::string_view text_;
  bool is_code_;
  std::vector<Span> literals_;  // of code: its strings and its comment
  std::vector<Span> found_;
};

// Calls visit(word, where its secret value starts) for the words that have one.
template <class Word, class Visit>
void for_each_secret_value(std::span<Word> words, const Visit& visit) {
  static const RE2& plain_name = text_pattern(R"(\+*[\w.-]+)");
  bool follows_option = false;
  bool takes_list = false;  // as --api-keys does
  for (Word& word : words) {
    const std::size_t equals = word.find('=');
    const std::string_view name = std::string_view(word).substr(0, equals);
    const bool is_secret = RE2::FullMatch(piece(name), plain_name) && classify_name(name) != SecretName::kNone;
    takes_list &= !word.starts_with('-');
    if ((std::exchange(follows_option, false) && !word.starts_with("--")) || takes_list) {
      visit(word, 0);
    } else if (is_secret && equals != kNowhere) {
      visit(word, equals + 1);
    } else {
      follows_option = is_secret && word.starts_with('-');
      takes_list = follows_option && name.ends_with('s') && !name.ends_with("ss") && !name.ends_with("credentials");
    }
  }
}

}  // namespace

std::string mask_secrets(std::string_view text, TextKind kind) {
  // Nearly all text has none of these, and a reader may have a million texts.
  static const RE2& hint = text_pattern(
      R"((?i:key|token|secret|pass|pw|auth|cred|sig|cookie|bearer|[^a-z]pat)|://|-u|hook|telegram|login|mysql|[\w+=-]{20})"
      R"(|ya29|eyJ)");
  std::string masked(text);
  if (const auto* const values = learned.load(); values != nullptr && kind != TextKind::kName) {
    for (const std::string& value : *values) {
      for (std::size_t at = 0; (at = masked.find(value, at)) != kNowhere; at += kMask.size())
        masked.replace(at, value.size(), kMask);
    }
  }
  constexpr std::size_t kLongestNumber = 19;
  const bool is_number = masked.size() <= kLongestNumber && masked.find_first_not_of("0123456789.e+-") == kNowhere;
  if (is_number || !RE2::PartialMatch(masked, hint)) return masked;
  // A mask takes quotes away with it, and what is left may then read as another secret.
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; ++round) {
    std::string next = masked;
    mask_known_forms(next);
    next = ValueFinder(next, kind).masked();
    if (next == masked) return masked;
    masked = std::move(next);
  }
  return std::string(kMask);
}

std::string mask_named_value(std::string_view name, std::string_view value) {
  constexpr std::size_t kLongestCount = 7;
  const bool is_count = value.size() <= kLongestCount && value.find_first_not_of("0123456789") == kNowhere;
  return !is_count && classify_name(name) != SecretName::kNone ? std::string(kMask) : mask_secrets(value);
}

std::vector<std::string> mask_command(std::vector<std::string> words) {
  for_each_secret_value(std::span(words), [](std::string& word, std::size_t at) { word.replace(at, kNowhere, kMask); });
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool is_login = i != 0 && (words[i - 1] == "-u" || words[i - 1] == "--user");
    if (i > 1 && words[i - 1] == "-p" && words[i - 2].ends_with("sshpass")) words[i] = kMask;
    words[i] = is_login ? mask_secrets("-u " + words[i]).substr(3) : mask_secrets(words[i]);
  }
  return words;
}

void learn_secrets() {
  const auto* const known = learned.load();
  std::set<std::string> values = known != nullptr ? *known : std::set<std::string>{};
  const auto learn = [&](const std::string& word, std::size_t at) {
    // A short or ordinary word would be masked in unrelated text too.
    const std::string value = word.substr(at);
    const bool is_ordinary = !has_digit(value) && value.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == kNowhere;
    if (value.size() >= 8 && !is_ordinary && !value.starts_with('/')) values.insert(value);
  };
  std::vector<std::string> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable)
    variables.emplace_back(*variable);
  static const RE2& login = text_pattern(R"(://[^/\s:@]*:([^\s@]+)@)");
  for (const std::vector<std::string>& words : {command_line(), std::move(variables)}) {
    for_each_secret_value(std::span(words), learn);
    for (const std::string& word : words) {
      if (std::string password; RE2::PartialMatch(word, login, &password)) learn(password, 0);
    }
  }
  static auto* const generations = new std::vector<const std::set<std::string>*>;
  if (known == nullptr || values != *known) learned = generations->emplace_back(new std::set(std::move(values)));
}

}  // namespace opscope
