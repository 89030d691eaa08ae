#include "culpa/support/socket.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include <sys/socket.h>
#include <unistd.h>

#include "culpa/support/error.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR)
      return;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

} // namespace

std::pair<Socket, Socket> Socket::make_pair(Framing framing) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot make a socket for a child process: {}", std::strerror(errno));
  return {Socket(ends[0], framing), Socket(ends[1], framing)};
}

void Socket::send(std::string_view message) const {
  if (framing_ == Framing::Lines)
    return send_all(descriptor(), std::string(message) + '\n');
  send_all(descriptor(), std::to_string(message.size()) + '\n');
  send_all(descriptor(), message);
}

void Socket::send_descriptors(std::span<const int> descriptors) const {
  char byte = 0;
  iovec payload{&byte, 1};
  std::vector<char> control(CMSG_SPACE(descriptors.size_bytes()));
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  while (::sendmsg(descriptor(), &message, MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> Socket::receive() {
  std::optional<std::string> message = take_message();
  while (!message && read_more())
    message = take_message();
  return message;
}

bool Socket::read_more() { return read_some(descriptor_, unread_); }

std::optional<std::string> Socket::take_message() {
  searched_ = std::min(unread_.find('\n', searched_), unread_.size());
  if (searched_ == unread_.size())
    return std::nullopt;
  std::string message = unread_.substr(0, searched_);
  size_t end = searched_ + 1;
  // A line that should be a size and is not is passed on, for the reader to refuse.
  if (const auto size = framing_ == Framing::Sized ? parse_whole_number(message) : std::nullopt) {
    if (unread_.size() - end < *size)
      return std::nullopt;
    message = unread_.substr(end, *size);
    end += *size;
  }
  unread_.erase(0, end);
  searched_ = 0;
  return message;
}

bool read_some(const Descriptor& from, std::string& into) {
  std::array<char, 1 << 16> block;
  const ssize_t count = ::read(from.get(), block.data(), block.size());
  const bool is_open = count > 0 || (count < 0 && errno == EINTR);
  into.append(block.data(), std::max<ssize_t>(count, 0));
  return is_open;
}

} // namespace culpa
