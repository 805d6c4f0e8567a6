// One HTML file that needs nothing beside it: assets/page.html, with styles, scripts and data put in.
#pragma once

#include <string>
#include <string_view>

namespace opscope::html {

// How every page begins.
inline constexpr std::string_view kPageStart = "<!DOCTYPE html>\n<!-- An opscope report. -->\n";

// It has the assets of the folders `common` and `kind`. Their scripts show `json`; without scripts, `text` is shown.
std::string page(std::string_view kind, std::string_view json, std::string_view text);

}  // namespace opscope::html
