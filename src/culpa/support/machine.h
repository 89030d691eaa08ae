#pragma once

#include <string>

namespace culpa {

/// Its name, and the extensions that decide which kernels run.
std::string describe_cpu();
std::string describe_system();

} // namespace culpa
