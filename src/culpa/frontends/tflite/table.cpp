#include "culpa/frontends/tflite/table.h"

#include <algorithm>
#include <bit>

#include <flatbuffers/flatbuffers.h>

#include "culpa/support/error.h"

namespace culpa::tflite {

namespace fb = flatbuffers;

class Table::Parser {
public:
  explicit Parser(std::string_view file)
      : start_(reinterpret_cast<const uint8_t*>(file.data())),
        size_(std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)),
        verifier_(start_, size_, kMostDepth, std::min(size_ / sizeof(fb::uoffset_t), kMostTables)),
        bytes_left_(kMostSharing * size_) {}

  Table root(const TableLayout& layout) { return table_at(follow(0), layout); }

private:
  static constexpr fb::uoffset_t kMostDepth = 16;
  /// Tables may share what they point to, so a small file could stand for a huge tree.
  static constexpr size_t kMostTables = size_t{1} << 21, kMostSharing = 8;

  static void require(bool is_sound) {
    if (!is_sound)
      throw Error("it is truncated or damaged, or has more than two million parts");
  }

  /// Where the offset at this position of the file points.
  const uint8_t* follow(size_t position) const {
    const fb::uoffset_t offset = verifier_.VerifyOffset(position);
    require(offset != 0);
    return start_ + position + offset;
  }

  std::string_view vector_at(const uint8_t* place, size_t width) {
    require(verifier_.VerifyVectorOrString(place, width));
    const size_t size = fb::ReadScalar<fb::uoffset_t>(place) * width;
    spend(size);
    return {reinterpret_cast<const char*>(place) + sizeof(fb::uoffset_t), size};
  }

  void spend(size_t bytes) {
    require(bytes <= bytes_left_);
    bytes_left_ -= bytes;
  }

  /// The offset of each field that is there, in the order of memory, and then the table's size.
  std::vector<std::pair<fb::voffset_t, FieldId>> places_in(const uint8_t* place) {
    const auto& table = *reinterpret_cast<const fb::Table*>(place);
    const size_t vtable_size = fb::ReadScalar<fb::voffset_t>(table.GetVTable());
    require(vtable_size >= fb::FieldIndexToOffset(0));
    spend(vtable_size / kMostSharing);
    const fb::voffset_t size = table.GetOptionalFieldOffset(sizeof(fb::voffset_t));
    require(verifier_.Verify(place - start_, size));
    std::vector<std::pair<fb::voffset_t, FieldId>> places;
    for (FieldId id = 0; (id + 2U) * sizeof(fb::voffset_t) < vtable_size; ++id)
      if (const fb::voffset_t offset = table.GetOptionalFieldOffset(fb::FieldIndexToOffset(id))) {
        require(offset < size);
        places.emplace_back(offset, id);
      }
    spend(places.size());
    std::ranges::sort(places);
    places.emplace_back(size, 0);
    return places;
  }

  Table table_at(const uint8_t* place, const TableLayout& layout) {
    require(verifier_.VerifyTableStart(place));
    const auto places = places_in(place);
    Table made;
    for (size_t k = 0; k + 1 < places.size(); ++k) {
      const auto [offset, id] = places[k];
      const size_t position = place + offset - start_, room = places[k + 1].first - offset;
      require(room > 0);
      // A number is aligned to its size. Padding that is taken for a part of it does no harm.
      const size_t width = std::min({std::bit_floor(room), position & -position, sizeof(uint64_t)});
      Field field{.width = static_cast<uint8_t>(width)};
      std::memcpy(&field.number, start_ + position, width);
      if (id < layout.known_fields)
        made.fields_[id] = std::move(field);
    }
    for (const TableLayout::Pointer& pointer : layout.pointers)
      if (made.has(pointer.id)) {
        const auto& table = *reinterpret_cast<const fb::Table*>(place);
        const uint8_t* field = table.GetAddressOf(fb::FieldIndexToOffset(pointer.id));
        made.fields_[pointer.id] = field_at(follow(field - start_), pointer, made);
      }
    verifier_.EndTable();
    return made;
  }

  Field field_at(const uint8_t* place, const TableLayout::Pointer& pointer, const Table& holder) {
    using enum TableLayout::Pointer::Kind;
    if (pointer.kind == Text || pointer.kind == Numbers)
      return {pointer.kind == Text ? Field::Kind::Text : Field::Kind::Numbers, pointer.width, 0,
              vector_at(place, pointer.width)};
    Field field{pointer.kind == Tables ? Field::Kind::Tables : Field::Kind::Table};
    if (pointer.kind == Union) {
      field.tables.push_back(
          table_at(place, pointer.choose(holder.number<uint8_t>(pointer.id - 1))));
    } else if (pointer.kind == Table) {
      field.tables.push_back(table_at(place, *pointer.layout));
    } else {
      const size_t first = place + sizeof(fb::uoffset_t) - start_;
      const size_t size = vector_at(place, sizeof(fb::uoffset_t)).size();
      for (size_t at = first; at < first + size; at += sizeof(fb::uoffset_t))
        field.tables.push_back(table_at(follow(at), *pointer.layout));
    }
    return field;
  }

  const uint8_t* start_;
  size_t size_;
  fb::Verifier verifier_;
  size_t bytes_left_;
};

class Table::Serialiser {
public:
  std::string run(const Table& root, const char* identifier) {
    builder_.ForceDefaults(true);
    builder_.Finish(write(root), identifier);
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

private:
  /// LiteRT's kernels may load weights with vector instructions.
  static constexpr size_t kAlignment = 16;

  /// Calls `use` with a zero of the unsigned type that has so many bytes.
  static auto by_width(uint8_t width, auto use) {
    return width == 1   ? use(uint8_t{})
           : width == 2 ? use(uint16_t{})
           : width == 4 ? use(uint32_t{})
                        : use(uint64_t{});
  }

  fb::Offset<void> write_target_of(const Field& field) {
    if (field.kind == Field::Kind::Text)
      return builder_.CreateString(field.bytes.data(), field.bytes.size()).Union();
    if (field.kind == Field::Kind::Table)
      return write(field.tables.front()).Union();
    if (field.kind == Field::Kind::Tables) {
      std::vector<fb::Offset<fb::Table>> offsets;
      offsets.reserve(field.tables.size());
      for (const Table& table : field.tables)
        offsets.push_back(write(table));
      return builder_.CreateVector(offsets).Union();
    }
    return by_width(field.width, [&]<typename T>(T) {
      const size_t count = field.bytes.size() / sizeof(T);
      T* place = nullptr;
      builder_.ForceVectorAlignment(count, sizeof(T), kAlignment);
      const fb::Offset<void> offset = builder_.CreateUninitializedVector(count, &place).Union();
      std::ranges::copy(field.bytes, reinterpret_cast<char*>(place));
      return offset;
    });
  }

  fb::Offset<fb::Table> write(const Table& table) {
    std::map<FieldId, fb::Offset<void>> targets;
    for (const auto& [id, field] : table.fields_)
      if (field.kind != Field::Kind::Number)
        targets[id] = write_target_of(field);
    const fb::uoffset_t start = builder_.StartTable();
    for (const auto& entry : table.fields_) {
      const fb::voffset_t slot = fb::FieldIndexToOffset(entry.first);
      const Field& field = entry.second;
      if (field.kind == Field::Kind::Number)
        by_width(field.width, [&]<typename T>(T zero) {
          builder_.AddElement(slot, static_cast<T>(field.number), zero);
        });
      else
        builder_.AddOffset(slot, targets.at(entry.first));
    }
    return {builder_.EndTable(start)};
  }

  fb::FlatBufferBuilder builder_;
};

Table Table::parse(std::string_view file, const TableLayout& layout) {
  return Parser(file).root(layout);
}

std::string Table::serialise(const char* identifier) const {
  return Serialiser().run(*this, identifier);
}

std::span<const Table> Table::tables(FieldId id) const {
  return has(id) ? std::span(fields_.at(id).tables) : std::span<const Table>();
}

const Table& Table::table(FieldId id) const {
  static const Table kAbsent;
  return tables(id).empty() ? kAbsent : tables(id).front();
}

Table& Table::set(FieldId id, Field field) {
  fields_[id] = std::move(field);
  return *this;
}

Table& Table::set_copy(FieldId id, Field::Kind kind, uint8_t width, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return set(id, {kind, width, 0, *owner, owner});
}

Table& Table::set_table(FieldId id, Table table) {
  return set(id, {.kind = Field::Kind::Table, .tables = {std::move(table)}});
}

Table& Table::set_tables(FieldId id, std::vector<Table> tables) {
  return set(id, {.kind = Field::Kind::Tables, .tables = std::move(tables)});
}

Table& Table::erase(FieldId id) {
  fields_.erase(id);
  return *this;
}

} // namespace culpa::tflite
