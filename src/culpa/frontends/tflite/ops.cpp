#include "culpa/frontends/tflite/ops.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "culpa/frontends/tflite/schema.h"
#include "culpa/support/text.h"

namespace culpa::tflite {
namespace {

/// In the order of their codes.
constexpr std::string_view kBuiltinOps =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";
/// The older field for a code has one byte, and holds this for any that is larger.
constexpr int32_t kLargestOldCode = 127;

const Strings& builtin_ops() {
  static const Strings kNames = split(trim(kBuiltinOps), ' ');
  return kNames;
}

constexpr std::string_view kCopies =
    "ABS BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE "
    "EXPAND_DIMS FILL GATHER GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD NEG ONE_HOT PACK PAD "
    "PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE "
    "RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND "
    "SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK";
constexpr std::string_view kSums =
    "ADD_N AVERAGE_POOL_2D BATCH_MATMUL CONV_2D CONV_3D CONV_3D_TRANSPOSE CUMSUM DEPTHWISE_CONV_2D "
    "FULLY_CONNECTED L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION MEAN REDUCE_PROD "
    "SEGMENT_SUM SOFTMAX STABLEHLO_COMPOSITE STABLEHLO_CONVOLUTION STABLEHLO_DOT_GENERAL "
    "STABLEHLO_REDUCE SUM SVDF TRANSPOSE_CONV UNSORTED_SEGMENT_SUM";
constexpr std::string_view kSaturating =
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN ELU GELU LOGISTIC LSTM RNN "
    "STABLEHLO_LOGISTIC STABLEHLO_TANH TANH UNIDIRECTIONAL_SEQUENCE_LSTM "
    "UNIDIRECTIONAL_SEQUENCE_RNN";
constexpr std::string_view kRandom =
    "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM STABLEHLO_RNG_BIT_GENERATOR";

Arithmetic arithmetic_of(std::string_view op) {
  if (contains_word(kCopies, op))
    return Arithmetic::Copy;
  if (contains_word(kSums, op))
    return Arithmetic::Sum;
  if (contains_word(kSaturating, op))
    return Arithmetic::Saturating;
  return op == "LOG_SOFTMAX" ? Arithmetic::LogOfSum
         : op == "RFFT2D"    ? Arithmetic::Scaling
                             : Arithmetic::Plain;
}

/// The names of an op's first options, which are those that a reader looks for.
std::string_view option_names(std::string_view op) {
  static const std::map<std::string_view, std::string_view> kNames = {
      {"ADD DIV FULLY_CONNECTED MUL SUB", "activation"},
      {"AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
       "padding stride_w stride_h filter_w filter_h activation"},
      {"CONCATENATION", "axis activation"},
      {"CONV_2D", "padding stride_w stride_h activation dilation_w dilation_h"},
      {"DEPTHWISE_CONV_2D",
       "padding stride_w stride_h multiplier activation dilation_w dilation_h"},
      {"GATHER", "axis batch_dims"},
      {"TRANSPOSE_CONV", "padding stride_w stride_h activation"},
  };
  const auto found =
      std::ranges::find_if(kNames, [&](const auto& each) { return contains_word(each.first, op); });
  return found == kNames.end() ? "" : found->second;
}

std::string attributes_of(std::string_view op, const Table& options) {
  constexpr std::array kActivations = {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"};
  Strings described;
  FieldId id = 0;
  for (const std::string& name : split(option_names(op), ' ')) {
    const auto choice = options.number<uint8_t>(id);
    if (name == "padding")
      described.push_back(fmt::format("padding={}", choice == 0 ? "SAME" : "VALID"));
    else if (name == "activation" && choice > 0 && choice < kActivations.size())
      described.push_back(fmt::format("activation={}", kActivations.at(choice)));
    else if (name != "activation" && !name.empty() && options.has(id))
      described.push_back(fmt::format("{}={}", name, options.number<int32_t>(id)));
    ++id;
  }
  return join(described);
}

} // namespace

std::string op_name(const Table& code) {
  const int32_t builtin = std::max<int32_t>(code.number<uint8_t>(CodeField::OldBuiltin),
                                            code.number<int32_t>(CodeField::Builtin));
  if (builtin >= std::ssize(builtin_ops()))
    return fmt::format("BUILTIN_{}", builtin);
  const std::string& name = builtin_ops()[builtin];
  return name == "CUSTOM" ? std::string(code.bytes(CodeField::Custom)) : name;
}

Table code_named(std::string_view op) {
  const auto code =
      static_cast<int32_t>(std::ranges::find(builtin_ops(), op) - builtin_ops().begin());
  return Table()
      .set_number(CodeField::OldBuiltin, static_cast<int8_t>(std::min(code, kLargestOldCode)))
      .set_number(CodeField::Builtin, code);
}

Node describe_op(const Table& code, const Table& op) {
  Node node{.op = op_name(code)};
  if (code.bytes(CodeField::Custom).empty()) {
    node.attributes = attributes_of(node.op, op.table(OperatorField::Options));
    node.arithmetic = arithmetic_of(node.op);
    node.is_random = contains_word(kRandom, node.op);
    node.is_matrix_product = node.op == "FULLY_CONNECTED" || node.op == "BATCH_MATMUL";
  }
  node.holds_data = !code.bytes(CodeField::Custom).empty() || !subgraph_references(op).empty() ||
                    variable_name_field(op) || node.op == "BUCKETIZE";
  return node;
}

Use use_of_operand(std::string_view op, size_t position) {
  // By position: the ops for which that operand is a shape, an axis or a count.
  static constexpr std::array<std::string_view, 4> kStatic = {
      "CONV_3D_TRANSPOSE FILL RANGE SPLIT TRANSPOSE_CONV",
      "ARG_MAX ARG_MIN BATCH_TO_SPACE_ND BROADCAST_TO CUMSUM EXPAND_DIMS MEAN MIRROR_PAD ONE_HOT "
      "PAD "
      "PADV2 RANGE REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR "
      "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RFFT2D SLICE SPACE_TO_BATCH_ND SPLIT_V STRIDED_SLICE SUM "
      "TILE TOPK_V2 TRANSPOSE",
      "BATCH_TO_SPACE_ND RANGE SCATTER_ND SLICE SPACE_TO_BATCH_ND SPLIT_V STRIDED_SLICE",
      "STRIDED_SLICE"};
  if (op == "SHAPE" || op == "RANK" || op == "ZEROS_LIKE")
    return Use::ShapeOnly;
  return !op.empty() && position < kStatic.size() && contains_word(kStatic.at(position), op)
             ? Use::Static
             : Use::Data;
}

bool has_state(std::string_view op) {
  return op == "CALL_ONCE" || op.ends_with("_VARIABLE") || op == "HASHTABLE_FIND" ||
         op == "HASHTABLE_IMPORT" || op == "HASHTABLE_SIZE";
}

bool may_quantise_input(std::string_view op) {
  return op == "BATCH_MATMUL" || op == "CONV_2D" || op == "DEPTHWISE_CONV_2D" ||
         op == "FULLY_CONNECTED";
}

} // namespace culpa::tflite
