#include "culpa/tensor/strings.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

struct StringPool {
  std::mutex mutex;
  std::unordered_map<int64_t, std::string> texts;
};

StringPool& string_pool() {
  static StringPool pool;
  return pool;
}

} // namespace

int64_t code_of_string(std::string_view text) {
  if (const std::optional<uint64_t> number = parse_whole_number(text);
      number && std::to_string(*number) == text)
    return static_cast<int64_t>(*number);
  StringPool& pool = string_pool();
  const std::scoped_lock lock(pool.mutex);
  for (uint64_t code = std::hash<std::string_view>()(text);; ++code)
    if (const auto entry = pool.texts.try_emplace(static_cast<int64_t>(code), text).first;
        entry->second == text)
      return entry->first;
}

std::string string_of_code(int64_t code) {
  StringPool& pool = string_pool();
  const std::scoped_lock lock(pool.mutex);
  const auto found = pool.texts.find(code);
  return found == pool.texts.end() ? std::to_string(static_cast<uint64_t>(code)) : found->second;
}

Tensor make_string_tensor(Shape shape, const Strings& strings) {
  if (std::ssize(strings) != element_count(shape))
    throw Error("expected {}, found {}", describe(DType::String, shape),
                counted(strings.size(), "string"));
  std::vector<int64_t> codes(strings.size());
  std::ranges::transform(strings, codes.begin(), code_of_string);
  Tensor tensor(DType::String, std::move(shape));
  store(tensor, 0, codes);
  return tensor;
}

Strings to_strings(const Tensor& tensor) {
  Strings strings(tensor.size());
  std::ranges::transform(to_integers(tensor), strings.begin(), string_of_code);
  return strings;
}

} // namespace culpa
