#include "culpa/frontends/onnx/rewrite.h"

namespace culpa::onnx {
namespace {

/// Copies a message, but for the fields that `edit` handles, which it says by returning true.
template <typename Edit>
Message copy_message(std::string_view message, Edit edit) {
  Message copy;
  for_each_field(message, [&](const Field& field) {
    if (!edit(field, copy))
      copy.append(field.encoded());
  });
  return copy;
}

bool rename(const Rewriter::Rename& how, const Field& field, Message& copy) {
  if (!how || field.bytes().empty())
    return false;
  copy.add(field.tag(), how(field.bytes()));
  return true;
}

bool replace(const Field& field, const Message& content, Message& copy) {
  copy.add(field.tag(), content);
  return true;
}

Message rewrite_graph(Rewriter inner, std::string_view message) {
  inner.rename_result = nullptr;
  return copy_message(message, [&](const Field& field, Message& copy) {
    if (field.is(GraphTag::Node))
      return replace(field, inner.node(field.bytes()), copy);
    if (field.is(GraphTag::Initializer))
      return replace(field, inner.tensor(field.bytes()), copy);
    if (field.is(GraphTag::SparseInitializer))
      return replace(field, inner.sparse_tensor(field.bytes()), copy);
    if (field.is(GraphTag::Input, GraphTag::Output, GraphTag::ValueInfo))
      return replace(field, inner.value_info(field.bytes()), copy);
    if (field.is(GraphTag::Name) && inner.strip)
      copy.add(GraphTag::Name, "body");
    return inner.strip;
  });
}

Message rewrite_attribute(const Rewriter& rewriter, std::string_view message) {
  return copy_message(message, [&](const Field& field, Message& copy) {
    if (field.is(AttributeTag::Graph, AttributeTag::Graphs))
      return replace(field, rewrite_graph(rewriter, field.bytes()), copy);
    if (field.is(AttributeTag::Tensor, AttributeTag::Tensors))
      return replace(field, rewriter.tensor(field.bytes()), copy);
    return rewriter.strip && field.is(AttributeTag::Doc);
  });
}

bool copy_attribute(const Rewriter& rewriter, const Field& field, Message& copy) {
  if (rewriter.full_precision && bytes_field(field.bytes(), AttributeTag::Name) == "accuracy_level")
    return true;
  const std::string_view reference = bytes_field(field.bytes(), AttributeTag::Reference);
  if (!rewriter.resolve || reference.empty())
    return replace(field, rewrite_attribute(rewriter, field.bytes()), copy);
  const AttributeProto* given = rewriter.resolve(reference);
  if (!given)
    return true;
  const Message value = rewrite_attribute({rewriter.tensors}, given->bytes);
  const Message name = Message().append(bytes_field(field.bytes(), AttributeTag::Name));
  const auto take_name = [&](const Field& part, Message& attribute) {
    return part.is(AttributeTag::Name) && replace(part, name, attribute);
  };
  return replace(field, copy_message(value.encoded(), take_name), copy);
}

} // namespace

Message Rewriter::node(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    if (field.is(NodeTag::Output) && rename_result)
      return rename(rename_result, field, copy);
    if (field.is(NodeTag::Input, NodeTag::Output))
      return rename(rename_value, field, copy);
    if (field.is(NodeTag::Name))
      return rename(rename_node, field, copy);
    if (field.is(NodeTag::Attribute))
      return copy_attribute(*this, field, copy);
    return strip && field.is(NodeTag::Doc, NodeTag::Metadata);
  });
}

Message Rewriter::tensor(std::string_view message) const {
  const std::optional<std::string_view> external = tensors.external_data(message);
  Message rewritten = copy_message(message, [&](const Field& field, Message& copy) {
    if (field.is(TensorTag::Name))
      return rename(rename_value, field, copy);
    if (field.is(TensorTag::External, TensorTag::Location))
      return external.has_value();
    return strip && field.is(TensorTag::Doc, TensorTag::Metadata);
  });
  return external ? rewritten.add(TensorTag::Raw, *external) : rewritten;
}

Message Rewriter::sparse_tensor(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    return field.is(SparseTag::Values) && replace(field, tensor(field.bytes()), copy);
  });
}

Message Rewriter::value_info(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    if (field.is(ValueInfoTag::Name))
      return rename(rename_value, field, copy);
    return strip && !field.is(ValueInfoTag::Type);
  });
}

Message Rewriter::function(std::string_view message) const {
  // A function's names are its own, and clash with nothing outside it.
  const Rewriter inner{.tensors = tensors, .strip = strip};
  return copy_message(message, [&](const Field& field, Message& copy) {
    return field.is(FunctionTag::Node) && replace(field, inner.node(field.bytes()), copy);
  });
}

} // namespace culpa::onnx
