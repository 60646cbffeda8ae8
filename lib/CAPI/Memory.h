//===- Memory.h - Where a caller's operands lie -----------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_MEMORY_H
#define QGEMM_LIB_CAPI_MEMORY_H

#include "qgemm/Runtime/Launch.h"

namespace qgemm::capi {

/// The host's memory or one card's, which several operands must share.
class Memory {
public:
  /// `stream` is where the operands will be used.
  explicit Memory(void *stream = nullptr) : stream(stream) {}

  /// Refuses an address that lies elsewhere than those before it. Null lies
  /// nowhere.
  Status add(Operand operand, uint64_t address);
  /// Likewise all of a launch's, with the workspace as its scratch space.
  Status add(const LaunchArguments &arguments);
  /// Clears bytes of an operand that was added, in the order of the stream.
  Status zero(uint64_t address, size_t bytes) const;

  bool isEmpty() const { return !first; }
  /// Its ordinal; nothing for the host.
  std::optional<int> getCard() const { return card; }
  /// Says where the operands are, "but" then `need`. It is not empty.
  Failure refuse(const std::string &need) const;

private:
  void *stream;
  std::optional<Operand> first;
  std::optional<int> card;
};

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_MEMORY_H
