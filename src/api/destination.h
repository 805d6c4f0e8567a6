// Where a new recording goes.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "api/claim.h"
#include "api/record_settings.h"

namespace opscope {

// Creates the folder, and fills in the settings' folder and launch. No other job can record there while the claim
// lasts. What other launches have left is deleted if `overwrite` is set, and otherwise refused with an Error that names
// `overwrite_option`. The recording of a job that still runs is always refused.
std::unique_ptr<Claim> claim_destination(const std::filesystem::path& recording, bool overwrite,
                                         std::string_view overwrite_option, const Starter& starter,
                                         RecordSettings& settings);

}  // namespace opscope
