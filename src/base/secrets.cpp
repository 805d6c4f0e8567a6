#include "base/secrets.h"

#include <algorithm>
#include <cctype>
#include <string_view>
#include <utility>

namespace opscope {
namespace {

constexpr std::string_view kMask = "***";

// By its ending, so that "--hf-token" is one and "--tokenizer" and "--max-tokens" are not.
bool names_secret(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  constexpr std::string_view kEndings[] = {"token", "key",        "secret",      "password",  "passwd",
                                           "auth",  "credential", "credentials", "passphrase"};
  return std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool is_known_token(std::string_view word) {
  constexpr std::string_view kPrefixes[] = {"hf_", "sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AKIA"};
  return word.size() >= 20 && word.find_first_of("/.") == std::string_view::npos &&
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return word.starts_with(prefix); });
}

void mask_url_login(std::string& word) {
  const auto scheme = word.find("://");
  if (scheme == std::string::npos) return;
  const std::size_t first = scheme + 3;
  const auto at = word.rfind('@', word.find('/', first));
  if (at != std::string::npos && at > first) word.replace(first, at - first, kMask);
}

}  // namespace

std::vector<std::string> mask_secrets(std::vector<std::string> words) {
  bool follows_secret_option = false;
  for (std::string& word : words) {
    const auto equals = word.find('=');
    if (std::exchange(follows_secret_option, false) && !word.starts_with("--")) {
      word = kMask;
    } else if (equals == std::string::npos) {
      follows_secret_option = word.starts_with('-') && names_secret(word);
      if (is_known_token(word)) word = kMask;
    } else if (names_secret(word.substr(0, equals)) || is_known_token(word.substr(equals + 1))) {
      word.replace(equals + 1, std::string::npos, kMask);
    }
    mask_url_login(word);
  }
  return words;
}

std::string mask_secrets_in_text(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n'\"(),;";
  std::vector<std::string> words;
  std::vector<std::string_view> gaps;  // one before each word, and one after the last
  for (;;) {
    const std::size_t start = std::min(text.find_first_not_of(kSeparators), text.size());
    gaps.push_back(text.substr(0, start));
    text.remove_prefix(start);
    if (text.empty()) break;
    std::size_t end = std::min(text.find_first_of(kSeparators), text.size());
    // A quoted value belongs to the name before it.
    if (end < text.size() && text[end - 1] == '=' && (text[end] == '"' || text[end] == '\'')) {
      end = std::min(text.find(text[end], end + 1), text.size() - 1) + 1;
    }
    words.emplace_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  words = mask_secrets(std::move(words));
  std::string masked;
  for (std::size_t i = 0; i < words.size(); ++i) masked.append(gaps[i]).append(words[i]);
  return masked.append(gaps.back());
}

}  // namespace opscope
