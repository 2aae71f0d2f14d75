// Values that the catalog stores without looking into them: the outcomes of requests, and the
// cluster's records.
#pragma once

#include "catalog/transaction.h"

namespace covol::outcomes {

// The response to a change that has been made, so that making it again can be avoided.
std::optional<Bytes> find(Transaction& txn, Incarnation sender, std::uint64_t request);
// Also drops the sender's outcomes from before `oldest_pending`. A restarted node may store one
// again.
void store(Transaction& txn, Incarnation sender, std::uint64_t request, const Bytes& response,
           std::uint64_t oldest_pending);
std::vector<Incarnation> senders(Transaction& txn);
void forget(Transaction& txn, Incarnation sender);

}  // namespace covol::outcomes

namespace covol::records {

StoredRecord read(Transaction& txn, const std::string& key);
Status write(Transaction& txn, const std::string& key, std::uint64_t expected_version,
             const Bytes& value);
void erase(Transaction& txn, const std::string& key);

}  // namespace covol::records
