#include "api/plan/answer.h"

#include <algorithm>
#include <filesystem>

#include "api/output_file.h"
#include "base/suggest.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

struct Ending {
  std::string_view ending;
  std::string_view format;
};

// The first that matches, and that the answer has.
constexpr Ending kEndings[] = {{".trace.json", "perfetto"},
                               {".json", "layers"},
                               {".json", "json"},
                               {".csv", "csv"},
                               {".svg", "svg"},
                               {".html", "html"},
                               {".sh", "megatron"},
                               {".toml", "torchtitan"},
                               {".yaml", "overrides"},
                               {".yml", "overrides"},
                               {".yaml", "mindformers"},
                               {".yml", "mindformers"},
                               {".txt", "text"}};

}  // namespace

void check_answer_file(const std::string& path, const std::vector<std::string>& inputs, bool overwrite,
                       std::string_view overwrite_option) {
  if (std::ranges::none_of(kEndings, [&](const Ending& known) { return lowered(path).ends_with(known.ending); })) {
    std::vector<std::string> endings;
    for (const Ending& known : kEndings) {
      if (std::ranges::count(endings, known.ending) == 0) endings.emplace_back(known.ending);
    }
    fail("cannot write {}: the file's name must end in one of {}", path, joined(endings, ", "));
  }
  check_output_file(path, inputs);
  if (std::error_code ignored; !overwrite && std::filesystem::exists(path, ignored))
    fail("{} exists; {} replaces it", path, overwrite_option);
}

std::string Answer::render(std::string_view format) const {
  std::vector<std::string_view> names;
  for (const auto& [name, writer] : formats) {
    if (names.emplace_back(name) == format) return writer();
  }
  if (!is_positive && explain == nullptr) fail("there is no plan to write as '{}'", format);
  fail("this result cannot be written as '{}'; {}", format, suggest(format, names));
}

void Answer::save(const std::string& path, bool overwrite, std::string_view overwrite_option) const {
  std::vector<std::string> known;
  for (const auto& [ending, format] : kEndings) {
    if (std::ranges::count(formats, format, [](const auto& entry) { return entry.first; }) == 0) continue;
    if (lowered(path).ends_with(ending)) {
      check_answer_file(path, inputs, overwrite, overwrite_option);
      return write_atomically(path, render(format));
    }
    known.push_back(fmt::format("{} ({})", ending, format));
  }
  fail("cannot write {}: {}the file's name must end in one of {}", path,
       is_positive || explain ? "" : "there is no plan, so ", joined(known, ", "));
}

}  // namespace opscope::plan
