#include "daemon/succession.h"

#include "base/log.h"
#include "platform/subprocess.h"

#ifdef COVOL_HANDOVER
#include "handover/parcels.h"
#endif

namespace covol {

#ifdef COVOL_HANDOVER

std::unique_ptr<Estate> open_service_estate() {
  std::unique_ptr<handover::Custodian> store = handover::find_service_store();
  return store ? handover::make_estate(std::move(store)) : nullptr;
}

std::unique_ptr<Estate> open_own_estate(const Config& config) {
  Result<std::unique_ptr<handover::Custodian>> keeper =
      handover::find_keeper(config.admin.socket + ".keeper");
  if (keeper.ok()) return handover::make_estate(std::move(*keeper));
  log::warning("open files will not outlive this covold: {}", keeper.error().message);
  return nullptr;
}

#else

std::unique_ptr<Estate> open_service_estate() { return nullptr; }
std::unique_ptr<Estate> open_own_estate(const Config&) { return nullptr; }

#endif

void keep_config_text(Estate& estate, const std::string& text) {
  estate.leave(kConfigParcel, std::as_bytes(std::span(text)), {});
}

std::optional<std::string> last_config_text(Estate& estate) {
  const std::optional<Parcel> last = estate.look_at(kConfigParcel);
  if (!last) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(last->contents.data()), last->contents.size());
}

Status check_successor(const std::string& config_path) {
  std::error_code unknown;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", unknown);
  constexpr std::string_view kReplaced = " (deleted)";
  if (program.ends_with(kReplaced)) program.resize(program.size() - kReplaced.size());
  const ProgramCall call{{program, "--config", config_path, "--check-config", "--takes-over",
                          std::to_string(kHandOverVersion)}};
  const Status checked = run_program(call);
  if (checked.ok()) return {};
  return Error{Errc::kRefused,
               fmt::format("'{} --check-config' {}", program, checked.error().message)};
}

}  // namespace covol
