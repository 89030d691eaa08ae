// The report format.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "culpa/finding/finding.h"

namespace culpa {

/// Keeps fields in the order in which they were written.
using Json = nlohmann::ordered_json;

/// JSON has no infinity or NaN, so they are written as the strings "inf", "-inf" and "nan".
Json encode_number(double number);
double decode_number(const Json& number);

/// Bytes that are not UTF-8 are replaced. A negative indent gives one line.
std::string dump(const Json& json, int indent = -1);

Json encode(const BackendRecord& backend);
Json encode(const NodeRecord& node);
Json encode(const Finding& finding);

/// Throws `nlohmann::json::exception`.
NodeRecord decode_node(const Json& node);

std::string to_json(const Report& report);

} // namespace culpa
