#include "culpa/script/explanation.h"

#include <numeric>

#include <nlohmann/json.hpp>

#include "culpa/finding/wording.h"
#include "culpa/reduce/list_passes.h"
#include "culpa/script/reproducer.h"
#include "culpa/support/append.h"

namespace culpa::script {
namespace {

constexpr size_t kMostRunsForCalls = 16;
constexpr size_t kMostRunsForCure = 8;
/// A cure is followed twice as far as the failure lay, and then for so many events more.
constexpr size_t kEventsPastFailure = 32;

} // namespace

void Explanation::add_to(Report& report) {
  Finding& finding = report.culprits.front();
  stage_ = find_stage(failure_.target.name, [&](const std::string& stage) {
    context_.progress.begin(fmt::format("Running the script with backend=\"{}\"", stage));
    ScriptPlan plan = plan_;
    plan.stage = stage;
    return shows_bug(plan);
  });
  finding.stage = stage_.name;
  const Event::Type type = failure_.expected->type;
  OpSearch ops([this] { return capture_graphs(); }, failure_.difference.value(),
               type == Event::Type::Backward, stage_.substitute(), context_);
  if (type != Event::Type::End && stage_.may_have_guilty_ops()) {
    context_.progress.begin("Searching the graphs of " + printable(failure_.expected->title()));
    finding.nodes = ops.find();
  }
  if (finding.nodes.empty())
    find_fewest_calls(finding);
  report.compiles = context_.compiles;
  find_cure(report, ops);
  if (!context_.hunt.staging.empty())
    write_reproducer(finding.nodes.empty() ? nullptr : &ops,
                     ScriptFailure{smallest_.value_or(plan_), failure_}, report, context_);
}

bool Explanation::shows_bug(const ScriptPlan& plan) {
  return run_trial(Trial::of_event(plan, failure_.position), reference_, context_)
      .fails_like(failure_);
}

std::shared_ptr<ScriptRun> Explanation::capture_graphs() {
  const Event::Type type = failure_.expected->type;
  // A script that has ended answers no questions.
  Trial trial{plan_, SIZE_MAX, failure_.position - (type == Event::Type::End ? 1 : 0)};
  trial.plan.capture_from =
      type == Event::Type::Backward ? failure_.first_call_of_step : failure_.counts.calls;
  TrialResult result;
  run_trial(trial, reference_, context_, result);
  return result.position == trial.last && result.run->is_alive() ? std::move(result.run) : nullptr;
}

void Explanation::find_fewest_calls(Finding& finding) {
  using Calls = std::vector<size_t>;
  Calls all(failure_.counts.calls);
  std::iota(all.begin(), all.end(), 1);
  context_.progress.begin("Looking for the fewest calls that show it");
  ScriptPlan plan = plan_;
  plan.stage = stage_.substitute();
  plan.has_own_caches = true;
  const auto suffice = [&](const Calls& calls) {
    plan.compiled_calls = calls;
    return shows_bug(plan);
  };

  reduce::Driver<Calls> driver(all, suffice, kMostRunsForCalls);
  // Most often, the first call compiles a graph that a later one should not have used.
  if (all.size() > 1 && !driver.attempt({all.back()})) {
    if (all.size() > 2 && !driver.attempt({all.front(), all.back()}))
      reduce::drop_chunks(driver);
    if (driver.best().size() > 2 || driver.best() == all)
      reduce::drop_each(driver);
  }
  if (!driver.has_changed() && !suffice(all)) {
    needs_history_ = true;
    finding.notes.emplace_back("It did not show when no cached graph was used. So it needs a graph "
                               "that an earlier run cached, or else it does not always show.");
    return;
  }
  finding.calls = driver.best();
  needs_history_ = finding.calls.size() > 1;
  smallest_ = plan_;
  smallest_->compiled_calls = finding.calls;
  smallest_->has_own_caches = true;
}

void Explanation::find_cure(Report& report, OpSearch& ops) {
  context_.progress.begin("Looking for a switch that cures it");
  Finding& finding = report.culprits.front();
  nlohmann::json offered = ops.ask({{"do", "switches_for_script"}});
  if (offered.is_null())
    offered = nlohmann::json::object();
  Strings candidates = offered.value("undoing", Strings());
  if (!finding.nodes.empty())
    finding.passes = candidates = ops.curing_switches(std::move(candidates));
  else if (needs_history_)
    append(candidates, offered.value("against_stale_graphs", Strings()));
  candidates.resize(std::min(candidates.size(), kMostRunsForCure));
  if (!stage_.last_right.empty())
    candidates.push_back(fmt::format("backend='{}'", stage_.last_right));
  for (const std::string& name : candidates)
    if (try_as_cure(name, report, ops))
      return;
}

bool Explanation::try_as_cure(const std::string& name, Report& report, OpSearch& ops) {
  Trial trial{.plan = plan_, .last = 2 * failure_.position + kEventsPastFailure};
  trial.plan.switches.push_back(name);
  // A switch need not change a cache's key. But a stale cache is not cured by another one.
  trial.plan.has_own_caches = !needs_history_ || smallest_;
  const TrialResult result = run_trial(trial, reference_, context_);
  if (result.difference || !result.stopped.empty() || result.counts.graphs == 0)
    return false;
  const bool is_whole = result.expected->type == Event::Type::End && !result.expected->is_cut;
  report.workaround = {
      .summary = fmt::format("The script is right {}{}.", switched_off(name),
                             is_whole ? ""
                                      : fmt::format(", in the {} that were tried",
                                                    counted(result.counts.calls, "call"))),
      .spec = context_.hunt.target.text(),
  };
  if (const auto reply = ops.ask({{"do", "code_for"}, {"switch", name}}); !reply.is_null())
    report.workaround->code = reply.at("code");
  Strings& passes = report.culprits.front().passes;
  std::erase(passes, name);
  passes.insert(passes.begin(), name);
  return true;
}

} // namespace culpa::script
