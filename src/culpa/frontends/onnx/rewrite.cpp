#include "culpa/frontends/onnx/rewrite.h"

namespace culpa::onnx {
namespace {

/// Copies a message, but for the fields that `edit` takes on by returning true.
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
    switch (field.tag()) {
    case GraphTag::Node:
      return replace(field, inner.node(field.bytes()), copy);
    case GraphTag::Initializer:
      return replace(field, inner.tensor(field.bytes()), copy);
    case GraphTag::SparseInitializer:
      return replace(field, inner.sparse_tensor(field.bytes()), copy);
    case GraphTag::Input:
    case GraphTag::Output:
    case GraphTag::ValueInfo:
      return replace(field, inner.value_info(field.bytes()), copy);
    case GraphTag::Name:
      return inner.strip && replace(field, Message().append("body"), copy);
    default:
      return inner.strip;
    }
  });
}

Message rewrite_attribute(const Rewriter& rewriter, std::string_view message) {
  return copy_message(message, [&](const Field& field, Message& copy) {
    switch (field.tag()) {
    case AttributeTag::Graph:
    case AttributeTag::Graphs:
      return replace(field, rewrite_graph(rewriter, field.bytes()), copy);
    case AttributeTag::Tensor:
    case AttributeTag::Tensors:
      return replace(field, rewriter.tensor(field.bytes()), copy);
    default:
      return rewriter.strip && field.tag() == AttributeTag::Doc;
    }
  });
}

bool copy_attribute(const Rewriter& rewriter, const Field& field, Message& copy) {
  const std::string_view reference = bytes_field(field.bytes(), AttributeTag::Reference);
  if (!rewriter.resolve || reference.empty())
    return replace(field, rewrite_attribute(rewriter, field.bytes()), copy);
  const AttributeProto* given = rewriter.resolve(reference);
  if (!given)
    return true;
  const Message value = rewrite_attribute({rewriter.tensors}, given->bytes);
  const auto take_name = [&](const Field& part, Message& attribute) {
    if (part.tag() == AttributeTag::Name)
      attribute.add(AttributeTag::Name, bytes_field(field.bytes(), AttributeTag::Name));
    return part.tag() == AttributeTag::Name;
  };
  return replace(field, copy_message(value.encoded(), take_name), copy);
}

} // namespace

Message Rewriter::node(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    switch (field.tag()) {
    case NodeTag::Input:
      return rename(rename_value, field, copy);
    case NodeTag::Output:
      return rename(rename_result ? rename_result : rename_value, field, copy);
    case NodeTag::Name:
      return rename(rename_node, field, copy);
    case NodeTag::Attribute:
      return copy_attribute(*this, field, copy);
    default:
      return strip && (field.tag() == NodeTag::Doc || field.tag() == NodeTag::Metadata);
    }
  });
}

Message Rewriter::tensor(std::string_view message) const {
  const std::optional<std::string_view> external = tensors.external_data(message);
  Message rewritten = copy_message(message, [&](const Field& field, Message& copy) {
    switch (field.tag()) {
    case TensorTag::Name:
      return rename(rename_value, field, copy);
    case TensorTag::External:
    case TensorTag::Location:
      return external.has_value();
    default:
      return strip && (field.tag() == TensorTag::Doc || field.tag() == TensorTag::Metadata);
    }
  });
  return external ? rewritten.add(TensorTag::Raw, *external) : rewritten;
}

Message Rewriter::sparse_tensor(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    return field.tag() == SparseTag::Values && replace(field, tensor(field.bytes()), copy);
  });
}

Message Rewriter::value_info(std::string_view message) const {
  return copy_message(message, [&](const Field& field, Message& copy) {
    if (field.tag() == ValueInfoTag::Name)
      return rename(rename_value, field, copy);
    return strip && field.tag() != ValueInfoTag::Type;
  });
}

Message Rewriter::function(std::string_view message) const {
  // A function's names are its own, and clash with nothing outside it.
  const Rewriter inner{.tensors = tensors, .strip = strip};
  return copy_message(message, [&](const Field& field, Message& copy) {
    return field.tag() == FunctionTag::Node && replace(field, inner.node(field.bytes()), copy);
  });
}

} // namespace culpa::onnx
