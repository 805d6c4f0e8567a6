#include "base/secret_names.h"

#include <re2/re2.h>

namespace opscope {
namespace {

// Never destroyed, since vitals may be set while the process exits.
const RE2& name_pattern(const char* pattern) { return *new RE2(pattern, RE2::Latin1); }

}  // namespace

SecretName classify_name(std::string_view name) {
  static const RE2& harmless = name_pattern(
      R"((?i)(.*[^a-z])?((eos|bos|pad|unk|sep|cls|mask|start|end|stop|next|special|per).?token|(for|back)ward.?pass))");
  static const RE2& header = name_pattern(R"((?i).*(authorization|cookie))");
  static const RE2& ambiguous = name_pattern(R"((?i)(self\.)?(key|token|pass|sig|signature))");
  static const RE2& plain = name_pattern(
      R"((?i:.*(token|key|secrets?|passwords?|passwd|passphrase|auth|credentials?|creds|signature|key.?id|api.?keys))"
      R"(|.*[^a-z](pass|pwd?|sig|pat)|pw)([_.-]?[0-9]+)?|pwd|Pwd|.*[a-z](Pass|Pwd))");
  const re2::StringPiece text(name.data(), name.size());
  if (RE2::FullMatch(text, header)) return SecretName::kHeader;
  if (RE2::FullMatch(text, ambiguous)) return SecretName::kAmbiguous;
  return RE2::FullMatch(text, plain) && !RE2::FullMatch(text, harmless) ? SecretName::kPlain : SecretName::kNone;
}

}  // namespace opscope
