#include "culpa/script/guilty_ops.h"

#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/reduce/bisect.h"
#include "culpa/support/append.h"

namespace culpa::script {
namespace {

constexpr size_t kMostGuiltyOps = 24;
constexpr size_t kMostProbedSwitches = 32;
constexpr size_t kMostCuringSwitches = 3;

/// For each op, the positions of those whose results it reads.
Graph graph_of(const std::vector<std::vector<ValueId>>& edges) {
  std::vector<Node> nodes;
  for (const std::vector<ValueId>& producers : edges) {
    Node node{.outputs = {static_cast<ValueId>(nodes.size())}};
    for (const ValueId producer : producers)
      node.inputs.push_back({producer});
    nodes.push_back(std::move(node));
  }
  return {std::move(nodes), std::vector<Value>(edges.size()), {}, {}};
}

} // namespace

OpSearch::OpSearch(StartServer start, Difference failure, bool with_gradients,
                   const std::string& stage, Context& context)
    : start_(std::move(start)), failure_(std::move(failure)), with_gradients_(with_gradients),
      context_(context) {
  if (!stage.empty())
    stage_switch_ = {fmt::format("backend='{}'", stage)};
}

ScriptRun* OpSearch::server() {
  if ((!server_ || !server_->is_alive()) && !is_unreachable_) {
    server_ = start_();
    is_unreachable_ = !server_;
  }
  return server_.get();
}

nlohmann::json OpSearch::ask(const nlohmann::json& request) {
  try {
    return server() ? server_->ask(request) : nlohmann::json();
  } catch (const Fault&) {
    return {};
  }
}

nlohmann::json OpSearch::about_subgraph(std::string_view action, const NodeSet& ops) const {
  return {{"do", action}, {"graph", graph_}, {"ops", ops}, {"with_gradients", with_gradients_}};
}

OpSearch::Outcome OpSearch::probe(const NodeSet& ops, const Strings& switches) {
  if (!server())
    return Outcome::Other;
  const Event expected = server_->observe(about_subgraph("run_eager", ops), {});
  if (expected.failure || expected.values.size() != expected.labels.size())
    return Outcome::Other;
  nlohmann::json request = about_subgraph("run_compiled", ops);
  Strings changes = stage_switch_;
  append(changes, switches);
  request["changes"] = changes;
  const Event actual = server_->observe(std::move(request), {&expected});
  context_.count_compile();

  Coverage coverage;
  const NoiseServer noise = [&]() -> ScriptRun& { return *server_; };
  const std::optional<Difference> difference =
      judge_event(actual, expected, noise, context_.hunt.tolerances, coverage);
  if (!difference)
    return Outcome::Passes;
  const std::optional<Mismatch>& mismatch = difference->finding.mismatch;
  const bool is_other_pass =
      with_gradients_ && mismatch && !mismatch->value.starts_with("gradient");
  if (!difference->is_like(failure_) || is_other_pass)
    return Outcome::Other;
  is_random_ = expected.is_random;
  return Outcome::FailsAlike;
}

std::vector<NodeRecord> OpSearch::find() {
  const nlohmann::json reply = ask({{"do", "graphs"}});
  const reduce::NodeTest fails = [&](const NodeSet& ops) {
    return probe(ops) == Outcome::FailsAlike;
  };
  for (graph_ = 0; !reply.is_null() && graph_ < reply.at("graphs").size(); ++graph_) {
    const Graph graph = graph_of(reply.at("graphs").at(graph_));
    if (graph.nodes().empty() || !fails(graph.all_nodes()))
      continue;
    const auto never_flaky = [](const NodeSet&) { return false; };
    guilty_ = reduce::bisect(graph, graph.all_nodes(), fails, never_flaky, kMostGuiltyOps)
                  .value_or(NodeSet());
    break;
  }

  std::vector<NodeRecord> nodes;
  if (guilty_.empty())
    return nodes;
  if (const auto described = ask(about_subgraph("describe_ops", guilty_)); !described.is_null())
    for (const auto& node : described.at("nodes"))
      nodes.push_back(decode_node(node));
  return nodes;
}

Strings OpSearch::curing_switches(Strings others) {
  if (stage_switch_.empty())
    if (const auto reply = ask(about_subgraph("switches_for_ops", guilty_)); !reply.is_null())
      append(others, reply.at("switches").get<Strings>());
  others.resize(std::min(others.size(), kMostProbedSwitches));
  Strings curing;
  for (const std::string& name : others)
    if (curing.size() < kMostCuringSwitches && probe(guilty_, {name}) == Outcome::Passes)
      curing.push_back(name);
  return curing;
}

bool OpSearch::write_program(const fs::path& folder, bool is_inline) {
  nlohmann::json request = about_subgraph("save", guilty_);
  request.update({{"changes", stage_switch_},
                  {"folder", folder.string()},
                  {"is_inline", is_inline},
                  {"is_random", is_random_}});
  return !ask(request).is_null();
}

} // namespace culpa::script
