#include <unordered_set>

#include "culpa/frontends/onnx/writer.h"
#include "culpa/support/append.h"

namespace culpa::onnx {
namespace {

class SpliceWriter {
public:
  SpliceWriter(std::array<const Imported*, 2> models, const Splice& splice, TensorFile& weights)
      : models_(models), splice_(splice), weights_(weights) {
    for (const Splice::Link& link : splice.links)
      for (const size_t side : {0, 1})
        links_[side].emplace(link.values[side], &link);
  }

  Program write(const fs::path& path) {
    Program program{.file = path, .attachments = {weights_.path()}};
    graph_.add(GraphTag::Name, "spliced");
    for (const Input& input : models_[0]->graph.inputs()) {
      written_[0].insert(input.value);
      declare(GraphTag::Input, input.value, program.inputs);
    }
    for (const Splice::Segment& segment : splice_.segments)
      write(segment);
    for (const ValueId output : models_[0]->graph.outputs()) {
      provide(0, output);
      declare(GraphTag::Output, output, program.outputs);
    }
    Views opsets = models_[0]->proto.opsets;
    append(opsets, models_[1]->proto.opsets);
    write_file(path, wrap_graph(*models_[0], graph_, callers_, opsets).encoded());
    return program;
  }

private:
  std::string name_of(size_t side, ValueId id) const {
    return numbered_name(side, models_[side]->graph.value(id).name);
  }

  void declare(uint32_t role, ValueId id, Strings& names) {
    const Splice::Link& link = *links_[0].at(id);
    names.push_back(name_of(0, id));
    graph_.add(role,
               make_value_info(names.back(), link.dtypes[0], std::vector<Dimension>(link.rank)));
  }

  void provide(size_t side, ValueId id) {
    if (!written_[side].insert(id).second)
      return;
    if (models_[side]->graph.value(id).is_constant)
      return write_part(*models_[side], side, {id}, {}, weights_, graph_);
    const Splice::Link& link = *links_[side].at(id);
    graph_.add(GraphTag::Node, make_cast(name_of(1 - side, link.values[1 - side]),
                                         name_of(side, id), link.dtypes[side]));
  }

  void write(const Splice::Segment& segment) {
    const size_t side = segment.model;
    const Imported& model = *models_[side];
    for (const NodeId id : segment.nodes) {
      const Node& node = model.graph.node(id);
      if (!nodes_[side].insert(id).second)
        continue;
      for (const Operand& operand : node.inputs)
        provide(side, operand.value);
      write_part(model, side, {}, {id}, weights_, graph_);
      written_[side].insert(node.outputs.begin(), node.outputs.end());
      if (node.has_body && side == 0)
        callers_.push_back(&model.proto_of(id));
    }
  }

  std::array<const Imported*, 2> models_;
  const Splice& splice_;
  TensorFile& weights_;
  std::array<std::unordered_map<ValueId, const Splice::Link*>, 2> links_;
  std::array<std::unordered_set<ValueId>, 2> written_;
  std::array<std::unordered_set<NodeId>, 2> nodes_;
  std::vector<const NodeProto*> callers_;
  Message graph_;
};

} // namespace

Program write_splice(std::array<const Imported*, 2> models, const Splice& splice,
                     const fs::path& path, TensorFile& weights) {
  return SpliceWriter(models, splice, weights).write(path);
}

} // namespace culpa::onnx
