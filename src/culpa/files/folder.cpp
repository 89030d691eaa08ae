// Folders: ONNX's test data sets, Polygraphy's iterations, and any other tree of tensor files.
#include <algorithm>

#include "culpa/files/formats.h"
#include "culpa/files/names.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

using Paths = std::vector<fs::path>;

/// It also ends a loop of links.
constexpr int kMaxDepth = 32;
constexpr std::string_view kDigits = "0123456789";

/// Orders "layer2" before "layer10": each number is led by its length.
std::string natural_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    std::string_view number = name.substr(0, name.find_first_not_of(kDigits));
    const size_t length = std::max<size_t>(number.size(), 1);
    if (number.empty()) {
      key += name[0];
    } else {
      number.remove_prefix(std::min(number.find_first_not_of('0'), number.size()));
      key += fmt::format("{:03}{}", number.size(), number);
    }
    name.remove_prefix(length);
  }
  return key;
}

bool is_hidden(const std::string& name) {
  const std::string lower = lower_case(name);
  return name.starts_with('.') || lower == "__macosx" || lower == "thumbs.db" ||
         lower == "desktop.ini";
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

Paths visible_entries(const fs::path& folder) {
  std::map<std::pair<std::string, std::string>, fs::path> sorted;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
      if (const std::string name = entry.path().filename(); !is_hidden(name))
        sorted[{natural_key(name), name}] = entry.path();
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot read {}: {}", folder.string(), error.code().message());
  }
  Paths paths;
  for (const auto& [key, path] : sorted)
    paths.push_back(path);
  return paths;
}

/// The number in a file name that is only these two around one, in any case.
std::optional<size_t> number_between(const fs::path& path, std::string_view prefix,
                                     std::string_view suffix) {
  const std::string name = lower_case(path.filename().string());
  if (!name.starts_with(prefix) || !name.ends_with(suffix))
    return std::nullopt;
  const size_t digits = name.size() - prefix.size() - suffix.size();
  return parse_whole_number(name.substr(prefix.size(), digits));
}

bool is_data_set(const fs::path& path) {
  return number_between(path, "test_data_set_", "") && is_folder(path);
}

bool is_data_set_file(const fs::path& path) {
  return number_between(path, "input_", ".pb") || number_between(path, "output_", ".pb");
}

/// Polygraphy pads the number to ten digits.
bool is_iteration_file(const fs::path& path) {
  return number_between(path, "", ".json") && path.stem().string().size() == 10;
}

/// Gathers one sample from many files.
class Collector {
public:
  explicit Collector(const ReadOptions& options) : options_(options) {}
  Sample take() { return std::move(sample_); }

  void add_file(const fs::path& path, const std::string& prefix, const std::string& name) {
    std::vector<Sample> samples = read_tensor_file(path, prefix + name, options_);
    if (samples.size() > 1)
      throw Error("{} holds {} samples; expected one in each file of a folder", path.string(),
                  samples.size());
    for (NamedTensor& tensor : samples.front()) {
      // A tensor's own name may already tell the folders that it was saved in.
      if (!tensor.name.starts_with(prefix) && !tensor.name.starts_with('/' + prefix))
        tensor.name.insert(0, prefix);
      if (const auto [other, is_new] = origins_.emplace(tensor.name, path); !is_new)
        throw Error("{} and {} both hold a tensor named '{}'; expected each name once",
                    other->second.string(), path.string(), printable(tensor.name));
      sample_.push_back(std::move(tensor));
    }
  }

  void add_tree(const Paths& entries, const std::string& prefix = "", int depth = 0) {
    for (const fs::path& path : entries) {
      if (!is_folder(path))
        add_file(path, prefix, path.stem());
      else if (depth < kMaxDepth)
        add_tree(visible_entries(path), prefix + path.filename().string() + '/', depth + 1);
      else
        throw Error("cannot read {}: folders nest more than {} deep", path.string(), kMaxDepth);
    }
  }

private:
  const ReadOptions& options_;
  Sample sample_;
  std::map<std::string, fs::path> origins_;
};

Sample read_one_sample(const fs::path& folder, const Paths& entries, Role role,
                       const ReadOptions& options) {
  Collector collector(options);
  const std::string_view prefix = role == Role::Inputs ? "input_" : "output_";
  const bool is_set = !entries.empty() && std::ranges::all_of(entries, is_data_set_file);
  if (is_set) {
    // Not named after the file: `input_1` may be the name of the model's first input.
    for (const fs::path& path : entries)
      if (const std::optional<size_t> position = number_between(path, prefix, ".pb"))
        collector.add_file(path, "", name_for_position(*position));
  } else {
    collector.add_tree(entries);
  }
  Sample sample = collector.take();
  if (sample.empty())
    throw Error("{} holds no tensors; expected {}", folder.string(),
                is_set ? fmt::format("{}0.pb", prefix) : "tensor files");
  return sample;
}

} // namespace

std::vector<Sample> read_tensor_folder(const fs::path& folder, Role role,
                                       const ReadOptions& options) {
  const Paths entries = visible_entries(folder);
  std::vector<Sample> samples;
  if (std::ranges::any_of(entries, is_data_set)) {
    for (const fs::path& path : entries)
      if (is_data_set(path))
        samples.push_back(read_one_sample(path, visible_entries(path), role, options));
  } else if (!entries.empty() && std::ranges::all_of(entries, is_iteration_file)) {
    for (const fs::path& path : entries)
      append(samples, read_tensor_file(path, path.stem(), options));
  } else {
    samples.push_back(read_one_sample(folder, entries, role, options));
  }
  return samples;
}

} // namespace culpa
