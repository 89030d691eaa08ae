#include "culpa/frontends/torch/pytorch.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace culpa::pytorch {
namespace {

constexpr size_t kAfterLastNode = std::numeric_limits<size_t>::max();

class Versioner {
public:
  explicit Versioner(Trace& trace)
      : trace_(trace), latest_(trace.variables.size()), last_read_(trace.variables.size()),
        origins_(trace.variables.size()) {
    std::iota(latest_.begin(), latest_.end(), 0);
    std::vector<bool> is_result(trace.variables.size());
    for (NodeId id = 0; id < trace.nodes.size(); ++id) {
      for (const Operand& operand : trace.nodes[id].inputs)
        last_read_[operand.value] = id;
      for (const ValueId output : trace.nodes[id].outputs)
        is_result[output] = true;
    }
    for (const ValueId output : trace.outputs)
      last_read_[output] = kAfterLastNode;
    for (const Input& input : trace.inputs)
      last_read_[input.value] = kAfterLastNode;
    for (ValueId id = 0; id < is_result.size(); ++id)
      if (!is_result[id])
        variables_in_[storage_of(id)].push_back(id);
  }

  void run() {
    for (NodeId id = 0; id < trace_.nodes.size(); ++id)
      visit(id);
    for (ValueId& output : trace_.outputs)
      output = latest_[output];
    for (const Input& input : trace_.inputs)
      if (const ValueId last = latest_[input.value];
          last != input.value && std::ranges::count(trace_.outputs, last) == 0)
        trace_.outputs.push_back(last);
  }

private:
  /// The value whose memory a value shares, and the node that made it so.
  struct Origin {
    ValueId value;
    NodeId node;
  };

  size_t storage_of(ValueId id) const { return trace_.variables[id].storage; }

  void visit(NodeId id) {
    Node& node = trace_.nodes[id];
    for (Operand& operand : node.inputs)
      operand.value = latest_[operand.value];
    // Copied, since a write adds to both.
    const std::vector<Operand> operands = node.inputs;
    const std::vector<ValueId> results = node.outputs;
    for (const size_t position : trace_.calls[id].writes)
      write_through(id, operands[position].value, operands);

    for (const ValueId result : results) {
      const auto source = std::ranges::find(operands, storage_of(result), [&](const Operand& each) {
        return storage_of(each.value);
      });
      if (source != operands.end())
        origins_[result] = {source->value, id};
      variables_in_[storage_of(result)].push_back(result);
    }
  }

  void write_through(NodeId id, ValueId target, const std::vector<Operand>& operands) {
    Node& node = trace_.nodes[id];
    // A source that overlaps the target is part of what can go wrong.
    for (const Operand& operand : operands)
      if (storage_of(operand.value) == storage_of(target))
        add_companions(node, operand.value, target);

    std::vector<ValueId>& variables = variables_in_[storage_of(target)];
    std::erase_if(variables, [&](ValueId variable) { return last_read_[variable] <= id; });
    for (const ValueId variable : variables) {
      const ValueId before = latest_[variable];
      if (origins_[before] && origins_[before]->node == id)
        continue; // The node writes to this memory through two operands.
      add_companions(node, before, target);
      trace_.calls[id].code +=
          fmt::format("\n$o{} = $i{}", node.outputs.size(), node.inputs.size());
      latest_[variable] = trace_.variables.size();
      node.inputs.push_back({before});
      node.outputs.push_back(latest_[variable]);
      trace_.variables.push_back(
          {fmt::format("{}_after_{}", trace_.variables[variable].name, node.name),
           storage_of(target)});
      origins_.emplace_back(Origin{before, id});
    }
  }

  /// Makes companions of the nodes that lead from the nearest common origin to `a` and to `b`.
  void add_companions(Node& node, ValueId a, ValueId b) const {
    // A view is always made after the value that it views.
    const auto age = [&](ValueId id) { return origins_[id] ? int64_t{origins_[id]->node} : -1; };
    while (a != b && (origins_[a] || origins_[b])) {
      ValueId& younger = age(a) >= age(b) ? a : b;
      node.companions.push_back(origins_[younger]->node);
      younger = origins_[younger]->value;
    }
  }

  Trace& trace_;
  // By variable.
  std::vector<ValueId> latest_;
  std::vector<size_t> last_read_;
  /// By value, versions included.
  std::vector<std::optional<Origin>> origins_;
  /// For each storage, the variables in it so far.
  std::unordered_map<size_t, std::vector<ValueId>> variables_in_;
};

} // namespace

void version_writes(Trace& trace) { Versioner(trace).run(); }

} // namespace culpa::pytorch
