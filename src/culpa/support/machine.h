#pragma once

#include <string>

namespace culpa {

class MemoryCgroups;

/// Its name, and the extensions that decide which kernels run.
std::string describe_cpu();
std::string describe_system();

/// Three quarters of the machine's memory, or of the groups' limit if that is lower.
size_t default_memory_limit(const MemoryCgroups& groups);
/// What the user asked for, or for zero, this process's default.
size_t memory_limit(size_t asked);

} // namespace culpa
