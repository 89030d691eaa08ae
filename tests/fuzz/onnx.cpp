#include "culpa/frontends/onnx/import.h"
#include "culpa/frontends/onnx/rewrite.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  try {
    const onnx::Imported model(file, "/no such folder", {});
    for (ValueId id = 0; id < model.graph.values().size(); ++id)
      if (const Tensor* constant = model.constants.find(id))
        touch(*constant);
    const onnx::Rewriter rewriter{.tensors = model.tensors, .strip = true};
    for (const onnx::NodeProto& node : model.proto.graph.nodes)
      rewriter.node(node.bytes);
  } catch (const protozero::exception& error) {
    throw Error("{}", error.what());
  }
}
