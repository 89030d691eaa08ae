#pragma once

#include <map>

#include <nlohmann/json_fwd.hpp>

#include "culpa/backend/backend.h"
#include "culpa/watch/call.h"

namespace culpa::script {

/// What one run did in a compiled call or in a backward pass, or how it ended.
struct Event {
  enum class Type : uint8_t { Call, Backward, End };
  using Texts = std::map<std::string, std::string>;

  Type type = Type::Call;
  /// How many compiled calls have been made, this one included.
  size_t call = 0;
  /// What was called, and the script's line.
  std::string name;
  std::string source;
  /// An exception, or the death of the process.
  std::optional<Call::Failure> failure;
  bool has_died = false;
  /// It ends because of `--calls`.
  bool is_cut = false;

  /// What it returned, made or changed. The values are left out if they are not wanted or too big.
  Strings labels;
  Results values;
  size_t bytes = 0;
  /// By label: what each result is, and which other tensor it shares memory with, if any.
  Texts facts;
  Texts aliases;
  /// The tensors from before it that it changed.
  Strings written;
  Strings unchecked;
  DType precision = DType::Float64;
  bool is_random = false;
  Strings random_states;

  /// How many graphs Dynamo has captured so far, for which back end, and in which PyTorch.
  size_t graphs = 0;
  std::string backend;
  std::string version;
  /// Since the event before.
  double seconds = 0;

  /// As in "call 3 of Net", or "the backward pass after call 3".
  std::string title() const;
};

/// `file` holds the values.
Event decode_event(const nlohmann::json& reply, const std::filesystem::path& file);

} // namespace culpa::script
