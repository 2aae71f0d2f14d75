// How one covold finds what the last has left, and makes sure of the next.
#pragma once

#include <memory>
#include <string>

#include "daemon/config.h"
#include "runtime/estate.h"

namespace covol {

// Of a process that has left its clients to a successor. The unit restarts the daemon then.
inline constexpr int kExitForRestart = 75;

// In systemd's descriptor store. Null unless systemd has started this process.
std::unique_ptr<Estate> open_service_estate();
// With a keeper process. Null, with a warning, if there is none to be had. Call it before any
// thread is started, and once the state folder and the admin socket's path are this process's.
std::unique_ptr<Estate> open_own_estate(const Config& config);

inline constexpr const char* kConfigParcel = "configuration";

// systemd ends a daemon before it starts the next, so a mistake in the file would cut the guests
// off. The text with which the last daemon had started then takes its place.
void keep_config_text(Estate& estate, const std::string& text);
std::optional<std::string> last_config_text(Estate& estate);

// Asks the program that is now at this one's path whether it could take over.
Status check_successor(const std::string& config_path);

}  // namespace covol
