#pragma once

#include <functional>
#include <string>

namespace culpa::script {

/// Where in PyTorch's own back ends a bug comes in.
struct Stage {
  /// The first that shows it. Empty if only a back end of the user's own does.
  std::string name;
  /// The one before that, if any.
  std::string last_right;
  /// It is not the back end on which the bug was first seen.
  bool is_lower = false;

  /// Dynamo's own bugs are in the graph that it gives, so no part of that graph can show them.
  bool may_have_guilty_ops() const { return name != "eager"; }
  /// What to compile with in place of the user's back end. Empty if that is the one.
  std::string substitute() const { return is_lower ? name : ""; }
};

/// Requires that the back end `failing` shows the bug.
inline Stage find_stage(const std::string& failing,
                        const std::function<bool(const std::string&)>& shows_bug) {
  std::string last_right;
  // Each does all that the one before it does, and more.
  for (const char* stage : {"eager", "aot_eager", "aot_eager_decomp_partition"}) {
    if (stage == failing || shows_bug(stage))
      return {stage, last_right, stage != failing};
    last_right = stage;
  }
  return {failing == "inductor" ? failing : "", last_right};
}

} // namespace culpa::script
