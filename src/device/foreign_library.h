#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "base/error.h"

namespace opscope::device {

// One of NVIDIA's libraries, whose functions return 0 for success. opscope is built without their headers.
class ForeignLibrary {
 public:
  // Prefers one that the program has loaded. Throws Error if there is none.
  ForeignLibrary(std::initializer_list<const char*> names) {
    for (const int flags : {RTLD_LAZY | RTLD_NOLOAD, RTLD_LAZY}) {
      for (const char* name : names) {
        if (handle_ == nullptr) handle_ = ::dlopen(name, flags);
      }
    }
    if (handle_ == nullptr) throw Error(std::string("cannot load ") + *names.begin());
  }

  void* find(const char* function) const {
    void* const address = ::dlsym(handle_, function);
    if (address == nullptr) throw Error(std::string("cannot find ") + function);
    return address;
  }

  // The arguments must have exactly the types that the function takes.
  template <class... Arguments>
  static int status_of(void* function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    const int status = status_of(find(function), arguments...);
    if (status != 0) throw Error(std::string(function) + " failed with status " + std::to_string(status));
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace opscope::device
