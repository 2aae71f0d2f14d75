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

Result<ChosenConfig> choose_config(const std::string& path, Estate* estate) {
  const Result<std::string> text = read_config_text(path);
  const Result<Config> config = text.ok() ? parse_config(path, *text) : text.error();
  if (config.ok()) {
    if (estate != nullptr) estate->leave(kConfigParcel, std::as_bytes(std::span(*text)), {});
    return ChosenConfig{*config, ""};
  }
  const std::optional<Parcel> last =
      estate != nullptr ? estate->look_at(kConfigParcel) : std::nullopt;
  if (!last) return config.error();
  const auto* letters = reinterpret_cast<const char*>(last->contents.data());
  const Result<Config> former = parse_config(path, {letters, last->contents.size()});
  if (!former.ok()) return config.error();
  return ChosenConfig{*former, "keeping the last configuration: " + config.error().message};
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
