#pragma once

#include "culpa/hunt/search.h"

namespace culpa {

/// Passes a culprit on to `on_culprit`. If it is one node with a body, such as a loop, that body is
/// searched, and what is found there is passed on in its place.
Search::OnCulprit searching_bodies(Search::OnCulprit on_culprit);

} // namespace culpa
