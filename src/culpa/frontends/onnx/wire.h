// The protobuf encoding, and the field numbers of onnx.proto that culpa needs. Whatever it does
// not name is copied as opaque bytes, so fields of later ONNX versions survive.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace culpa::onnx {

// clang-format off
struct ModelTag { enum : uint32_t { IrVersion = 1, Graph = 7, Opset = 8, Metadata = 14, Function = 25 }; };
struct OpsetTag { enum : uint32_t { Domain = 1, Version = 2 }; };
struct GraphTag { enum : uint32_t { Node = 1, Name = 2, Initializer = 5, Doc = 10, Input = 11, Output = 12,
                                    ValueInfo = 13, SparseInitializer = 15, Metadata = 16 }; };
struct FunctionTag { enum : uint32_t { Name = 1, Input = 4, Output = 5, Node = 7, Opset = 9, Domain = 10,
                                       Default = 11, Overload = 13 }; };
struct NodeTag { enum : uint32_t { Input = 1, Output = 2, Name = 3, Op = 4, Attribute = 5, Doc = 6, Domain = 7,
                                   Overload = 8, Metadata = 9 }; };
struct AttributeTag { enum : uint32_t { Name = 1, Float = 2, Int = 3, String = 4, Tensor = 5, Graph = 6, Floats = 7,
                                        Ints = 8, Strings = 9, Tensors = 10, Graphs = 11, Doc = 13, Type = 20,
                                        Reference = 21 }; };
struct TensorTag { enum : uint32_t { Dims = 1, Type = 2, Floats = 4, Int32s = 5, Strings = 6, Int64s = 7, Name = 8,
                                     Raw = 9, Doubles = 10, UInt64s = 11, Doc = 12, External = 13, Location = 14,
                                     Metadata = 16 }; };
struct SparseTag { enum : uint32_t { Values = 1 }; };
struct EntryTag { enum : uint32_t { Key = 1, Value = 2 }; };
struct ValueInfoTag { enum : uint32_t { Name = 1, Type = 2 }; };
struct TypeTag { enum : uint32_t { Tensor = 1, Sequence = 4, Map = 5, Optional = 9 }; };
struct HolderTypeTag { enum : uint32_t { Item = 1 }; };
struct MapTypeTag { enum : uint32_t { Key = 1, Value = 2 }; };
struct TensorTypeTag { enum : uint32_t { Element = 1, Shape = 2 }; };
struct ShapeTag { enum : uint32_t { Dimension = 1 }; };
struct DimensionTag { enum : uint32_t { Size = 1, Symbol = 2 }; };
// clang-format on

/// One field of a message. Reading it as the wrong type throws a `protozero::exception`.
class Field {
public:
  /// Reads the field that `reader` is at, whose encoding began at `start`.
  Field(protozero::pbf_reader& reader, const char* start) : reader_(reader) {
    reader.skip();
    encoded_ = {start, reader.data().data()};
  }

  uint32_t tag() const { return reader_.tag(); }
  bool is(auto... tags) const { return ((tag() == tags) || ...); }
  /// The tag and the value, ready to be appended to another message.
  std::string_view encoded() const { return encoded_; }

  std::string_view bytes() const {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  int64_t integer() const { return expect(Wire::varint).get_int64(); }

  // If the field has the `wanted` tag, its bytes become the member, or the list's next entry.
  void read(uint32_t wanted, std::string_view& member) const {
    if (is(wanted))
      member = bytes();
  }
  template <typename Entry>
  void read(uint32_t wanted, std::vector<Entry>& list) const {
    if (is(wanted))
      list.emplace_back(bytes());
  }

  // A repeated number may come packed, or one to a field.
  void append_to(std::vector<int64_t>& numbers) const {
    if (!is_packed())
      return numbers.push_back(integer());
    for (const int64_t number : expect(Wire::length_delimited).get_packed_int64())
      numbers.push_back(number);
  }
  /// The little-endian bytes of one or more floats or doubles.
  std::string_view fixed_bytes() const {
    if (is_packed())
      return bytes();
    const size_t width = reader_.wire_type() == Wire::fixed64 ? 8 : 4;
    expect(width == 8 ? Wire::fixed64 : Wire::fixed32);
    return encoded_.substr(encoded_.size() - width);
  }

private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader expect(Wire wire) const {
    if (reader_.wire_type() != wire)
      throw protozero::unknown_pbf_wire_type_exception();
    return reader_;
  }

  protozero::pbf_reader reader_;
  std::string_view encoded_;
};

template <typename Visit>
void for_each_field(std::string_view message, Visit visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data())
    visit(Field(reader, start));
}

/// The last field with this tag, or nothing.
inline std::string_view bytes_field(std::string_view message, uint32_t tag) {
  std::string_view found;
  for_each_field(message, [&](const Field& field) { field.read(tag, found); });
  return found;
}

/// Builds a message.
class Message {
public:
  Message& add(uint32_t tag, std::string_view bytes) {
    protozero::pbf_writer(encoded_).add_bytes(tag, bytes.data(), bytes.size());
    return *this;
  }
  Message& add(uint32_t tag, const Message& inner) { return add(tag, inner.encoded_); }
  Message& add(uint32_t tag, int64_t integer) {
    protozero::pbf_writer(encoded_).add_int64(tag, integer);
    return *this;
  }
  /// Only the start of a field, whose `size` bytes are written elsewhere.
  Message& announce(uint32_t tag, size_t size) {
    const auto wire = static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited);
    protozero::add_varint_to_buffer(&encoded_, tag << 3U | wire);
    protozero::add_varint_to_buffer(&encoded_, size);
    return *this;
  }
  Message& append(std::string_view encoded_fields) {
    encoded_ += encoded_fields;
    return *this;
  }

  const std::string& encoded() const { return encoded_; }

private:
  std::string encoded_;
};

} // namespace culpa::onnx
