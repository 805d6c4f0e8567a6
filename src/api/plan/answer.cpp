#include "api/plan/answer.h"

#include <sys/stat.h>

#include <algorithm>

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

void check_target(const std::string& path, const std::vector<std::string>& inputs, bool overwrite,
                  std::string_view overwrite_option) {
  struct stat target{};
  if (::stat(path.c_str(), &target) != 0) return;
  for (const std::string& input : inputs) refuse_to_replace(input, path);
  if (!S_ISREG(target.st_mode)) fail("{} is not a plain file", path);
  if (!overwrite) fail("{} exists; {} replaces it", path, overwrite_option);
}

}  // namespace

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
      check_target(path, inputs, overwrite, overwrite_option);
      return write_atomically(path, render(format));
    }
    known.push_back(fmt::format("{} ({})", ending, format));
  }
  fail("cannot write {}: {}the file's name must end in one of {}", path,
       is_positive || explain ? "" : "there is no plan, so ", joined(known, ", "));
}

}  // namespace opscope::plan
