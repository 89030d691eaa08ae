#include "culpa/frontends/onnx/ops.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace culpa::onnx {
namespace {

/// The operands from `first` to `last`.
struct Operands {
  size_t first;
  size_t last;
};

const std::unordered_map<std::string_view, Operands> kStaticOperands = {
    {"AffineGrid", {1, 1}},
    {"BlackmanWindow", {0, 0}},
    {"CenterCropPad", {1, 1}},
    {"Col2Im", {1, 2}},
    {"ConstantOfShape", {0, 0}},
    {"CumProd", {1, 1}},
    {"CumSum", {1, 1}},
    {"DFT", {1, 2}},
    {"Dropout", {1, 2}},
    {"Expand", {1, 1}},
    {"HammingWindow", {0, 0}},
    {"HannWindow", {0, 0}},
    {"MaxUnpool", {2, 2}},
    {"MelWeightMatrix", {0, 4}},
    {"NonMaxSuppression", {2, 4}},
    {"OneHot", {1, 1}},
    {"Pad", {1, 3}},
    {"Range", {0, 2}},
    {"Reshape", {1, 1}},
    {"Resize", {1, 3}},
    {"Slice", {1, 4}},
    {"Split", {1, 1}},
    {"SplitToSequence", {1, 1}},
    {"Squeeze", {1, 1}},
    {"Tile", {1, 2}},
    {"TopK", {1, 1}},
    {"Trilu", {1, 1}},
    {"Unsqueeze", {1, 1}},
    {"Upsample", {1, 1}},
};

const std::unordered_set<std::string_view> kShapeReaders = {"EyeLike", "RandomNormalLike",
                                                            "RandomUniformLike", "Shape", "Size"};

const std::unordered_set<std::string_view> kCopies = {
    "Abs",
    "CenterCropPad",
    "Clip",
    "Compress",
    "Concat",
    "ConstantOfShape",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "GlobalMaxPool",
    "Identity",
    "Max",
    "MaxPool",
    "Min",
    "Neg",
    "OneHot",
    "Pad",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Reshape",
    "ReverseSequence",
    "SequenceAt",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Unique",
    "Unsqueeze",
    "Where",
};

const std::unordered_set<std::string_view> kRandom = {"Bernoulli",     "Multinomial",
                                                      "RandomNormal",  "RandomNormalLike",
                                                      "RandomUniform", "RandomUniformLike"};

} // namespace

Use use_of_operand(const NodeProto& node, size_t index) {
  if (!node.domain.empty())
    return Use::Data;
  if (kShapeReaders.contains(node.op) || (node.is("CastLike") && index == 1))
    return Use::ShapeOnly;
  if ((node.op.starts_with("Reduce") && index == 1) || (node.is("STFT") && index % 2 == 1))
    return Use::Static;
  const auto found = kStaticOperands.find(node.op);
  const bool is_static =
      found != kStaticOperands.end() && index >= found->second.first && index <= found->second.last;
  return is_static ? Use::Static : Use::Data;
}

bool is_copy(const NodeProto& node) { return node.domain.empty() && kCopies.contains(node.op); }

bool may_be_random(const NodeProto& node) {
  if (node.is("Dropout"))
    return node.inputs.size() > 2 && !node.inputs[2].empty();
  return node.domain.empty() && kRandom.contains(node.op);
}

bool holds_data(const NodeProto& node) {
  // The tensor of ConstantOfShape is only the one number to fill with.
  return !node.is("ConstantOfShape") && !std::ranges::all_of(node.attributes, is_described_in_full);
}

} // namespace culpa::onnx
