// FlatBuffers tables as a tree that can be edited and written again. Only fields that point
// elsewhere need to be known, so the options of all ops are copied without a schema for each.
#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace culpa::tflite {

/// A field's number in its table, as the schema counts them.
using FieldId = uint16_t;

/// What must be known of a kind of table in order to verify it and copy it.
struct TableLayout {
  struct Pointer {
    enum class Kind : uint8_t { Text, Numbers, Table, Tables, Union };

    FieldId id = 0;
    Kind kind = Kind::Text;
    /// For numbers, the bytes of each.
    uint8_t width = 1;
    const TableLayout* layout = nullptr;
    /// For a union, the layout by the type in the field before. It throws `Error` if there is none.
    const TableLayout& (*choose)(uint8_t type) = nullptr;
  };

  /// Every other field is a number.
  std::vector<Pointer> pointers;
  /// Fields from this one on are newer than culpa, and are left out.
  FieldId known_fields = UINT16_MAX;
};

class Table {
public:
  /// Verifies all that it reads. The result refers to `file`. Throws `Error`.
  static Table parse(std::string_view file, const TableLayout& layout);
  /// A whole flatbuffer, with this as its root. `identifier` has four characters.
  std::string serialise(const char* identifier) const;

  bool has(FieldId id) const { return fields_.contains(id); }
  template <typename T>
  T number(FieldId id, T otherwise = 0) const {
    return has(id) ? static_cast<T>(fields_.at(id).number) : otherwise;
  }
  // These give nothing for a field that is absent.
  std::string_view bytes(FieldId id) const { return has(id) ? fields_.at(id).bytes : ""; }
  std::span<const Table> tables(FieldId id) const;
  const Table& table(FieldId id) const;
  template <typename T>
  std::vector<T> numbers(FieldId id) const {
    std::vector<T> all(bytes(id).size() / sizeof(T));
    bytes(id).copy(reinterpret_cast<char*>(all.data()), all.size() * sizeof(T));
    return all;
  }

  template <typename T>
  Table& set_number(FieldId id, T value) {
    return set(id, {Field::Kind::Number, sizeof(T), static_cast<uint64_t>(value)});
  }
  template <typename T>
  Table& set_numbers(FieldId id, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    return set_copy(id, Field::Kind::Numbers, sizeof(T),
                    {first, first + values.size() * sizeof(T)});
  }
  Table& set_text(FieldId id, std::string text) {
    return set_copy(id, Field::Kind::Text, 1, std::move(text));
  }
  /// The bytes are not copied, and must outlive this.
  Table& set_bytes(FieldId id, std::string_view bytes) {
    return set(id, {Field::Kind::Numbers, 1, 0, bytes});
  }
  Table& set_table(FieldId id, Table table);
  Table& set_tables(FieldId id, std::vector<Table> tables);
  Table& erase(FieldId id);

private:
  class Parser;
  class Serialiser;

  struct Field {
    enum class Kind : uint8_t { Number, Text, Numbers, Table, Tables };

    Kind kind = Kind::Number;
    uint8_t width = 1;
    uint64_t number = 0;
    std::string_view bytes;
    std::shared_ptr<const std::string> owner;
    std::vector<Table> tables;
  };

  Table& set(FieldId id, Field field);
  Table& set_copy(FieldId id, Field::Kind kind, uint8_t width, std::string bytes);

  std::map<FieldId, Field> fields_;
};

} // namespace culpa::tflite
