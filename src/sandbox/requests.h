// A program's files may lie on a server, such as an object store.
#pragma once

#include <string_view>

namespace opscope {

// Whether these bytes, which a program sends to a socket, ask a server for a change, or open a connection in which
// such a request could not be seen.
bool may_change_server(std::string_view bytes);

}  // namespace opscope
