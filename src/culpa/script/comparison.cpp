#include "culpa/script/comparison.h"

#include "culpa/finding/verdict.h"
#include "culpa/finding/wording.h"
#include "culpa/support/append.h"

namespace culpa::script {
namespace {

/// Runs the script with no compiling once more. Gives why it is not repeatable, if it is not. A
/// difference in printed text that this explains is taken out of `result`.
std::string check_repeatable(const Trial& trial, TrialResult& result, Recording& reference,
                             Context& context) {
  context.progress.begin("Running the script with no compiling again, to see if it repeats itself");
  Trial control = Trial::of_event(trial.plan.eager(), result.position);
  // A printed timing may agree by chance, but not if this run is as slow as the compiled one.
  for (const std::vector<double>& delays : {std::vector<double>(), result.seconds}) {
    control.delays = delays;
    const TrialResult again = run_trial(control, reference, context);
    if (again.difference && !again.difference->printed) {
      const Finding& finding = again.difference->finding;
      return fmt::format(
          "the script is not repeatable: two runs with no compiling differ at {}. {}",
          again.expected->title(),
          finding.mismatch
              ? fmt::format("'{}': {}", finding.mismatch->value, summary(*finding.mismatch))
              : finding.message);
    }
    if (!result.difference.value().printed)
      break;
    reference.printed().allow_variation(again.printed);
    judge_printed(result, reference.printed());
    if (!result.difference)
      break;
  }
  return "";
}

Finding finding_for(const TrialResult& failure) {
  const Event& event = *failure.expected;
  Finding finding = failure.difference.value().finding;
  // A script may print something else when it is compiled, and mean to.
  finding.blame = failure.difference.value().printed ? Blame::Unclear : Blame::Target;
  finding.group = 1;
  finding.call = failure.counts.calls;
  finding.event = {event.title(), event.source,
                   event.type == Event::Type::Call       ? "forward"
                   : event.type == Event::Type::Backward ? "backward"
                                                         : ""};
  if (failure.difference.value().printed)
    finding.event->title = "what the script prints";
  return finding;
}

void add_coverage(Report& report, const TrialResult& result) {
  report.script = result.counts;
  report.target = result.target;
  if (!result.target.version.empty())
    report.reference = {"eager", result.target.version, "eager"};
  report.sensitivity = result.coverage.sensitivity;
  append(report.unchecked, result.coverage.unchecked);
  if (result.is_random)
    report.notes.emplace_back("The script draws random numbers in compiled code. Inductor's "
                              "fallback_random was set, so that it draws the same as eager.");
}

} // namespace

Report compare_runs(const Trial& trial, Context& context, const Explain& explain) {
  Report report{.searched = static_cast<bool>(explain)};
  Recording reference(context, trial.plan);
  TrialResult result;
  try {
    run_trial(trial, reference, context, result);
    result.run.reset();
    report.stopped = result.stopped;
    if (result.difference && result.expected->failure)
      reference.event(result.position + 1); // It throws unless the script catches the exception.
    const std::string doubt =
        result.difference ? check_repeatable(trial, result, reference, context) : "";
    if (!doubt.empty())
      report.unchecked.push_back({"", doubt});
    else if (result.difference)
      report.culprits = {finding_for(result)};
    else if (result.counts.graphs == 0 && result.stopped.empty())
      report.unchecked.push_back(
          {"", result.counts.calls == 0
                   ? "the script's own process calls nothing that torch.compile gave it"
                   : "Dynamo captured no graph, so every call ran in eager"});
    else
      report.has_enough_evidence = result.coverage.unjudged_events == 0 && result.stopped.empty();

    if (!report.culprits.empty() && explain) {
      report.target = result.target;
      report.reference = {"eager", result.target.version, "eager"};
      explain(report, result, reference);
    }
    if (report.has_enough_evidence && result.expected->type == Event::Type::End &&
        reference.printed().varies())
      report.notes.emplace_back("Some of what the script prints changes from run to run even with "
                                "no compiling, and was not compared.");
  } catch (const Cancelled& cancelled) {
    report.stopped = cancelled.what();
  }
  add_coverage(report, result);
  if (result.expected && result.expected->is_cut)
    report.notes.push_back(
        fmt::format("The script was ended after {}.", counted(result.counts.calls, "call")));
  report.script->runs = context.runs;
  report.total_compiles = context.compiles;
  report.verdict = verdict_of(report);
  return report;
}

void require_inductor(const Spec& target) {
  if (target.name != "inductor" || !target.own_options().empty())
    throw Error("a script is compiled as it says itself, and not on {}; expected no --target, or "
                "--target inductor:python=PATH. For another back end, name a function that builds "
                "the model, as in model.py:build",
                target.shown().text());
}

} // namespace culpa::script
