// A thin layer over SQLite, for the catalog's own use. Values are always bound, never spliced in.
// Any failure throws SqlError, which Catalog catches; none is thrown through SQLite itself.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "base/result.h"
#include "base/types.h"

struct sqlite3;
struct sqlite3_stmt;

namespace covol {

class SqlError : public std::runtime_error {
 public:
  SqlError(Errc code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Error error() const { return {code_, what()}; }

 private:
  Errc code_;
};

// The rows of one statement. That statement cannot be used again until this is destroyed.
class Rows {
 public:
  explicit Rows(sqlite3_stmt* statement) : statement_(statement) {}

  // Moves to the next row and reads its columns, in order. False at the end.
  template <typename... Columns>
  bool next(Columns&... columns) {
    if (!step()) return false;
    [[maybe_unused]] int index = 0;
    (read(index++, columns), ...);
    return true;
  }

 private:
  friend class Database;
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };

  bool step();
  [[nodiscard]] std::int64_t integer(int index) const;
  [[nodiscard]] ByteView blob(int index) const;
  void bind_integer(int index, std::int64_t value);

  template <typename T>
  void read(int index, T& value) const {
    value = static_cast<T>(integer(index));
  }
  void read(int index, std::string& text) const;
  void read(int index, Bytes& bytes) const;

  template <typename T>
  void bind(int index, const T& value) {
    bind_integer(index, static_cast<std::int64_t>(value));
  }
  // Names are arbitrary bytes, so strings are stored as blobs.
  void bind(int index, const std::string& text) {
    bind_blob(index, std::as_bytes(std::span(text)));
  }
  void bind(int index, const Bytes& bytes) { bind_blob(index, bytes); }
  void bind_blob(int index, ByteView bytes);

  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

// In bytes, and mostly their caches.
std::uint64_t memory_of_all_databases();

class Database {
 public:
  // `vfs` may be null, for SQLite's default.
  Database(const char* file, const char* vfs);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // `sql` must be a literal: statements are prepared once and found again by its address.
  template <typename... Values>
  Rows query(const char* sql, const Values&... values) {
    Rows rows(prepare(sql));
    [[maybe_unused]] int index = 0;
    (rows.bind(++index, values), ...);
    return rows;
  }
  template <typename... Values>
  void execute(const char* sql, const Values&... values) {
    query(sql, values...).next();
  }
  // The first column of the first row, or zero.
  template <typename... Values>
  std::uint64_t number(const char* sql, const Values&... values) {
    std::uint64_t value = 0;
    query(sql, values...).next(value);
    return value;
  }
  // Several statements, with no values.
  void run_script(const std::string& sql);

  // Counts every row ever inserted, updated or deleted, also those rolled back.
  [[nodiscard]] std::int64_t rows_changed() const;
  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
  };
  sqlite3_stmt* prepare(const char* sql);

  std::unique_ptr<sqlite3, Close> handle_;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace covol
