// JSON as Python writes it. Private to this layer.
#pragma once

#include <nlohmann/json.hpp>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Objects keep their order. An integer is unsigned only if an int64_t cannot hold it.
using JsonValue = nlohmann::ordered_json;

/// Takes NaN and Infinity, in UTF-8, UTF-16 or UTF-32. Throws `Error` for broken text, a key that
/// an object has twice, and nesting beyond any tensor's.
JsonValue parse_json(std::string_view text);

/// As in "a list".
std::string_view kind_of(const JsonValue& value);

/// Each throws an `Error` that says what was expected and what was found.
const JsonValue::array_t& as_list(const JsonValue& value);
const JsonValue::object_t& as_object(const JsonValue& value);
const std::string& as_string(const JsonValue& value);
Shape as_integers(const JsonValue& value);
const JsonValue& member(const JsonValue& object, const char* key);

/// A tensor from nested lists, as `tolist()` gives them.
/// Booleans give bool, integers int64 (uint64 if only that holds them), and any float among them
/// float64. Throws `Error` if the lists are ragged or hold anything else.
Tensor tensor_from_lists(const JsonValue& lists);

/// A string literal. Throws `Error` unless the text is UTF-8.
std::string json_string(const std::string& text);

} // namespace culpa
