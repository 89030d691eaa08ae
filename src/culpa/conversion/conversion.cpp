#include "culpa/conversion/conversion.h"

#include <algorithm>

#include "culpa/conversion/losses.h"
#include "culpa/conversion/selection.h"
#include "culpa/finding/verdict.h"
#include "culpa/hunt/formats.h"
#include "culpa/hunt/inputs.h"
#include "culpa/hunt/judge_outputs.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/reproducer/sketch.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// The sample in the formats that the converted model takes.
Sample narrowed(Sample sample, const Graph& graph) {
  for (auto& [name, tensor] : sample)
    for (const Input& input : graph.inputs())
      if (graph.value(input.value).name == name && is_float(input.dtype) &&
          is_float(tensor.dtype()))
        tensor = cast(tensor, input.dtype);
  check_sample(graph, sample, "the reference model");
  return sample;
}

std::string python_list(const Strings& names) {
  std::string text = "[\n";
  for (const std::string& name : names)
    text += fmt::format("    {},\n", python_string(name));
  return text + "]";
}

class Conversion {
public:
  Conversion(const Model& converted, const Model& source, HuntContext& context)
      : converted_(converted), source_(source), context_(context),
        target_({context.backends.open(context.options.target, "onnx"), Runner::Role::Target,
                 context.options.target_limits()}) {}

  Report run(const std::string& source_name, const std::vector<Sample>& samples) && {
    report_.conversion = {source_name};
    report_.node_count = source_.graph().nodes().size();
    measure(samples);
    formats_of(kConverted).allow_for(formats_of(kSource), policy_);
    tabulate();
    add_overflows();
    context_.progress.begin("Running the whole model", 1);
    const Cut whole = untouched(converted_.graph(), runs_.front()[kConverted]);
    const Grade grade = try_program(converted_.assemble({&whole, 1}), &report_.mismatch);
    if (grade == Grade::Fail || !report_.culprits.empty())
      find_workaround();
    report_.has_unexplained_failure = grade == Grade::Fail && !report_.healed;
    report_.has_enough_evidence = grade != Grade::Unchecked;
    report_.verdict = verdict_of(report_);
    report_.compiles = report_.total_compiles = context_.compiles + target_.compiles();
    return std::move(report_);
  }

private:
  const Graph& source_graph() const { return source_.graph(); }
  const Correspondence::Step& step(size_t k) const { return pairing_->steps[k]; }
  const Node& last_node(size_t k) const {
    return source_graph().node(step(k).nodes[kSource].back());
  }

  void measure(const std::vector<Sample>& samples) {
    context_.progress.begin("Running the reference");
    const ReferenceRun reference_run = run_reference(context_, source_, samples);
    report_.target = record(target_.backend()->info());
    report_.reference = record(reference_run.reference->backend()->info());
    report_.notes = reference_run.notes;
    reference_ = reference_run.reference;
    context_.progress.begin("Running each node alone", reference_run.samples.size());
    for (const Sample& sample : reference_run.samples) {
      try {
        runs_.push_back({target_.capture(converted_, narrowed(sample, converted_.graph())),
                         runs_.empty() ? reference_run.first
                                       : reference_run.reference->capture(source_, sample)});
      } catch (const Fault& fault) {
        throw Error("sample {} cannot be run: {}\n`culpa hunt` finds the cause.", runs_.size() + 1,
                    fault.message);
      }
      const std::array values = {runs_.back()[kConverted].get(), runs_.back()[kSource].get()};
      if (!pairing_)
        pairing_.emplace(std::array{&converted_.graph(), &source_graph()}, values);
      const std::vector<Loss> losses =
          measure_losses(*pairing_, converted_, values, target_, context_.batch_bytes());
      losses_.resize(losses.size());
      for (size_t k = 0; k < losses.size(); ++k)
        losses_[k].merge(losses[k]);
      context_.progress.advance();
    }
  }

  void tabulate() {
    Selection& ranking = report_.conversion->ranking;
    for (size_t k = 0; k < losses_.size(); ++k) {
      const Loss& loss = losses_[k];
      const std::string verdict = loss.overflow ? "fail" : loss.local ? "measured" : "unchecked";
      report_.rows.push_back({last_node(k).name,
                              last_node(k).op,
                              {verdict, 0, 0, loss.local.value_or(0)},
                              {"measured", 0, 0, loss.accumulated}});
      if (loss.local > 0)
        ranking.push_back(k);
      if (!loss.local)
        report_.unchecked.push_back({last_node(k).name, loss.has_huge_operand
                                                            ? "what it reads has overflowed already"
                                                            : "the target could not run it alone"});
    }
    std::ranges::stable_sort(ranking, std::greater(), [&](size_t k) { return losses_[k].local; });
  }

  std::vector<NodeRecord> records_of(const Selection& steps) const {
    std::vector<NodeId> nodes;
    for (const size_t k : steps)
      append(nodes, step(k).nodes[kSource]);
    std::vector<NodeRecord> records;
    for (const NodeId id : make_set(std::move(nodes)))
      records.push_back(record(source_graph(), *runs_.front()[kSource], id));
    return records;
  }

  void add_overflows() {
    for (size_t k = 0; k < losses_.size(); ++k) {
      if (!losses_[k].overflow)
        continue;
      if (report_.culprits.empty())
        report_.conversion->first_overflow = last_node(k).name;
      report_.culprits.push_back({.kind = Kind::Nan,
                                  .blame = Blame::Exporter,
                                  .nodes = records_of({k}),
                                  .group = report_.culprits.size() + 1,
                                  .mismatch = losses_[k].overflow,
                                  .sketch = sketch_of(source_graph(), step(k).nodes[kSource])});
    }
  }

  /// The source, with its outputs in the order of the converted model's.
  Cut counterpart_of_whole(SharedValues values) const {
    Cut whole = untouched(source_graph(), std::move(values));
    whole.outputs.clear();
    for (const ValueId output : converted_.graph().outputs())
      whole.outputs.push_back(std::ranges::find(pairing_->links, output, [](auto& link) {
                                return link.values[kConverted];
                              })->values[kSource]);
    return whole;
  }

  Outcome assess(const Cut& whole, Results results) {
    for (size_t k = 0; k < results.size(); ++k)
      results[k] = cast(results[k].value(), whole.values->at(whole.outputs[k]).dtype());
    return judge_outputs(source_, *reference_, policy_, {&whole, 1}, {&results, 1}).front();
  }

  Formats formats_of(size_t side) const {
    return {side == kSource ? source_graph() : converted_.graph(), *runs_.front()[side]};
  }

  /// Runs a program with the converted model's inputs and outputs on every sample.
  Grade try_program(const Program& program, std::optional<Mismatch>* mismatch = nullptr) {
    ++context_.compiles;
    context_.progress.advance();
    const Graph& graph = converted_.graph();
    Grade worst = Grade::Pass;
    try {
      const std::unique_ptr<Executable> executable = target_.runner().compile(program, {});
      for (const auto& [converted, source] : runs_) {
        const Cut whole = counterpart_of_whole(source);
        const Outcome outcome = assess(whole, executable->run(untouched(graph, converted).feeds()));
        for (const Evidence& evidence : outcome.evidence)
          if (const Unchecked entry{"", "the output: " + evidence.reason};
              evidence.judgement.grade == Grade::Unchecked &&
              std::ranges::count(report_.unchecked, entry) == 0)
            report_.unchecked.push_back(entry);
        if (mismatch && outcome.fails() && worst != Grade::Fail)
          *mismatch = mismatch_of(source_graph(), whole, outcome);
        if (mismatch)
          report_.sensitivity = std::max(report_.sensitivity, outcome.sensitivity);
        worst = std::max(worst, outcome.grade);
      }
    } catch (const Fault& fault) {
      (mismatch ? report_.failure : splice_fault_) = fault.message;
      return Grade::Fail;
    }
    return worst;
  }

  /// Those that lose something come first. The rest only pass values on in a narrow format.
  Selection candidates(const Selection& forced) const {
    Selection ranked = report_.conversion->ranking;
    const auto is_narrowed = [&](size_t link) {
      return pairing_->links[link].dtypes[kConverted] != pairing_->links[link].dtypes[kSource];
    };
    for (size_t k = 0; k < losses_.size(); ++k)
      if (!(losses_[k].local > 0) && std::ranges::any_of(step(k).results, is_narrowed))
        ranked.push_back(k);
    std::erase_if(ranked, [&](size_t k) { return std::ranges::binary_search(forced, k); });
    return ranked;
  }

  void find_workaround() {
    // A CPU runs much of a float16 model in float32, so the whole may pass while these overflow.
    Selection forced;
    for (size_t k = 0; k < losses_.size(); ++k)
      if (losses_[k].overflow || losses_[k].has_huge_operand)
        forced.push_back(k);
    context_.progress.begin("Choosing the nodes to keep in float32");
    std::optional<Selection> kept = select_few(candidates(forced), [&](Selection steps) {
      append(steps, forced);
      return try_program(onnx::assemble(converted_, source_, pairing_->splice(steps))) !=
             Grade::Fail;
    });
    if (kept)
      append(*kept, forced);
    if (kept && !kept->empty())
      return set_workaround(*kept);
    report_.notes.push_back(
        splice_fault_.empty()
            ? "No set of nodes in float32 was found that brings the output within the tolerance."
            : "The two models could not be run as one: " + shorten(splice_fault_, 400));
  }

  void set_workaround(const Selection& kept) {
    const std::vector<NodeRecord> nodes = records_of(kept);
    Strings& names = report_.conversion->keep_in_float32.emplace();
    for (const NodeRecord& node : nodes)
      names.push_back(node.name);
    if (report_.culprits.empty())
      report_.culprits.push_back({.kind = Kind::Precision,
                                  .blame = Blame::Exporter,
                                  .nodes = nodes,
                                  .group = 1,
                                  .mismatch = report_.mismatch});
    const bool is_quantised = formats_of(kConverted).is_quantised_from(formats_of(kSource));
    report_.healed = true;
    report_.workaround = {
        .summary =
            fmt::format("Convert it again, and keep {} in float32, besides any that you keep "
                        "already.",
                        counted(names.size(), "node")),
        .spec = report_.target.spec,
        .code = is_quantised
                    ? "# For quantize_dynamic or quantize_static of onnxruntime.quantization:\n"
                      "nodes_to_exclude = " +
                          python_list(names)
                    : "# For OnnxModel.convert_float_to_float16 of "
                      "onnxruntime.transformers.onnx_model:\n"
                      "node_block_list = " +
                          python_list(names)};
  }

  const Model &converted_, &source_;
  HuntContext& context_;
  Evaluator target_;
  std::shared_ptr<Evaluator> reference_;
  ComparePolicy policy_{.tolerances = context_.options.tolerances};
  /// Every value of both models, for each sample.
  std::vector<std::array<SharedValues, 2>> runs_;
  std::optional<Correspondence> pairing_;
  std::vector<Loss> losses_;
  std::string splice_fault_;
  Report report_;
};

} // namespace

Report check_conversion(const Model& converted, const Model& source, const std::string& source_name,
                        const std::vector<Sample>& samples, HuntContext& context) {
  return Conversion(converted, source, context).run(source_name, samples);
}

} // namespace culpa
