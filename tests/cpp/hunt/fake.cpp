#include "hunt/fake.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "culpa/hunt/prober.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"
#include "culpa/support/file.h"
#include "culpa/support/hash.h"
#include "culpa/support/random.h"
#include "culpa/tensor/elements.h"

namespace culpa::fake {
namespace {

constexpr int64_t kLength = 16;
using Vector = std::array<float, kLength>;

ValueId result_of(NodeId node) { return node + 1; }

Vector to_vector(const Tensor& tensor) {
  Vector vector{};
  std::ranges::transform(to_doubles(tensor), vector.begin(),
                         [](double number) { return static_cast<float>(number); });
  return vector;
}

Tensor to_tensor(const Vector& vector, DType dtype) {
  return make_tensor(dtype, {kLength}, {vector.begin(), vector.end()});
}

/// What `Program::owner` points to.
struct Code {
  std::shared_ptr<const Graph> graph;
  std::vector<Cut> cuts;
};

Graph make_graph(const std::vector<Step>& steps) {
  std::vector<Node> nodes;
  std::vector<Value> values = {{.name = "x"}};
  NodeSet read;
  for (const Step& step : steps) {
    const auto id = static_cast<NodeId>(nodes.size());
    Node& node = nodes.emplace_back(Node{
        .name = fmt::format("n{}", id), .op = step.op, .outputs = {result_of(id)}, .position = id});
    for (const ValueId operand : step.operands) {
      node.inputs.push_back({operand});
      read.push_back(operand);
    }
    values.push_back({.name = fmt::format("v{}", id)});
  }
  std::vector<ValueId> all(values.size());
  std::iota(all.begin(), all.end(), 0);
  const Input input{.shape = std::vector<Dimension>{{kLength}}};
  return {std::move(nodes), std::move(values), {input}, without(all, make_set(read))};
}

class FakeModel : public Model {
public:
  explicit FakeModel(const std::vector<Step>& steps)
      : graph_(std::make_shared<Graph>(make_graph(steps))) {}

  std::string format() const override { return "fake"; }
  const Graph& graph() const override { return *graph_; }
  const Values& constants() const override { return constants_; }

  std::string fingerprint() const override {
    Hash hash;
    for (const Node& node : graph_->nodes()) {
      hash.add(node.op);
      for (const Operand& operand : node.inputs)
        hash.add(operand.value);
    }
    return hash.hex();
  }

  Program assemble(std::span<const Cut> cuts, WriteOptions options) const override {
    Program program{.owner = std::make_shared<Code>(Code{graph_, {cuts.begin(), cuts.end()}})};
    if (options.anonymous)
      write_file(program.file = scratch_.new_path(".ops"), ops_of(*graph_, cuts.front()));
    for (const Cut& cut : cuts)
      for (const ValueId output : cut.outputs)
        program.outputs.push_back(graph_->value(output).name);
    return program;
  }

  Program save(const Cut& cut, const fs::path& /*folder*/, bool /*anonymous*/) const override {
    return assemble({&cut, 1}, {});
  }

  Body control() const override {
    return {make_model({{"Identity", {0}}}), {{{"x", Tensor(DType::Float32, {kLength})}}}};
  }

private:
  std::shared_ptr<const Graph> graph_;
  Values constants_;
  mutable Scratch scratch_;
};

Vector compute(const Node& node, const std::unordered_map<ValueId, Vector>& values) {
  const float scale = node.op == "Mul" ? 1.1F : (node.op == "Div" ? 1 / 1.1F : 1);
  const float shift = node.op == "Sub" ? -0.11F : (scale == 1 ? 0.11F : 0);
  const float weight = node.op == "Forget" ? 0 : scale / static_cast<float>(node.inputs.size());
  Vector result;
  result.fill(shift);
  for (const Operand& operand : node.inputs)
    std::ranges::transform(result, values.at(operand.value), result.begin(),
                           [=](float sum, float number) { return sum + weight * number; });
  if (node.op == "Fade")
    for (float& number : result)
      number = 1 + number / 3;
  if (node.op == "Chaos")
    for (float& number : result)
      number = std::sin(number * 1e6F);
  return result;
}

bool lies_in(const Bug& bug, const Graph& graph, const Cut& cut) {
  const auto is_exposed = [&](NodeId node) {
    return node != bug.nodes.back() && std::ranges::count(cut.outputs, result_of(node)) > 0;
  };
  return graph.node(0).op != "Identity" && std::ranges::includes(cut.nodes, bug.nodes) &&
         !(bug.needs_fusion && std::ranges::any_of(bug.nodes, is_exposed));
}

class FakeExecutable : public Executable {
public:
  FakeExecutable(const Program& program, FakeLibrary library, uint64_t seed)
      : code_(std::static_pointer_cast<const Code>(program.owner)), library_(std::move(library)),
        random_(seed) {
    std::erase_if(library_.bugs, [&](const Bug& bug) {
      return bug.when == Bug::When::OneCompileInThree && !is_one_in_three();
    });
    raise_faults(library_.bugs, Fault::Phase::Compile);
    if (library_.programs_loaded && ++*library_.programs_loaded > 1)
      throw Error("the device is busy");
  }
  ~FakeExecutable() override {
    if (library_.programs_loaded)
      --*library_.programs_loaded;
  }

  Results run(std::span<const Tensor> inputs) override {
    ++calls_;
    std::vector<Bug> bugs = library_.bugs;
    std::erase_if(bugs, [&](const Bug& bug) {
      return (bug.when == Bug::When::SecondCall && calls_ < 2) ||
             (bug.when == Bug::When::OneCallInThree && !is_one_in_three());
    });
    raise_faults(bugs, Fault::Phase::Run);
    Results results;
    for (const Cut& cut : code_->cuts) {
      run_cut(cut, inputs, bugs, results);
      inputs = inputs.subspan(cut.inputs.size() + cut.perturbed.size());
    }
    return results;
  }

private:
  bool is_one_in_three() { return random_.bits() % 3 == 0; }

  void raise_faults(const std::vector<Bug>& bugs, Fault::Phase phase) const {
    for (const Bug& bug : bugs)
      for (const Cut& cut : code_->cuts)
        if (bug.fault && bug.fault->phase == phase && lies_in(bug, *code_->graph, cut))
          throw Fault(*bug.fault);
  }

  Vector rounded(Vector vector) const {
    for (float& number : vector)
      number += library_.drift == 0 ? 0 : std::ldexp(library_.drift, std::ilogb(number) - 23);
    return library_.precision == DType::Float32 ? vector
                                                : to_vector(to_tensor(vector, library_.precision));
  }

  void run_cut(const Cut& cut, std::span<const Tensor> inputs, const std::vector<Bug>& bugs,
               Results& results) {
    const Graph& graph = *code_->graph;
    std::unordered_map<ValueId, Bug::Effect> spoilt;
    for (const Bug& bug : bugs)
      if (lies_in(bug, graph, cut))
        spoilt[result_of(bug.nodes.back())] = bug.effect;
    const auto suffers = [&](ValueId id, Bug::Effect effect) {
      return spoilt.contains(id) && spoilt.at(id) == effect;
    };

    std::unordered_map<ValueId, Vector> values, perturbations;
    for (size_t k = 0; k < cut.perturbed.size(); ++k)
      perturbations[cut.perturbed[k]] = to_vector(inputs[cut.inputs.size() + k]);
    const auto moves = [](const auto& perturbation) { return perturbation.second != Vector{}; };
    if (library_.has_fragile_shapes && std::ranges::any_of(perturbations, moves))
      throw Fault(Fault::Phase::Run, Fault::Cause::Exception, "the shapes do not match");
    const auto define = [&](ValueId id, Vector vector) {
      if (perturbations.contains(id))
        std::ranges::transform(vector, perturbations.at(id), vector.begin(), std::plus());
      if (suffers(id, Bug::Effect::WrongValue))
        vector[3] += 1;
      if (suffers(id, Bug::Effect::Nan))
        vector[3] = std::numeric_limits<float>::quiet_NaN();
      if (suffers(id, Bug::Effect::Stale))
        vector = first_results_.try_emplace({&cut, id}, vector).first->second;
      values[id] = vector;
    };
    for (size_t k = 0; k < cut.inputs.size(); ++k)
      define(cut.inputs[k], to_vector(inputs[k]));
    for (const NodeId node : cut.nodes)
      define(result_of(node), rounded(compute(graph.node(node), values)));

    for (const ValueId id : cut.outputs) {
      const Tensor tensor = to_tensor(values.at(id), DType::Float32);
      results.emplace_back(suffers(id, Bug::Effect::WrongShape) ? tensor.reshape({1, kLength})
                                                                : tensor);
    }
  }

  std::shared_ptr<const Code> code_;
  FakeLibrary library_;
  Random random_;
  size_t calls_ = 0;
  std::map<std::pair<const Cut*, ValueId>, Vector> first_results_;
};

class FakeBackend : public Backend {
public:
  FakeBackend(const Spec& spec, FakeLibrary library, uint64_t seed)
      : info_{.spec = spec,
              .version = "1.0",
              .code = fmt::format("open('{}')", spec.text()),
              .fallback_options = {spec.with({{"opt", "none"}})}},
        library_(std::move(library)), seed_(seed) {
    if (library_.declares_precision)
      info_.precision = library_.precision;
    const Strings disabled = split(spec.option("disable"), ',');
    std::erase_if(library_.bugs, [&](const Bug& bug) {
      return !bug.pass.empty() &&
             (spec.option("opt") == "none" || std::ranges::count(disabled, bug.pass) > 0);
    });
  }

  const BackendInfo& info() override { return info_; }
  std::string device() override { return library_.device; }

  std::unique_ptr<Executable> compile(const Program& program, const Budget& /*budget*/) override {
    const size_t number = compiles_++;
    if (number >= library_.compile_limit)
      throw Cancelled("it was interrupted");
    if (number == 1)
      std::erase_if(library_.bugs,
                    [](const Bug& bug) { return bug.when == Bug::When::FirstCompile; });
    return std::make_unique<FakeExecutable>(program, library_, Random(seed_ << 32 | number).bits());
  }

  Strings passes(const Program& /*program*/, const Budget& /*budget*/) override {
    return {"Fold", "Hoist", "FuseNorm", "Inline", "FuseGelu"};
  }

private:
  BackendInfo info_;
  FakeLibrary library_;
  uint64_t seed_;
  std::atomic<size_t> compiles_ = 0;
};

} // namespace

std::vector<Step> chain(size_t length, const std::map<NodeId, std::string>& ops) {
  constexpr std::array kCycle = {"Add", "Sub", "Mul", "Div"};
  std::vector<Step> steps;
  steps.reserve(length);
  for (NodeId id = 0; id < length; ++id)
    steps.push_back({ops.contains(id) ? ops.at(id) : kCycle[id % kCycle.size()], {id}});
  return steps;
}

std::shared_ptr<const Model> make_model(const std::vector<Step>& steps) {
  return std::make_shared<FakeModel>(steps);
}

Bug wrong_value(NodeSet nodes) { return {std::move(nodes)}; }

Bug bad_fusion(NodeId first, size_t length, std::string pass) {
  NodeSet nodes(length);
  std::iota(nodes.begin(), nodes.end(), first);
  return {.nodes = std::move(nodes), .needs_fusion = true, .pass = std::move(pass)};
}

Bug fault(NodeSet nodes, Fault::Phase phase, Fault::Cause cause, std::string message) {
  return {std::move(nodes), Bug::Effect::Fault, Fault(phase, cause, std::move(message))};
}

Bug crash(NodeSet nodes, std::string message) {
  return fault(std::move(nodes), Fault::Phase::Run, Fault::Cause::Crash, std::move(message));
}

std::shared_ptr<Backend> Libraries::open(const Spec& spec, const std::string& /*format*/) {
  if (!libraries.contains(spec.name))
    throw Error("{} is not installed", spec.name);
  return std::make_shared<FakeBackend>(spec, libraries.at(spec.name), seed);
}

std::vector<Oracle> Libraries::oracles(const std::string& /*format*/) const {
  return {{Spec::parse("reference:opt=none"), TrustLevel::Plain},
          {{"witness"}, TrustLevel::Plain},
          {{"arbiter"}, TrustLevel::Plain}};
}

} // namespace culpa::fake
