#include "culpa/script/comparison.h"
#include "culpa/script/explanation.h"
#include "culpa/support/append.h"

namespace culpa::script {

Report hunt(const fs::path& script, Context& context) {
  require_inductor(context.hunt.target);
  open_for_reading(script);
  ScriptPlan plan{.command = {script}, .directory = fs::current_path()};
  append(plan.command, context.options.arguments);

  context.progress.say(fmt::format("{} will run at least twice, and more often if it differs, so "
                                   "what it writes is written again",
                                   script.string()));
  context.progress.begin("Comparing its compiled calls with eager");
  Report report = compare_runs({.plan = plan, .shows_progress = true}, context,
                               [&](Report& found, const TrialResult& failure, Recording& eager) {
                                 Explanation(plan, failure, eager, context).add_to(found);
                               });
  report.model = script.string();
  return report;
}

} // namespace culpa::script
