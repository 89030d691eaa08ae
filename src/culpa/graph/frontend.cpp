#include "culpa/graph/frontend.h"

#include <algorithm>

#include "culpa/support/error.h"

namespace culpa {

LoadedModel::Part& LoadedModel::only_part(std::string_view consequence) {
  if (parts.size() > 1)
    throw Error("the model is {} graphs, so {}", parts.size(), consequence);
  return parts.front();
}

void Frontends::add(Frontend frontend) {
  const auto same = std::ranges::find(all_, frontend.format, &Frontend::format);
  (same == all_.end() ? all_.emplace_back() : *same) = std::move(frontend);
}

const Frontend& Frontends::of_format(std::string_view format) const {
  const auto found = std::ranges::find(all_, format, &Frontend::format);
  if (found == all_.end())
    throw Error("no front end reads models of the format '{}'", format);
  return *found;
}

const Frontend& Frontends::for_model(std::string_view name) const {
  for (const Frontend& frontend : all_)
    if (frontend.recognises(lower_case(name)))
      return frontend;
  return all_.front();
}

} // namespace culpa
