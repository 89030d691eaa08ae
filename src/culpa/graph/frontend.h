// The kinds of model that culpa reads. Each front end describes itself with a `Frontend`.
#pragma once

#include "culpa/graph/model.h"
#include "culpa/support/text.h"

namespace culpa {

/// A user's model as graphs. There are several if the framework could not capture it as one.
struct LoadedModel {
  struct Part {
    std::shared_ptr<const Model> model;
    /// The inputs that came with it, if any.
    std::optional<Sample> example;
  };

  /// Throws an `Error` that gives `consequence` if there are several.
  Part& only_part(std::string_view consequence);

  std::vector<Part> parts;
  /// What the user can do to load only one of them, if anything.
  std::string how_to_choose;
  /// Why each part of the model that has no graph has none.
  Strings unchecked;
  /// It uses code, such as a custom op, that a worker may be unable to import.
  bool has_custom_code = false;
  /// Set if inputs may override constants. It reads the graph again, with these names as inputs.
  std::function<std::shared_ptr<const Model>(const Strings&)> with_inputs;
  /// Set if the graphs are only a copy of what the user would compile. It runs the original in this
  /// process, and answers the requests of script/callable.cpp.
  std::function<std::string(const std::string&)> own_callable;
  /// Set if its graph is the record of a run on its example. It records a run on other inputs.
  std::function<std::shared_ptr<const Model>(const Sample&)> record_on;
};

struct LoadRequest {
  /// As the user named it. Empty for a model that the calling program holds in memory.
  std::string model;
  /// The name of the back end under test.
  std::string target;
  /// The graphs are to compute gradients too.
  bool gradients = false;
  /// Which of two models it is, if two are compared. A module is then recorded as it runs.
  enum class Role : uint8_t { Alone, Trial, Reference } role = Role::Alone;
};

struct Frontend {
  using Loader = std::function<LoadedModel(const LoadRequest&)>;

  /// The `Model::format` of its models, by which back ends are chosen.
  std::string format;
  /// What messages call it.
  std::string title;
  /// Whether a model of this name, in lower case, is of its kind.
  bool (*recognises)(std::string_view name) = nullptr;
  /// Throws `Error`.
  Loader load;
  /// The extension of its files, if a folder of models is searched for them.
  std::string extension;
  /// The back ends on which its gradients can be checked.
  Strings gradient_targets;
  /// A converted model can be checked against the one that it was made from.
  bool checks_conversions = false;
};

class Frontends {
public:
  Frontends(std::initializer_list<Frontend> frontends) : all_(frontends) {}

  /// Replaces any front end of the same format.
  void add(Frontend frontend);

  const std::vector<Frontend>& all() const { return all_; }
  /// Throws `Error` if there is none.
  const Frontend& of_format(std::string_view format) const;
  /// The front end that recognises the name, else the first, whose loader says what is wrong.
  const Frontend& for_model(std::string_view name) const;

private:
  std::vector<Frontend> all_;
};

// What the names of inputs and axes say about their meaning. Exporters of language models keep to
// the same conventions whichever format they write, so all front ends share these.

struct InputHint {
  /// It holds ones for tokens and zeros for padding.
  bool is_mask = false;
  /// It holds the lengths of the sequences in other inputs.
  bool is_length = false;
};

/// What an axis counts in a model with a key-value cache.
enum class Tokens : uint8_t { None, Cached, New, CachedAndNew };

InputHint hint_for_input(std::string_view name);
Tokens tokens_along(const Dimension& axis);
bool is_batch_axis(const std::vector<Dimension>& shape, size_t axis);

} // namespace culpa
