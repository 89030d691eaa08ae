#include "culpa/script/judge_event.h"

#include <algorithm>

#include "culpa/watch/call_check.h"

namespace culpa::script {
namespace {

/// Noise takes up to twenty times the memory of its values, so they are judged in batches.
constexpr size_t kBatchBytes = size_t{128} << 20;
constexpr size_t kMostUnchecked = 100;

Difference differs(Kind kind, std::string message) {
  return {{.kind = kind, .message = std::move(message)}};
}

std::string text_for(const Event::Texts& texts, const std::string& label, const char* otherwise) {
  const auto found = texts.find(label);
  return found == texts.end() ? otherwise : found->second;
}

std::optional<Difference> judge_facts(const Event& actual, const Event& expected) {
  for (const Event::Texts* side : {&expected.facts, &actual.facts})
    for (const auto& [label, ignored] : *side) {
      const std::string got = text_for(actual.facts, label, "missing"),
                        wanted = text_for(expected.facts, label, "missing");
      if (got != wanted)
        return differs(Kind::WrongValue, fmt::format("'{}' is {}, but in eager it is {}.", label,
                                                     shorten(got, 200), shorten(wanted, 200)));
    }
  return std::nullopt;
}

std::optional<Difference> judge_memory(const Event& actual, const Event& expected) {
  const auto in_words = [](const std::string& other) {
    return other.empty() ? "has memory of its own" : fmt::format("shares memory with '{}'", other);
  };
  for (const auto& [label, wanted] : expected.aliases)
    if (const std::string got = text_for(actual.aliases, label, ""); got != wanted)
      return differs(Kind::Aliasing, fmt::format("'{}' {}, but in eager it {}.", label,
                                                 in_words(got), in_words(wanted)));
  for (const std::string& label : actual.written)
    if (std::ranges::count(expected.labels, label) == 0)
      return differs(Kind::WrongValue,
                     fmt::format("It changes '{}', which eager leaves alone.", label));
  return std::nullopt;
}

class ValueJudge {
public:
  ValueJudge(const Event& expected, const NoiseServer& reference, const Tolerances& tolerances,
             Coverage& coverage)
      : expected_(expected), reference_(reference), coverage_(coverage),
        policy_(ComparePolicy::for_whole_call(expected.precision, tolerances)) {}

  std::optional<Difference> judge(const Event& actual) {
    const size_t checked_before = coverage_.checked_values;
    Call batch;
    for (size_t k = 0, bytes = 0; k < expected_.values.size(); ++k) {
      const std::optional<Tensor>&got = actual.values.at(k), &wanted = expected_.values[k];
      if (got && wanted) {
        batch.labels.push_back(expected_.labels[k]);
        batch.actual.push_back(*got);
        batch.expected.push_back(*wanted);
        bytes += wanted->size() * bit_width(wanted->dtype()) / 8;
      } else {
        leave_unchecked(expected_.labels[k], wanted ? "the compiled run has no such tensor"
                                                    : "culpa does not know its format");
      }
      if (bytes < kBatchBytes && k + 1 < expected_.values.size())
        continue;
      bytes = 0;
      if (std::optional<Difference> difference = judge_batch(std::exchange(batch, {})))
        return difference;
    }
    coverage_.unjudged_events +=
        !expected_.values.empty() && coverage_.checked_values == checked_before ? 1 : 0;
    for (const std::string& reason : expected_.unchecked)
      leave_unchecked(expected_.name, reason);
    return std::nullopt;
  }

private:
  /// Reruns in float64 show the truth, and so may clear a result, but they are slow.
  std::optional<Difference> judge_batch(Call call) {
    call.precision = expected_.precision;
    const CallCheck narrow = check(call, /*is_wide=*/false);
    if (narrow.grade() != Grade::Fail) {
      count(narrow);
      return std::nullopt;
    }
    Difference difference{narrow.finding()};
    difference.finding.nodes.clear();
    if (const Assessment& worst = narrow.results()[narrow.worst()]; worst.bound)
      difference.bound = {call.expected[narrow.worst()], *worst.bound};

    const CallCheck wide = check(call, /*is_wide=*/true);
    for (size_t k = 0; k < call.expected.size(); ++k)
      if (narrow.results()[k].judgement.grade == Grade::Fail &&
          (wide.results()[k].judgement.grade == Grade::Fail || !wide.has_noise()))
        return difference;
    count(wide);
    return std::nullopt;
  }

  CallCheck check(Call& call, bool is_wide) const {
    // The reference may have to run anew to get back here, so it is asked for only when needed.
    call.rerun_with_plan = [&, is_wide](std::span<const Tensor>, RerunPlan plan) {
      return reference_().rerun(call.labels, plan, is_wide);
    };
    call.intercept = [&](const ChooseAnswer& choose, const std::function<void()>& run) {
      reference_().intercept(choose, run);
    };
    return {call, policy_};
  }

  void count(const CallCheck& check) {
    coverage_.unjudged_events += !check.has_noise() && check.grade() == Grade::Unchecked ? 1 : 0;
    for (size_t k = 0; k < check.results().size(); ++k) {
      const Assessment& result = check.results()[k];
      if (result.judgement.grade == Grade::Unchecked)
        leave_unchecked(check.call().labels[k], result.reason);
      else
        ++coverage_.checked_values;
      coverage_.sensitivity = std::max(coverage_.sensitivity, result.judgement.sensitivity);
    }
  }

  void leave_unchecked(const std::string& label, const std::string& reason) {
    std::vector<Unchecked>& all = coverage_.unchecked;
    if (const Unchecked one{label, reason};
        all.size() < kMostUnchecked && std::ranges::count(all, one) == 0)
      all.push_back(one);
  }

  const Event& expected_;
  const NoiseServer& reference_;
  Coverage& coverage_;
  ComparePolicy policy_;
};

} // namespace

bool Difference::is_like(const Difference& other) const {
  const auto sort_of = [](const Difference& of) {
    const Finding& found = of.finding;
    // Of an exception, its type.
    const bool has_type =
        of.is_failure_to_run && found.kind != Kind::Timeout && found.kind != Kind::Memory;
    return std::tuple(found.kind == Kind::Nan ? Kind::WrongValue : found.kind,
                      of.printed.has_value(),
                      has_type ? found.message.substr(0, found.message.find_first_of(":\n")) : "");
  };
  return sort_of(*this) == sort_of(other);
}

std::optional<Difference> judge_course(const Event& actual, const Event& expected) {
  // Where both raise, the script may well catch that.
  if (actual.failure && (actual.type == Event::Type::End || !expected.failure))
    return Difference{
        .finding = {.kind = actual.failure->kind,
                    .message =
                        (actual.type == Event::Type::End && !actual.has_died ? "The script " : "") +
                        actual.failure->message},
        .is_failure_to_run = true,
        .ends_process = actual.has_died};
  if (actual.type != expected.type || actual.name != expected.name)
    return differs(Kind::WrongValue,
                   fmt::format("The script goes on to {}, but in eager it goes on to {}.",
                               actual.title(), expected.title()));
  if (expected.failure && !actual.failure)
    return differs(Kind::WrongValue,
                   "It raises nothing, but in eager it raises " + expected.failure->message);
  return std::nullopt;
}

std::optional<Difference> judge_event(const Event& actual, const Event& expected,
                                      const NoiseServer& reference, const Tolerances& tolerances,
                                      Coverage& coverage) {
  std::optional<Difference> difference = judge_course(actual, expected);
  // What a call has done before it raises is not defined for compiled code.
  if (difference || expected.failure)
    return difference;
  difference = judge_facts(actual, expected);
  if (!difference)
    difference = ValueJudge(expected, reference, tolerances, coverage).judge(actual);
  return difference ? difference : judge_memory(actual, expected);
}

} // namespace culpa::script
