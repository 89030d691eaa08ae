// Judges only what is defined of results that depend on a choice which an op leaves open.
#pragma once

#include "culpa/numerics/judge_results.h"
#include "culpa/numerics/valid_answers.h"

namespace culpa {

/// The ops of a reference's run that may have left something open.
struct OpenOps {
  /// In the order in which they ran.
  std::vector<OpenOp> ops;
  /// The reference's results, had the op at a position given another answer. Unset if that fails.
  std::function<std::optional<std::vector<Tensor>>(size_t, const std::vector<Tensor>&)> rerun;
};

using JudgeProgram = std::function<std::vector<Assessment>(const ProgramResults&)>;

/// Whether any is a suspect or fails.
bool any_in_doubt(std::span<const Assessment> assessments);

/// Revises the assessments of a program's results.
///
/// Where a result shows which answer an op gave, and that answer is valid, all results are held to
/// what the reference gives after the same answer. Elsewhere, the elements that other answers would
/// change are set aside, and a result that fails only in those is unchecked.
void allow_for(const OpenOps& open, const ProgramResults& program, const JudgeProgram& judge,
               std::vector<Assessment>& assessments);

} // namespace culpa
