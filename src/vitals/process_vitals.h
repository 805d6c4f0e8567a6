#pragma once

namespace opscope {

// Sets the built-in vitals that need no framework: the host, the process, its command, commit and environment.
void set_process_vitals();

}  // namespace opscope
