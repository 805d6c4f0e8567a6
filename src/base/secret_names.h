#pragma once

#include <cstdint>
#include <string_view>

namespace opscope {

enum class SecretName : std::uint8_t {
  kNone,
  kAmbiguous,  // a bare "key", "token" or "pass", which models' code uses for other things
  kPlain,
  kHeader,  // whose value has several words, as in "Authorization: Basic abc"
};

// Goes by the name's ending, so that "--hf-token" is one and "--tokenizer" and "--max-tokens" are not.
SecretName classify_name(std::string_view name);

}  // namespace opscope
