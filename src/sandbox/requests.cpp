#include "sandbox/requests.h"

#include <re2/re2.h>

namespace opscope {

bool may_change_server(std::string_view bytes) {
  static const RE2 request(R"(^((PUT|POST|PATCH|DELETE|MOVE|COPY) \S+ HTTP/1\.|SSH-2\.0-|@RSYNCD: ))", RE2::Latin1);
  // A handshake record that holds a ClientHello.
  static const RE2 starts_tls(R"((?s)^\x16\x03[\x00-\x04]..\x01\x00..\x03[\x00-\x04])", RE2::Latin1);
  // Offered as a protocol by a client that checks its own requests, as _opscope_checked_tls.py makes Python's do.
  constexpr std::string_view kMark = "opscope-dry-run";
  const re2::StringPiece text(bytes.data(), bytes.size());
  return RE2::PartialMatch(text, request) ||
         (RE2::PartialMatch(text, starts_tls) && bytes.find(kMark) == std::string_view::npos);
}

}  // namespace opscope
