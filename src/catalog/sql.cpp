#include "catalog/sql.h"

#include <sqlite3.h>

namespace covol {
namespace {

void check(sqlite3* handle, int code) {
  if (code == SQLITE_OK) return;
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_CONSTRAINT;
  throw SqlError(damaged ? Errc::kCorrupt : Errc::kIo,
                 std::string("SQLite: ") + sqlite3_errmsg(handle));
}

}  // namespace

void Rows::Reset::operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }

bool Rows::step() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) check(sqlite3_db_handle(statement_.get()), code);
  return code == SQLITE_ROW;
}

std::int64_t Rows::integer(int index) const {
  return sqlite3_column_int64(statement_.get(), index);
}

ByteView Rows::blob(int index) const {
  const auto* data = static_cast<const std::byte*>(sqlite3_column_blob(statement_.get(), index));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), index))};
}

void Rows::read(int index, std::string& text) const {
  const ByteView bytes = blob(index);
  text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Rows::read(int index, Bytes& bytes) const {
  const ByteView found = blob(index);
  bytes.assign(found.begin(), found.end());
}

void Rows::bind_integer(int index, std::int64_t value) {
  check(sqlite3_db_handle(statement_.get()), sqlite3_bind_int64(statement_.get(), index, value));
}

void Rows::bind_blob(int index, ByteView bytes) {
  // A null pointer would bind NULL.
  const void* data = bytes.empty() ? static_cast<const void*>("") : bytes.data();
  check(sqlite3_db_handle(statement_.get()),
        sqlite3_bind_blob64(statement_.get(), index, data, bytes.size(), SQLITE_TRANSIENT));
}

std::uint64_t memory_of_all_databases() { return sqlite3_memory_used(); }

void Database::Close::operator()(sqlite3* handle) const { sqlite3_close(handle); }

Database::Database(const char* file, const char* vfs) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(file, &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs);
  handle_.reset(opened);
  check(opened, code);
  // Closing must not write: it also happens after the right to write is gone.
  check(opened, sqlite3_db_config(opened, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
}

sqlite3_stmt* Database::prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    check(handle(),
          sqlite3_prepare_v3(handle(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  }
  INVARIANT(sqlite3_stmt_busy(statement) == 0);
  return statement;
}

void Database::run_script(const std::string& sql) {
  check(handle(), sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::rows_changed() const { return sqlite3_total_changes64(handle()); }

}  // namespace covol
