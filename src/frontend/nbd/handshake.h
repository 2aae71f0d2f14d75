// The server's side of the fixed newstyle handshake, as a state machine over bytes. It does no I/O.
//
// Send what take_output() gives, then do what next() says. It asks for exact counts of bytes, so
// nothing that was sent in the clear can be mistaken for what follows the start of TLS.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/nbd/wire.h"

namespace covol::nbd {

inline constexpr std::size_t kMaxOptionBytes = 16 * kKiB;

enum class Security : std::uint8_t { kPlain, kForcedTls };

class Handshake {
 public:
  enum class Next : std::uint8_t {
    kReceive,   // Call receive() with wanted_bytes().
    kStartTls,  // Call tls_started(), or hang up.
    kList,      // Call list().
    kDescribe,  // Call answer() about export_name().
    kAttach,    // The same; a shape ends the handshake.
    kTransmit,  // It has succeeded, on terms().
    kHangUp,
  };

  explicit Handshake(Security security);

  [[nodiscard]] Next next() const { return next_; }
  Bytes take_output() { return std::exchange(output_, {}); }

  // From 1 to kMaxOptionBytes.
  [[nodiscard]] std::size_t wanted_bytes() const { return wanted_bytes_; }
  void receive(ByteView bytes);
  void tls_started();
  void list(const std::vector<std::string>& names);
  [[nodiscard]] const std::string& export_name() const { return export_name_; }
  // kNotFound: there is no such export.
  void answer(const Result<DiskShape>& shape);
  [[nodiscard]] const Terms& terms() const { return terms_; }

 private:
  enum class Part : std::uint8_t { kClientFlags, kOptionHeader, kOptionData };

  void expect(Part part, std::size_t length_bytes);
  void take_client_flags(WireReader in);
  void take_option_header(WireReader in);
  void take_option(ByteView data);
  void take_bare_option();
  void take_info_request(WireReader in);
  void take_context_request(WireReader in);
  void reply(std::uint32_t type, ByteView data = {});
  void refuse(std::uint32_t type, std::string_view message);
  [[nodiscard]] std::uint16_t transmission_flags(const DiskShape& shape) const;

  Security security_;
  Next next_ = Next::kReceive;
  Part part_ = Part::kClientFlags;
  std::size_t wanted_bytes_ = 0;
  Bytes output_;
  bool encrypted_ = false;
  bool pads_with_zeros_ = true;
  std::uint32_t option_ = 0;
  std::string export_name_;
  bool name_wanted_ = false;
  std::optional<std::string> context_export_;  // For which base:allocation is selected.
  Terms terms_;
};

}  // namespace covol::nbd
