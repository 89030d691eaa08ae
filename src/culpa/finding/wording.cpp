#include "culpa/finding/wording.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "culpa/support/append.h"

namespace culpa {
namespace {

constexpr size_t kLongestLine = 400;

struct Phrases {
  std::string_view problem;
  std::string_view predicate;
};

/// The shape in a type such as "float32[2, 3]".
std::string_view shape_in(std::string_view type) {
  return type.substr(std::min(type.find('['), type.size()));
}

Phrases phrases_for(const Finding& finding) {
  static constexpr auto kByKind = std::to_array<Phrases>({
      {"wrong values", "gives wrong values on"},
      {"a wrong NaN or infinity", "gets NaN or infinity wrong on"},
      {"a wrong shape", "gives a wrong shape on"},
      {"too little precision", "uses less precision than it declares on"},
      {"a crash", "crashes on"},
      {"a hang", "hangs on"},
      {"too much memory", "runs out of memory on"},
      {"a compile error", "fails to compile"},
      {"an unsupported op", "does not support"},
      {"a write outside a buffer", "writes outside its buffers on"},
      {"results left unwritten", "leaves results unwritten on"},
      {"wrongly shared memory", "shares memory wrongly on"},
  });
  // The report format has one kind for both.
  if (const std::optional<Mismatch>& mismatch = finding.mismatch;
      finding.kind == Kind::WrongShape && mismatch &&
      mismatch->actual_type != mismatch->expected_type &&
      shape_in(mismatch->actual_type) == shape_in(mismatch->expected_type))
    return {"a wrong dtype", "gives a wrong dtype on"};
  return kByKind.at(static_cast<size_t>(finding.kind));
}

size_t count_groups(const Report& report) {
  std::set<size_t> groups;
  for (const Finding& culprit : report.culprits)
    groups.insert(culprit.group);
  return groups.size();
}

std::string about_culprits(const Report& report) {
  const std::vector<Finding>& culprits = report.culprits;
  const Finding& first = culprits.front();
  const auto all_blame = [&](Blame blame) {
    return std::ranges::count(culprits, blame, &Finding::blame) == std::ssize(culprits);
  };
  std::string who = label(report.target);
  if (all_blame(Blame::Exporter))
    who = "The exporter to " + who;
  else if (all_blame(Blame::Reference))
    who = fmt::format("The reference, {},", label(report.reference));

  if (const size_t groups = count_groups(report); groups > 1)
    return fmt::format("{} fails on {} in {} places, for {} different causes", who, report.model,
                       culprits.size(), groups);
  std::string sentence =
      first.blame == Blame::Unclear && first.mismatch
          ? fmt::format("{} and {} disagree on", label(report.target), label(report.reference))
          : fmt::format("{} {}", who, predicate(first));
  sentence += fmt::format(" {} of {}", subject(first), report.model);
  if (culprits.size() > 1)
    sentence += fmt::format(", and in {} like it", counted(culprits.size() - 1, "more place"));
  if (!first.passes.empty())
    sentence += fmt::format("; the bug goes away {}", switched_off(first.passes.front()));
  return sentence;
}

std::string without_culprits(const Report& report) {
  const std::string target = label(report.target);
  if (report.verdict == Verdict::Fail) {
    const bool is_exhausted = report.searched && report.stopped.empty();
    return fmt::format("{} fails on {}{}", target, report.model,
                       is_exhausted ? ", but no small part of it fails alone" : "");
  }
  if (report.verdict == Verdict::Inconclusive)
    return fmt::format("It is not settled whether {} runs {} correctly", target, report.model);
  Strings caveats;
  if (!report.suspects.empty())
    caveats.push_back(counted(report.suspects.size(), "suspect"));
  if (!report.unchecked.empty())
    caveats.push_back(counted(report.unchecked.size(), "unchecked part"));
  return fmt::format("{} passes on {}{}{}", target, report.model, caveats.empty() ? "" : ", with ",
                     list_in_words(caveats));
}

std::string about_calls(const Report& report, const WatchRecord& watch) {
  const std::string target = label(report.target);
  if (watch.only_compiled && report.verdict == Verdict::Pass)
    return fmt::format("'{}' compiles for {}, and was not run", report.model, target);
  if (watch.calls == 0 && report.verdict != Verdict::Fail)
    return fmt::format("Checked nothing, since no {} was called", watch.unit);
  const std::string coverage = fmt::format("Checked {} of {} ({}%)", watch.checked,
                                           counted(watch.calls, watch.unit + " call"),
                                           100 * watch.checked / std::max<size_t>(watch.calls, 1));
  if (!report.culprits.empty()) {
    std::set<std::string> names;
    for (const Finding& culprit : report.culprits)
      names.insert(culprit.nodes.front().name);
    const Finding& first = report.culprits.front();
    if (first.point) // The kernel is the user's own, and only runs on the target.
      return fmt::format("{}: {} {}{} {}", coverage, subject(first), predicate(first),
                         first.kind == Kind::CompileError ? " for" : "", target);
    return fmt::format("{}: {} {} {}{}", coverage, target, predicate(first), subject(first),
                       names.size() == 1
                           ? ""
                           : ", and fails on " + counted(names.size() - 1, "more " + watch.unit));
  }
  if (report.verdict == Verdict::Fail)
    return fmt::format("{}: none is wrong by itself, but the result of {} is", coverage, target);
  if (report.verdict == Verdict::Inconclusive)
    return fmt::format("{}: it is not settled whether {} is right{}{}", coverage, target,
                       watch.unseen.empty() ? "" : "; ", watch.unseen);
  return fmt::format(
      "{}: none of them is wrong{}", coverage,
      report.suspects.empty() ? "" : ", but see " + counted(report.suspects.size(), "suspect"));
}

std::string compared_in(const ScriptRecord& script) {
  std::string calls = counted(script.calls, "compiled call");
  if (script.backward_passes == 0)
    return calls;
  return fmt::format("{} and {} backward {}", calls, script.backward_passes,
                     script.backward_passes == 1 ? "pass" : "passes");
}

std::string about_script(const Report& report, const ScriptRecord& script) {
  const std::string target = report.target.name.empty() ? "torch.compile" : label(report.target);
  if (report.verdict == Verdict::Inconclusive)
    return fmt::format("It is not settled whether {} runs {} correctly", target, report.model);
  if (report.culprits.empty())
    return fmt::format(
        "{} passes on {}: {} as in eager{}", target, report.model,
        compared_in(script) + (script.calls + script.backward_passes == 1 ? " is" : " are"),
        report.unchecked.empty() ? ""
                                 : ", with " + counted(report.unchecked.size(), "unchecked part"));
  const Finding& culprit = report.culprits.front();
  const EventRecord& event = culprit.event.value();
  std::string sentence = fmt::format("{} {} {}", target, predicate(culprit), subject(culprit));
  if (event.direction.empty())
    sentence = fmt::format("{} changes {}", target, event.title);
  else if (!culprit.nodes.empty())
    sentence += ", in " + event.title;
  sentence += fmt::format(" in {}", report.model);
  if (!culprit.passes.empty())
    sentence += fmt::format("; the bug goes away {}", switched_off(culprit.passes.front()));
  return sentence;
}

std::string about_diff(const Report& report, const DiffRecord& diff) {
  const std::string actual = label(report.target), expected = label(report.reference);
  if (!report.failure.empty())
    return fmt::format("{} fails on {}", actual, report.model);
  std::string sentence;
  if (!report.culprits.empty()) {
    const auto differing = std::ranges::count(
        report.rows, "fail", [](const Row& row) -> auto& { return row.accumulated.verdict; });
    sentence =
        fmt::format("{} differs from {} in {} of {}, first at {}", actual, expected, differing,
                    counted(diff.compared, "tensor"), subject(report.culprits.front()));
  } else if (diff.compared == 0) {
    sentence = fmt::format("{} and {} have no tensor to compare", actual, expected);
  } else {
    sentence =
        fmt::format("{} agrees with {} on {}", actual, expected, counted(diff.compared, "tensor"));
  }
  if (!diff.missing.empty())
    sentence += fmt::format("; it lacks {}", counted(diff.missing.size(), "tensor"));
  return sentence;
}

std::string about_conversion(const Report& report, const ConversionRecord& conversion) {
  std::string sentence = report.model;
  if (!conversion.first_overflow.empty())
    sentence += fmt::format(" overflows at node '{}'", conversion.first_overflow);
  else if (!report.failure.empty())
    sentence += fmt::format(" fails on {}", label(report.target));
  else if (report.verdict != Verdict::Inconclusive)
    sentence +=
        fmt::format(" is {} the tolerance of {}",
                    report.verdict == Verdict::Pass ? "within" : "beyond", conversion.source);
  else
    sentence += fmt::format(" was measured against {}, but not judged", conversion.source);
  if (conversion.keep_in_float32)
    return sentence + fmt::format("; keeping {} in float32 fixes it",
                                  counted(conversion.keep_in_float32->size(), "node"));
  if (!conversion.ranking.empty())
    sentence += fmt::format("; node '{}' adds the most error",
                            report.rows[conversion.ranking.front()].name);
  return sentence;
}

std::string about_alignment(const Report& report, const AlignmentRecord& alignment) {
  const std::string& reference = alignment.reference_model;
  if (report.verdict == Verdict::Inconclusive)
    return fmt::format("It is not settled whether {} computes the same as {}", report.model,
                       reference);
  if (report.verdict == Verdict::Pass)
    return fmt::format("{} computes the same as {}{}", report.model, reference,
                       report.unchecked.empty()
                           ? ""
                           : ", with " + counted(report.unchecked.size(), "unchecked part"));
  if (report.culprits.empty())
    return fmt::format("{} differs from {}{}", report.model, reference,
                       report.stopped.empty() ? ", but no small part of it does so alone" : "");
  const Finding& first = report.culprits.front();
  std::string sentence =
      fmt::format("{} parts from {} at {}", report.model, reference, subject(first));
  if (const std::string& module = first.nodes.back().module; !module.empty())
    sentence += ", in module " + module;
  if (const size_t more = report.culprits.size() - 1; more > 0)
    sentence += fmt::format(", and in {}", counted(more, "more place"));
  if (const size_t groups = count_groups(report); groups > 1)
    sentence += fmt::format(", for {} different causes", groups);
  return sentence;
}

std::string about_models(const Report& report) {
  const auto count = [&](std::optional<Verdict> verdict) {
    return std::ranges::count(report.models, verdict, &ModelRecord::verdict);
  };
  std::string sentence =
      fmt::format("{} passes on {} of {} in {}", label(report.target), count(Verdict::Pass),
                  counted(report.models.size(), "model"), report.model);
  if (count(Verdict::Fail) > 0)
    sentence += fmt::format(", and fails on {}, with {} found", count(Verdict::Fail),
                            counted(count_groups(report), "bug"));
  if (const auto open = count(Verdict::Inconclusive) + count(std::nullopt); open > 0)
    sentence += fmt::format("; {} could not be judged", open);
  return sentence;
}

std::string main_clause(const Report& report) {
  if (report.verdict != Verdict::Fail && !report.known.empty())
    return fmt::format("Nothing new was found in {}, besides {}", report.model,
                       counted(report.known.size(), "known culprit"));
  if (!report.models.empty())
    return about_models(report);
  if (report.watch)
    return about_calls(report, *report.watch);
  if (report.script)
    return about_script(report, *report.script);
  if (report.diff)
    return about_diff(report, *report.diff);
  if (report.conversion)
    return about_conversion(report, *report.conversion);
  if (report.alignment)
    return about_alignment(report, *report.alignment);
  return report.culprits.empty() ? without_culprits(report) : about_culprits(report);
}

} // namespace

std::string label(const BackendRecord& backend) {
  if (!backend.title.empty())
    return backend.title;
  if (backend.version.empty())
    return backend.name;
  const size_t colon = backend.spec.find(':');
  return fmt::format("{} {}{}", backend.name, backend.version,
                     colon == std::string::npos
                         ? ""
                         : fmt::format(" ({})", shorten(backend.spec.substr(colon + 1), 60)));
}

std::string subject(const Finding& finding) {
  if (finding.nodes.empty() && finding.event)
    return finding.event->title;
  if (finding.unit != "node")
    return fmt::format("{} '{}'", finding.unit, finding.nodes.front().name);
  if (finding.nodes.size() == 1)
    return fmt::format("{} node '{}'", finding.nodes.front().op, finding.nodes.front().name);
  Strings ops;
  for (const NodeRecord& node : finding.nodes)
    if (std::ranges::find(ops, node.op) == ops.end())
      ops.push_back(node.op);
  return fmt::format("{} nodes ({})", finding.nodes.size(), list_in_words(ops));
}

std::string_view predicate(const Finding& finding) { return phrases_for(finding).predicate; }

std::string_view problem_of(const Finding& finding) { return phrases_for(finding).problem; }

std::string gist_of(std::string_view message) {
  Strings lines;
  for (const std::string& line : split(message, '\n'))
    if (!trim(line).empty())
      lines.emplace_back(trim(line));
  if (lines.size() > 2) {
    // A compiler marks its first complaint among commands and dumps. A traceback ends with it.
    const auto complaint =
        std::find_if(lines.begin() + 1, lines.end(), [](const std::string& line) {
          return line.starts_with("error: ") || contains(line, " error: ");
        });
    if (complaint != lines.end())
      lines = {lines.front(), *complaint};
    else if (contains(message, "Traceback (most recent call last)"))
      lines = {lines.front(), lines.back()};
    else
      lines.resize(2);
  }
  for (std::string& line : lines)
    line = shorten(line, kLongestLine);
  return join(lines, "\n");
}

std::string switched_off(const std::string& pass) {
  return (contains(pass, "=") ? "with " : "without ") + pass;
}

std::string headline(const Report& report) {
  std::string sentence = main_clause(report);
  if (sentence.starts_with("the "))
    sentence[0] = 'T';
  if (!report.stopped.empty())
    sentence += fmt::format("; the {} is unfinished, since {}", report.watch ? "run" : "hunt",
                            report.stopped);
  return sentence + '.';
}

std::string summary(const NodeRecord& node) {
  return fmt::format("{}{}({}) -> {}", node.op,
                     node.attributes.empty() ? "" : fmt::format("<{}>", node.attributes),
                     join(node.inputs), join(node.outputs));
}

std::string whereabouts(const NodeRecord& node) {
  Strings parts;
  if (!node.module.empty())
    parts.push_back("in module " + node.module);
  if (!node.source.empty())
    parts.push_back("at " + node.source);
  return join(parts, ", ");
}

std::string summary(const CallRecord& call) {
  return fmt::format("'{}', call {}{}{}", call.name, call.number,
                     call.source.empty() ? "" : ", at ", call.source);
}

std::string complaint(const Finding& finding, const BackendRecord& target) {
  const NodeRecord& node = finding.nodes.front();
  Strings lines = {fmt::format("{} {} {}{}{}", label(target), predicate(finding), subject(finding),
                               node.source.empty() ? "" : ", at ", node.source),
                   summary(node)};
  if (!finding.message.empty())
    append(lines, split(gist_of(finding.message), '\n'));
  if (finding.mismatch) {
    lines.push_back(fmt::format("{}: {}", finding.mismatch->value, summary(*finding.mismatch)));
    for (const ElementRecord& element : finding.mismatch->worst)
      lines.push_back("  " + summary(element));
  }
  append(lines, remarks(finding));
  if (finding.offers_command())
    lines.push_back("Reproduce: " + finding.command);
  std::ranges::transform(lines, lines.begin(), printable);
  return join(lines, "\n  ");
}

Strings remarks(const Finding& finding) {
  Strings all;
  if (!finding.model.empty())
    all.push_back(fmt::format("It is in {}.", finding.model));
  if (!finding.passes.empty()) {
    Strings changes(finding.passes.size());
    std::ranges::transform(finding.passes, changes.begin(), switched_off);
    all.push_back(fmt::format("It goes away {}.", join(changes, ", or ")));
  }
  if (finding.flaky)
    all.push_back(
        fmt::format("It does not always show: alone, it failed in {} of {} fresh processes.",
                    finding.flaky->failures, finding.flaky->attempts));
  if (const std::optional<EventRecord>& event = finding.event; event && !event->direction.empty())
    all.push_back(fmt::format("It first goes wrong in {}{}{}.", event->title,
                              event->source.empty() ? "" : ", at ", event->source));
  if (!finding.stage.empty())
    all.push_back(
        fmt::format("The first of PyTorch's back ends that shows it is \"{}\".", finding.stage));
  if (!finding.calls.empty() && finding.call > 1)
    all.push_back(fmt::format("It shows with only {} {} compiled, and the others in eager.",
                              finding.calls.size() == 1 ? "call" : "calls",
                              fmt::join(finding.calls, ", ")));
  if (finding.call > 1 && !finding.event)
    all.push_back(fmt::format("The first call is right; it fails on call {}.", finding.call));
  all.insert(all.end(), finding.notes.begin(), finding.notes.end());
  if (const std::optional<PointRecord>& smallest = finding.smallest)
    all.push_back(fmt::format("The smallest failing case has {}, and takes {}: {}",
                              smallest->description, list_in_words(smallest->inputs),
                              smallest->failure));
  if (finding.point)
    all.push_back(fmt::format("The case that failed first has {}. To run only that, give seed={} "
                              "and point=\"{}\".",
                              finding.point->description, finding.point->seed, finding.point->id));
  return all;
}

} // namespace culpa
