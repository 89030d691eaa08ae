#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "culpa/backend/spec.h"
#include "culpa/finding/finding.h"
#include "culpa/numerics/noise.h"
#include "culpa/numerics/valid_answers.h"

namespace culpa {

/// How a back end runs a dumped call again.
struct SavedProgram {
  /// The kind of program, as the catalog has it.
  std::string format;
  Spec target;
  /// The program's file, within the dump.
  std::string program;
  /// As in `BackendInfo`.
  std::string plain_calls = "{}";
};

/// Runs the reference on other inputs. Unset if it cannot take them.
using Rerun = std::function<std::optional<std::vector<Tensor>>(std::span<const Tensor>)>;

/// Is shown an op that has just run, and gives other results to go on with, or none.
using ChooseAnswer = std::function<std::vector<Tensor>(const OpenOp&)>;
/// Calls `run`, and meanwhile shows `choose` each op that may leave something open. It need not
/// call `run` if it could see none.
using Intercept = std::function<void(const ChooseAnswer& choose, const std::function<void()>& run)>;

/// One call of an op or a kernel, with the results of both sides.
struct Call {
  /// What is known to be wrong without comparing, such as a crash.
  struct Failure {
    Kind kind = Kind::Crash;
    std::string message;
  };

  /// Its place in the run, counted from 1.
  size_t number = 0;
  std::string name;
  /// What it computes, if the name does not say.
  std::string op;
  /// The values of the arguments that are not tensors.
  std::string arguments;
  /// The user's line, and the path of the PyTorch module that it is in.
  std::string source;
  std::string module;

  /// As they were before the call.
  std::vector<Tensor> inputs;
  /// Every output and every mutated argument.
  std::vector<Tensor> actual;
  std::vector<Tensor> expected;
  std::optional<Failure> failure;

  // Each of these is empty, or has an entry for each result.
  Strings labels;
  std::vector<bool> poisoned;
  /// What the results would be if the reference had run the whole program.
  std::vector<Tensor> eager_values;

  /// The narrowest float format on the way.
  DType precision = DType::Float64;
  double seconds = 0;
  Rerun rerun;
  /// Used in place of `rerun` by a reference that also perturbs the values that it computes.
  std::function<Rerun::result_type(std::span<const Tensor>, RerunPlan)> rerun_with_plan;
  /// Sees into the reruns, where that is possible.
  Intercept intercept;
  /// Writes the call's program into a dump's folder. Throws `Error`.
  std::function<SavedProgram(const std::filesystem::path&)> save;

  std::string label(size_t result) const {
    return result < labels.size() ? labels[result] : "output " + std::to_string(result);
  }
};

} // namespace culpa
