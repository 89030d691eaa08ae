// Bare data: little-endian and row-major, with 4-bit elements two to a byte.
#include <algorithm>

#include "culpa/files/formats.h"
#include "culpa/files/names.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

bool is_open(int64_t size) { return size < 0; }

std::string describe_open(DType dtype, const Shape& shape) {
  Strings sizes;
  for (const int64_t size : shape)
    sizes.push_back(is_open(size) ? "?" : std::to_string(size));
  return fmt::format("{}[{}]", name_of(dtype), join(sizes));
}

/// The only shape of this pattern that takes so many bytes.
Shape fit_shape(DType dtype, const Shape& pattern, int64_t bytes) {
  Shape shape = pattern;
  std::ranges::replace_if(shape, is_open, 1);
  const int64_t bits = element_count(shape) * bit_width(dtype);
  const auto open_axes = std::ranges::count_if(pattern, is_open);
  if (open_axes == 0) {
    if (const int64_t needed = (bits + 7) / 8; needed != bytes)
      throw Error("it has {} bytes, but {} takes {}; expected a --shape and a --dtype that fit",
                  bytes, describe(dtype, shape), needed);
    return shape;
  }
  if (bits == 0 || bytes * 8 % bits != 0)
    throw Error("it has {} bytes, which fit no {}; expected a --shape and a --dtype that fit",
                bytes, describe_open(dtype, pattern));
  const int64_t rest = bytes * 8 / bits;
  if (open_axes > 1 && rest != 1)
    throw Error("its {} bytes fit {} in several ways; expected a --shape", bytes,
                describe_open(dtype, pattern));
  shape[std::ranges::find_if(pattern, is_open) - pattern.begin()] = rest;
  return shape;
}

} // namespace

TensorHint hint_for(const std::string& name, const ReadOptions& options) {
  TensorHint hint;
  const auto fill_from = [&](const TensorHint& other) {
    hint.dtype = hint.dtype ? hint.dtype : other.dtype;
    hint.shape = hint.shape ? hint.shape : other.shape;
  };
  Strings keys;
  for (const auto& [key, given] : options.given)
    keys.push_back(key);
  if (const std::optional<size_t> match = match_spellings(keys, {name}).front())
    fill_from(options.given.at(keys[*match]));
  if (const auto for_all = options.given.find(""); for_all != options.given.end())
    fill_from(for_all->second);
  if (options.fallback && !(hint.dtype && hint.shape))
    fill_from(options.fallback(name));
  return hint;
}

Tensor parse_raw(const std::shared_ptr<Storage>& file, const TensorHint& hint) {
  Strings missing;
  if (!hint.shape)
    missing.emplace_back("--shape [NAME:]1x3x8");
  if (!hint.dtype)
    missing.emplace_back("--dtype [NAME:]float32");
  if (!missing.empty())
    throw Error("it is bare data, which does not tell its shape or dtype; expected {}",
                list_in_words(missing));
  return {file, 0, *hint.dtype,
          fit_shape(*hint.dtype, *hint.shape, static_cast<int64_t>(file->size()))};
}

} // namespace culpa
