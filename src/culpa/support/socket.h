#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "culpa/support/file.h"

namespace culpa {

/// One end of a connection between two processes, which carries whole messages.
class Socket {
public:
  /// Whether a message is a line of text, or any bytes after a line that gives their number.
  enum class Framing : uint8_t { Lines, Sized };

  /// Throws `Error`.
  static std::pair<Socket, Socket> make_pair(Framing framing);

  int descriptor() const { return descriptor_.get(); }

  /// If the other end has gone, the message is dropped, and the next read shows the end.
  void send(std::string_view message) const;
  /// Hands over copies of open descriptors. It likewise ignores that the other end has gone.
  void send_descriptors(std::span<const int> descriptors) const;

  /// Waits for the next message. Unset once the other end has gone.
  std::optional<std::string> receive();
  /// The two halves of `receive`, for use with poll(). The first is false at the end of the stream.
  bool read_more();
  std::optional<std::string> take_message();

private:
  Socket(int descriptor, Framing framing) : descriptor_(descriptor), framing_(framing) {}

  Descriptor descriptor_;
  Framing framing_;
  std::string unread_;
  /// How much of `unread_` is known to hold no line end.
  size_t searched_ = 0;
};

/// Waits for bytes, and appends them. False at the end of the stream.
bool read_some(const Descriptor& from, std::string& into);

} // namespace culpa
