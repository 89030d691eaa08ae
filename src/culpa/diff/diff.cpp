#include "culpa/diff/diff.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "culpa/diff/pairing.h"
#include "culpa/files/files.h"
#include "culpa/finding/verdict.h"
#include "culpa/hunt/records.h"
#include "culpa/numerics/judge_results.h"
#include "culpa/numerics/layout_diagnosis.h"
#include "culpa/numerics/pattern.h"
#include "culpa/numerics/precision.h"
#include "culpa/reproducer/sketch.h"

namespace culpa {
namespace {

struct Pair {
  std::string name;
  Tensor actual, expected;
  std::optional<ValueId> value;
  NodeId producer = kNoNode;
};

/// Names tensors after the values that they stand for, and gives those.
std::vector<std::optional<ValueId>> rename(const Graph* graph, Sample& sample) {
  if (!graph)
    return std::vector<std::optional<ValueId>>(sample.size());
  const std::vector<std::optional<ValueId>> values = identify(sample, *graph);
  for (size_t k = 0; k < sample.size(); ++k)
    if (values[k])
      sample[k].name = graph->value(*values[k]).name;
  return values;
}

/// The comparison of one sample.
class Differ {
public:
  Differ(const Graph* graph, const Tolerances& tolerances, std::string suffix, Report& report)
      : graph_(graph), policy_(ComparePolicy::for_saved_values(tolerances)),
        suffix_(std::move(suffix)), report_(report) {}

  void run(Sample actual, Sample expected) {
    std::vector<Pair> pairs = pair_up(std::move(actual), std::move(expected));
    for (Pair& pair : pairs)
      if (pair.value) {
        pair.producer = graph_->value(*pair.value).producer;
        saved_.set(*pair.value, pair.expected);
      }
    // The model's inputs come first, and tensors that it does not know come last.
    std::ranges::stable_sort(pairs, {}, [](const Pair& pair) {
      return pair.value && pair.producer == kNoNode ? -1 : int64_t{pair.producer};
    });
    for (Pair& pair : pairs)
      compare(pair);
  }

private:
  std::vector<Pair> pair_up(Sample actual, Sample expected) {
    const std::vector<std::optional<ValueId>> known = rename(graph_, actual),
                                              values = rename(graph_, expected);
    Strings names(expected.size());
    std::ranges::transform(expected, names.begin(), &NamedTensor::name);
    std::vector<std::optional<size_t>> matches = match_names(actual, names);
    for (const size_t k : pair_by_value(actual, expected, matches))
      if (std::pair renamed(names[k], actual[*matches[k]].name);
          std::ranges::count(report_.diff->renamed, renamed) == 0)
        report_.diff->renamed.push_back(std::move(renamed));
    std::vector<bool> is_used(actual.size());
    std::vector<Pair> pairs;
    for (size_t k = 0; k < expected.size(); ++k) {
      const std::optional<size_t> match = matches[k];
      if (!match || (values[k] && known[*match] && values[k] != known[*match])) {
        report_.diff->missing.push_back(expected[k].name + suffix_);
        leave_unchecked(expected[k].name, values[k], "the actual side lacks it");
        continue;
      }
      is_used[*match] = true;
      pairs.push_back({expected[k].name, actual[*match].tensor, expected[k].tensor,
                       values[k] ? values[k] : known[*match]});
    }
    for (size_t k = 0; k < actual.size(); ++k)
      if (!is_used[k])
        report_.diff->extra.push_back(actual[k].name + suffix_);
    return pairs;
  }

  void leave_unchecked(const std::string& name, std::optional<ValueId> value, std::string reason) {
    report_.unchecked.push_back({name + suffix_, std::move(reason)});
    // A device rarely dumps every inner value, so with a model only its outputs are needed.
    if (!graph_ || (value && graph_->value(*value).is_output))
      report_.has_enough_evidence = false;
  }

  /// Casts a side that was only saved in a wider format, as JSON and NumPy's defaults do.
  void reconcile(Pair& pair) {
    const auto is_catch_all = [](DType dtype) {
      return dtype == DType::Float64 || dtype == DType::Int64;
    };
    if (pair.actual.dtype() == pair.expected.dtype())
      return;
    for (const auto& [from, to] :
         {std::pair(&pair.actual, &pair.expected), std::pair(&pair.expected, &pair.actual)}) {
      const std::optional<Tensor> narrow =
          is_catch_all(from->dtype()) ? recast(*from, to->dtype()) : std::nullopt;
      if (!narrow)
        continue;
      report_.notes.push_back(fmt::format("The {} '{}' was cast from {} to {}.",
                                          from == &pair.actual ? "actual" : "expected", pair.name,
                                          name_of(from->dtype()), name_of(to->dtype())));
      *from = *narrow;
      return;
    }
  }

  void note_default_tolerance(DType dtype) {
    if (policy_.tolerances.of(dtype) || !is_continuous(dtype))
      return;
    const Tolerance usual = default_tolerance(dtype);
    const std::string note =
        fmt::format("Saved values cannot be computed again to measure their noise, so {} is held "
                    "to torch.testing's rtol={:g} and atol={:g}. --rtol and --atol set others.",
                    name_of(dtype), usual.rtol, usual.atol);
    if (std::ranges::count(report_.notes, note) == 0)
      report_.notes.push_back(note);
  }

  void compare(Pair& pair) {
    reconcile(pair);
    note_default_tolerance(pair.expected.dtype());
    const Assessment assessment = judge_result({&pair.actual, &pair.expected}, policy_);
    const Judgement& judgement = assessment.judgement;
    report_.rows.push_back({pair.name + suffix_,
                            pair.producer == kNoNode ? "" : graph_->node(pair.producer).op,
                            measure(Grade::Unchecked, {}, 0),
                            measure(judgement.grade, judgement.score, judgement.relative_error)});
    if (judgement.grade == Grade::Unchecked)
      leave_unchecked(pair.name, pair.value, assessment.reason);
    else
      ++report_.diff->compared;
    if (judgement.grade != Grade::Fail)
      return;
    if (pair.value)
      wrong_.insert(*pair.value);
    add_culprit(pair, judgement, *assessment.bound);
  }

  /// The nodes that lead to `last` from saved values. Unset if one of those is wrong already.
  std::optional<size_t> unsaved_before(NodeId last) const {
    std::set<NodeId> seen = {last};
    for (std::vector<NodeId> pending = {last}; !pending.empty();) {
      const Node& node = graph_->node(pending.back());
      pending.pop_back();
      for (const Operand& operand : node.inputs) {
        if (wrong_.contains(operand.value))
          return std::nullopt;
        const NodeId producer = graph_->value(operand.value).producer;
        if (!saved_.find(operand.value) && graph_->value(operand.value).known == Known::AtRunTime &&
            producer != kNoNode && seen.insert(producer).second)
          pending.push_back(producer);
      }
    }
    return seen.size() - 1;
  }

  void add_culprit(const Pair& pair, const Judgement& judgement, const ErrorBound& bound) {
    Finding finding{
        .kind = kind_of(judgement.flaw),
        .nodes = {{.name = pair.name, .op = "tensor", .outputs = {describe(pair.expected)}}},
        .unit = "tensor"};
    if (const NodeId producer = pair.producer; producer != kNoNode) {
      const std::optional<size_t> unsaved = unsaved_before(producer);
      if (!unsaved)
        return;
      if (*unsaved == 0) {
        finding.unit = "node";
        finding.nodes = {record(*graph_, saved_, producer)};
        finding.sketch = sketch_of(*graph_, {producer});
      } else {
        finding.notes.push_back(fmt::format("The fault is in one of the {} nodes that lead to it "
                                            "from right values. To learn which, "
                                            "save their results too.",
                                            *unsaved + 1));
      }
    }
    finding.mismatch = record(pair.name + suffix_, pair.actual, pair.expected, judgement);
    explain(pair, bound, finding.notes);
    // With no graph, the order of the file is all that says what was computed from what.
    const bool is_downstream = !graph_ && std::exchange(has_culprit_, true);
    finding.group = report_.culprits.size() + (is_downstream ? 0 : 1);
    (is_downstream ? report_.diff->downstream : report_.culprits).push_back(std::move(finding));
  }

  void explain(const Pair& pair, const ErrorBound& bound, Strings& notes) {
    const Tensor &actual = pair.actual, &expected = pair.expected;
    if (actual.shape() == expected.shape() && actual.dtype() != expected.dtype() &&
        !is_complex(actual.dtype()) && !is_complex(expected.dtype())) {
      const DType narrow = coarser(actual.dtype(), expected.dtype());
      note_default_tolerance(narrow);
      const Tolerance tolerance = policy_.tolerances.of(narrow).value_or(default_tolerance(narrow));
      if (judge(cast(actual, DType::Float64), cast(expected, DType::Float64),
                ErrorBound::for_tolerance(tolerance))
              .grade == Grade::Pass)
        return notes.push_back(
            fmt::format("The values agree, to the tolerance of {}.", name_of(narrow)));
    }
    if (const std::string layout = diagnose_layout(actual, expected); !layout.empty())
      notes.push_back(fmt::format("It is the expected tensor {}.", layout));
    else if (same_type(actual, expected))
      if (const std::string place = where_errors_lie(wrong_elements(actual, expected, bound));
          !place.empty())
        notes.push_back(fmt::format("The errors lie in {}.", place));
  }

  const Graph* graph_;
  ComparePolicy policy_;
  /// Added to the names that the report shows.
  std::string suffix_;
  Report& report_;
  /// The expected side of the values that both sides have, and which of them differ.
  Values saved_;
  std::set<ValueId> wrong_;
  bool has_culprit_ = false;
};

} // namespace

std::vector<std::optional<ValueId>> identify(const Sample& sample, const Graph& graph) {
  // The outputs come first, so that positions count among them.
  std::vector<ValueId> values = graph.outputs();
  for (ValueId id = 0; id < graph.values().size(); ++id)
    if (!graph.value(id).is_output)
      values.push_back(id);
  Strings names;
  for (const ValueId id : values)
    names.push_back(graph.value(id).name);
  const std::set<std::string> taken(names.begin(), names.end());
  for (const Node& node : graph.nodes())
    if (!node.outputs.empty() && !taken.contains(node.name)) {
      values.push_back(node.outputs.front());
      names.push_back(node.name);
    }

  std::vector<std::optional<ValueId>> found(sample.size());
  std::set<ValueId> used;
  const std::vector<std::optional<size_t>> matches = match_names(sample, names);
  for (size_t k = 0; k < matches.size(); ++k)
    if (matches[k] && !found[*matches[k]] && used.insert(values[k]).second)
      found[*matches[k]] = values[k];
  return found;
}

Sample in_terms_of(const Graph* graph, Sample sample) {
  rename(graph, sample);
  return sample;
}

Report diff(std::span<const Sample> actual, std::span<const Sample> expected, const Graph* graph,
            const Tolerances& tolerances) {
  Report report{.diff = DiffRecord(), .has_enough_evidence = true};
  for (size_t k = 0; k < expected.size(); ++k)
    Differ(graph, tolerances, expected.size() > 1 ? fmt::format(" (sample {})", k + 1) : "", report)
        .run(actual[k], expected[k]);
  report.node_count = report.rows.size();
  report.has_enough_evidence &= report.diff->compared > 0;
  report.verdict = verdict_of(report);
  return report;
}

} // namespace culpa
