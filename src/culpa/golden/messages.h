// Requests and results as bytes, between a process and its own fork.
#pragma once

#include "culpa/golden/executor.h"

namespace culpa::golden {

std::string encode(const LaunchRequest& request);
std::string encode(const LaunchResult& result);

LaunchRequest decode_request(std::string_view bytes);
/// Unset if the bytes are damaged, as they can be after a kernel has corrupted its heap.
std::optional<LaunchResult> decode_result(std::string_view bytes);

} // namespace culpa::golden
