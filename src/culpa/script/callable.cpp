#include "culpa/script/callable.h"

#include <nlohmann/json.hpp>

#include "culpa/finding/verdict.h"
#include "culpa/script/reproducer.h"
#include "culpa/script/stage.h"
#include "culpa/support/append.h"

namespace culpa::script {
namespace {

class CallableCheck {
public:
  CallableCheck(const Callable& callable, Context& context)
      : context_(context),
        session_(std::make_shared<ScriptRun>(context, context.workers.open_local(callable.answer),
                                             callable.intercept)),
        request_({{"do", "run_callable"},
                  {"with_gradients", callable.with_gradients},
                  {"settings", context.hunt.target.own_options()}}) {}

  void add_to(Report& report) {
    const std::string obstacle = run_reference();
    Coverage coverage;
    const std::optional<Difference> difference =
        obstacle.empty() ? compare("inductor", coverage) : std::nullopt;
    if (!obstacle.empty() || (difference && differs(""))) {
      report.unchecked.push_back(
          {"", fmt::format("only an exported copy was checked, since {}",
                           obstacle.empty() ? "two calls of the model itself differ in eager"
                                            : obstacle)});
      report.has_enough_evidence = false;
    } else if (difference) {
      explain(*difference, report);
    } else if (coverage.unjudged_events > 0) {
      append(report.unchecked, coverage.unchecked);
      report.has_enough_evidence = false;
    }
  }

private:
  /// Gives why that cannot be done, if it cannot.
  std::string run_reference() {
    expected_ = run("", {}, /*is_reference=*/true);
    if (expected_.failure)
      return "the model itself raises " + expected_.failure->message;
    return expected_.values.size() == expected_.labels.size() ? ""
                                                              : "the model's results are too large";
  }

  /// With no back end, it is not compiled.
  Event run(const std::string& backend, const ScriptRun::Expectation& expectation,
            bool is_reference = false) {
    nlohmann::json request = request_;
    request.update({{"backend", backend}, {"is_reference", is_reference}});
    if (!backend.empty())
      context_.count_compile();
    return session_->observe(std::move(request), expectation);
  }

  std::optional<Difference> compare(const std::string& backend, Coverage& coverage) {
    const NoiseServer noise = [&]() -> ScriptRun& { return *session_; };
    return judge_event(run(backend, {&expected_}), expected_, noise, context_.hunt.tolerances,
                       coverage);
  }

  std::optional<Difference> differs(const std::string& backend) {
    Coverage ignored;
    return compare(backend, ignored);
  }

  void explain(const Difference& difference, Report& report) {
    Finding& finding = report.culprits.emplace_back(difference.finding);
    const bool is_backward = finding.mismatch && finding.mismatch->value.starts_with("gradient");
    finding.blame = Blame::Target;
    finding.group = 1;
    finding.event = {is_backward ? "the backward pass" : "the forward pass", "",
                     is_backward ? "backward" : "forward"};
    finding.notes.emplace_back(
        "An exported copy of the model is right in a fresh process, so the bug "
        "needs the model's own code, its inputs' memory or your settings.");
    report.isolated = report.healed = false;

    const Stage stage = find_stage("inductor", [&](const std::string& backend) {
      const std::optional<Difference> other = differs(backend);
      return other && other->is_like(difference);
    });
    finding.stage = stage.name;
    if (!stage.may_have_guilty_ops())
      return;
    const auto capture = [&] {
      run("capture", {&expected_, /*wants_values=*/false});
      return session_;
    };
    OpSearch ops(capture, difference, is_backward, stage.substitute(), context_);
    finding.nodes = ops.find();
    if (finding.nodes.empty())
      return;
    finding.passes =
        ops.curing_switches(ops.ask({{"do", "switches_for_script"}}).value("undoing", Strings()));
    if (!context_.hunt.staging.empty() && !context_.hunt.anonymize)
      write_reproducer(&ops, std::nullopt, report, context_);
  }

  Context& context_;
  std::shared_ptr<ScriptRun> session_;
  nlohmann::json request_;
  Event expected_;
};

} // namespace

void check_callable(const Callable& callable, Report& report, Context& context) {
  context.progress.begin("Compiling the model itself, in this process");
  try {
    CallableCheck(callable, context).add_to(report);
  } catch (const Cancelled& cancelled) {
    report.stopped = cancelled.what();
  }
  report.total_compiles += context.compiles;
  report.verdict = verdict_of(report);
}

} // namespace culpa::script
