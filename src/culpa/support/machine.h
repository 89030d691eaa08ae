#pragma once

#include <string>

namespace culpa {

/// Its name, and the extensions that decide which kernels run.
std::string describe_cpu();
std::string describe_system();

size_t physical_memory_bytes();
/// What the user asked for, or for zero, most of the machine's memory.
size_t memory_limit(size_t asked);

} // namespace culpa
