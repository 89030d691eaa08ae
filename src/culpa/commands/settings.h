// The values of options, as users spell them. Each parser throws an `Error` that names `flag` and
// says what was expected.
#pragma once

#include "culpa/files/files.h"
#include "culpa/hunt/options.h"
#include "culpa/support/text.h"
#include "culpa/watch/watch.h"

namespace culpa {

/// Each is a number, or DTYPE:NUMBER.
Tolerances::Setting parse_tolerance(const Strings& texts, std::string_view flag);
/// Each is NAME:[1,3,224,224] or NAME:1x3x224x224, as in Polygraphy.
std::map<std::string, Shape> parse_shapes(const Strings& texts, std::string_view flag);
/// Each is [NAME:]1x3x8.
void parse_raw_shapes(std::map<std::string, TensorHint>& hints, const Strings& texts,
                      std::string_view flag);
/// Each is [NAME:]float32.
void parse_raw_dtypes(std::map<std::string, TensorHint>& hints, const Strings& texts,
                      std::string_view flag);
/// Each is [LOW,HIGH] or NAME:[LOW,HIGH], as in Polygraphy.
std::map<std::string, InputOptions::Range> parse_ranges(const Strings& texts,
                                                        std::string_view flag);
/// Bytes, or with a suffix as in 512M, 1.5G and 2GiB.
size_t parse_bytes(std::string_view text, std::string_view flag, size_t least = 1 << 20);
uint64_t parse_count(std::string_view text, std::string_view flag, uint64_t least, uint64_t most);
double parse_seconds(std::string_view text, std::string_view flag);

/// Gives the position of `text` among the choices.
size_t parse_choice(std::string_view text, const Strings& choices, std::string_view flag);
OnMismatch parse_on_mismatch(std::string_view text, std::string_view flag);
/// Empty, "name" or "signature".
Filter::Once parse_once(std::string_view text, std::string_view flag);

/// Whether one word is a whole command, as in "tool {model}", rather than the name of a program.
bool is_quoted_command(const std::string& word);
/// The back end that runs a command which says only good or bad.
Spec check_spec(Strings command);

} // namespace culpa
