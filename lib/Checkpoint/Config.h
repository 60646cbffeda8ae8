//===- Config.h - How a checkpoint says it is quantised ---------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_CONFIG_H
#define QGEMM_LIB_CHECKPOINT_CONFIG_H

#include "Settings.h"

#include "llvm/ADT/StringMap.h"

namespace qgemm {

class Config {
public:
  /// Reads config.json, and the files in which older tools keep the same keys.
  static llvm::Expected<Config> read(llvm::StringRef folder);

  Settings getModel() const { return Settings(&model); }
  /// Empty if the model is not quantised.
  Settings getQuantization() const { return Settings(&quantization); }
  /// The keys of `settings` in the order in which they were written.
  std::vector<llvm::StringRef> getKeysInOrder(Settings settings) const;
  llvm::ArrayRef<std::string> getPaths() const { return paths; }

private:
  llvm::Expected<llvm::json::Object> readObject(llvm::StringRef path);
  /// `method` is the file's, unless it names another.
  llvm::Error addSideFile(llvm::StringRef path, llvm::StringRef method);

  llvm::json::Object model;
  llvm::json::Object quantization;
  /// Where each key first appears.
  llvm::StringMap<size_t> keyPlaces;
  std::vector<std::string> paths;
};

/// Refuses a key of a quantisation config, at any depth, that is set and that
/// is neither read nor known to be harmless.
llvm::Error checkKeysAreKnown(Settings settings);

/// Reads a JSON file as editors and Python write them: with a byte-order mark,
/// or with NaN and Infinity, which become null. `visitKey` sees keys in order.
llvm::Expected<llvm::json::Object>
readJsonFile(llvm::StringRef path,
             llvm::function_ref<void(llvm::StringRef)> visitKey = nullptr);

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_CONFIG_H
