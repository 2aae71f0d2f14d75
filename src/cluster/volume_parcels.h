// Where a volume's parcels are in the Estate.
#pragma once

#include <map>
#include <string>

#include "base/types.h"
#include "runtime/estate.h"

namespace covol {

// Of all its parcels; of those of its mount and exports; of those of its exports.
std::string parcel_prefix_of(const Uuid& volume);
std::string front_end_prefix_of(const Uuid& volume);
std::string export_prefix_of(const Uuid& volume);

// `served_as` is its name, or empty if it only stores the registry.
std::unique_ptr<LastingLog> keep_journal(Estate& estate, const Uuid& volume,
                                         const std::string& served_as);
// The volumes that have a journal, each with what it was served as.
std::map<Uuid, std::string> journalled_volumes(Estate& estate);

}  // namespace covol
