#include "culpa/golden/library.h"

#include <dlfcn.h>
#include <link.h>

#include "culpa/golden/kernel.h"

namespace culpa::golden {

SharedLibrary::SharedLibrary(const Strings& candidates, std::string_view advice) {
  for (size_t k = 0; !handle_ && k < candidates.size(); ++k)
    handle_ = ::dlopen(candidates[k].c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle_)
    throw Unavailable("cannot load {}; {}", candidates.front(), advice);
}

bool SharedLibrary::is_loaded(const std::string& name) {
  void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle && ::dlclose(handle) == 0;
}

std::filesystem::path SharedLibrary::path() const {
  const link_map* entry = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : "";
}

void* SharedLibrary::address_of(const char* name) const {
  if (void* address = ::dlsym(handle_, name))
    return address;
  throw Unavailable("{} has no function {}; expected a later version", path().string(), name);
}

} // namespace culpa::golden
