#include "report/html/page.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "report/html/assets.h"

namespace opscope::html {
namespace {

std::string joined_assets(std::string_view kind, std::string_view ending) {
  std::string joined;
  for (const auto& [path, text] : assets()) {
    const std::string_view folder = path.substr(0, path.find('/'));
    if ((folder == "common" || folder == kind) && path.ends_with(ending)) joined.append(text).append("\n");
  }
  return joined;
}

}  // namespace

std::string page(std::string_view kind, std::string_view json, std::string_view text) {
  // Only a '<' can end a script element or begin a comment in it, and JSON has one only inside a string.
  const std::map<std::string_view, std::string> parts{{"styles", joined_assets(kind, ".css")},
                                                      {"scripts", joined_assets(kind, ".js")},
                                                      {"data", replaced(json, "<", "\\u003c")},
                                                      {"text", xml_escaped(text)}};

  // In one pass, so that users' text is never taken for a placeholder.
  std::string result(kPageStart);
  std::string_view rest = std::ranges::find(assets(), "page.html", &EmbeddedFile::path)->text;
  rest.remove_prefix(rest.find("<html"));
  for (std::size_t start = 0; (start = rest.find("{{")) != std::string_view::npos;) {
    const std::size_t end = rest.find("}}", start);
    result.append(rest.substr(0, start)).append(parts.at(rest.substr(start + 2, end - start - 2)));
    rest.remove_prefix(end + 2);
  }
  return result.append(rest);
}

}  // namespace opscope::html
