// A command line, understood.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/types.h"

namespace covol::cli {

enum class Command : std::uint8_t {
  kPrint,  // --help or --version.
  kStatus,
  kEvents,
  kClusterInit,
  kClusterInvite,
  kClusterJoin,
  kClusterCredentials,
  kClusterSettings,
  kClusterSet,
  kNodeList,
  kLunList,
  kLunKeys,
  kLunValidate,
  kLunClearReservation,
  kVolumeCreate,
  kVolumeList,
  kVolumeState,
  kVolumeMove,
  kVolumeRedirect,
  kVolumeSettings,
  kVolumeSet,
  kFileMap,
  kFileHolders,
  kExportAdd,
  kExportList,
  kExportRemove,
};

struct Invocation {
  Command command = Command::kPrint;
  std::string text;  // For kPrint.

  std::string socket = "/run/covol/admin.sock";
  std::string server;  // host:port. If set, it is called with `credentials_file`.
  std::string credentials_file;
  bool json = false;

  std::string operand;  // The name, token, LUN or key after the verb.
  std::string key;      // Of a volume's setting.
  std::string value;    // The last word.
  std::string path;     // VOLUME/PATH, which may be any bytes.
  std::string lun;
  std::string node;
  std::string output_file;
  std::string config_file;  // If set, no daemon is called.
  std::optional<Duration> expires;
  std::uint32_t limit = 0;  // Zero leaves it to the daemon.
  bool force = false;
  bool dry_run = false;
  bool read_only = false;
  bool incoming = false;
};

// `words` are without the program's name. An error is wrong usage.
Result<Invocation> parse_command_line(std::vector<std::string> words);

}  // namespace covol::cli
