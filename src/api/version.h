#pragma once

namespace opscope {

const char* version();

}  // namespace opscope
