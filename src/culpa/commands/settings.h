// Settings as users spell them. Each function throws an `Error` that says what was expected.
#pragma once

#include "culpa/files/files.h"
#include "culpa/hunt/options.h"
#include "culpa/support/text.h"
#include "culpa/watch/watch.h"

namespace culpa {

/// Each is a number, or DTYPE:NUMBER.
Tolerances::Setting parse_tolerance(const Strings& texts, std::string_view flag);
/// Each is NAME:[1,3,224,224] or NAME:1x3x224x224, as in Polygraphy.
std::map<std::string, Shape> parse_shapes(const Strings& texts);
/// Each shape is [NAME:]1x3x8, and each dtype [NAME:]float32.
std::map<std::string, TensorHint> parse_hints(const Strings& shapes, const Strings& dtypes);
/// Each is [LOW,HIGH] or NAME:[LOW,HIGH], as in Polygraphy.
std::map<std::string, InputOptions::Range> parse_ranges(const Strings& texts);
/// Bytes, or with a suffix as in 512M, 1.5G and 2GiB.
size_t parse_bytes(std::string_view text, std::string_view flag, size_t least = 1 << 20);

OnMismatch parse_on_mismatch(std::string_view text, std::string_view flag);
/// Empty, "name" or "signature".
Filter::Once parse_once(std::string_view text, std::string_view flag);

/// The back end that runs a command which says only good or bad.
Spec check_spec(const Strings& command, const std::string& fail_regex);

} // namespace culpa
