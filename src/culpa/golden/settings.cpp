#include "culpa/golden/settings.h"
#include "culpa/support/text.h"

#include <cstdlib>
#include <limits>

namespace culpa::golden {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

template <typename Number>
Number whole_number(std::string_view text, std::string_view what) {
  const std::optional<uint64_t> number =
      parse_whole_number(text, std::numeric_limits<Number>::max());
  if (!number)
    throw Error("{} is '{}'; expected a whole number", what, text);
  return static_cast<Number>(*number);
}

uint64_t default_seed() {
  const std::string text = variable("CULPA_SEED");
  return text.empty() ? 1 : whole_number<uint64_t>(text, "CULPA_SEED");
}

bool is_compile_only() {
  const std::string text = variable("CULPA_COMPILE_ONLY");
  if (!text.empty() && text != "0" && text != "1")
    throw Error("CULPA_COMPILE_ONLY is '{}'; expected 0 or 1", text);
  return text == "1";
}

} // namespace

Settings::Settings(const Options& options, const Platform& platform)
    : mode(is_compile_only() ? Mode::CompileOnly : options.mode),
      seed(options.seed ? *options.seed : default_seed()) {
  if (!(options.timeout > 0))
    throw Error("the timeout is {}; expected a positive number of seconds", options.timeout);
  const std::string device = options.device.empty() ? variable("CULPA_DEVICE") : options.device;
  const size_t colon = device.find(':');
  const std::string name = device.substr(0, colon);
  if (name == platform.name || (name == "cpu" && platform.name == "host")) {
    if (colon != std::string::npos)
      device_index = whole_number<int>(device.substr(colon + 1), "the device's index");
  } else if (!options.device.empty()) {
    throw Error("the device is '{0}', but the kernel runs on {1}; expected '{1}' or '{1}:INDEX'",
                device, platform.name);
  } else if (!device.empty()) {
    // One variable serves a whole suite, whose kernels may be for several platforms.
    note = fmt::format("CULPA_DEVICE={} does not apply, since the kernel runs on {}.", device,
                       platform.name);
  }
}

} // namespace culpa::golden
