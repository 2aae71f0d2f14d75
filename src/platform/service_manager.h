// Talking to systemd. In a build without it, or a process that it has not started, nobody listens.
#pragma once

#include <map>
#include <string>

#include "platform/files.h"

namespace covol {

// `assignments` are lines such as "READY=1".
void notify_service_manager(const std::string& assignments);

// The same, with a descriptor.
Status pass_to_service_manager(const std::string& assignments, int file);
// Those that it has started this process with, by name. Only the first call gives them.
std::map<std::string, UniqueFd> take_passed_descriptors();
bool has_service_manager();

bool standard_error_is_journal();

}  // namespace covol
