//===- Settings.h - One object of a config ----------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_SETTINGS_H
#define QGEMM_LIB_CHECKPOINT_SETTINGS_H

#include "qgemm/Formats/Blocking.h"

#include "llvm/Support/JSON.h"

namespace qgemm {

/// Letter case does not matter, a null is as good as absent, and a number or a
/// truth value may be in quotes.
class Settings {
public:
  /// `object` may be null, and is not owned.
  explicit Settings(const llvm::json::Object *object = nullptr)
      : object(object) {}

  /// These, and those of `others` for any key that is absent.
  Settings over(Settings others) const {
    Settings both = *this;
    both.defaults = others.object;
    return both;
  }

  bool empty() const { return !object || object->empty(); }
  const llvm::json::Value *find(llvm::StringRef key) const;
  /// Whether its value is neither absent, false nor empty.
  bool isSet(llvm::StringRef key) const;
  /// Sorted.
  std::vector<llvm::StringRef> getKeys() const;

  /// The value in lower case, as JSON unless it is a string.
  std::string getWord(llvm::StringRef key, llvm::StringRef fallback = "") const;
  /// The same, if it is one of `supported`.
  llvm::Expected<std::string> choose(llvm::StringRef key,
                                     llvm::ArrayRef<llvm::StringRef> supported,
                                     llvm::StringRef fallback = "") const;
  /// Refuses any value but `supported`, which is also the default.
  llvm::Error expect(llvm::StringRef key, llvm::StringRef supported) const {
    return choose(key, supported, supported).takeError();
  }

  llvm::Expected<bool> getFlag(llvm::StringRef key, bool fallback) const;
  /// The width of an integer code: 2 to 8.
  llvm::Expected<int> getBits(llvm::StringRef key) const;
  /// Groups of columns, given as their size or as -1 for a whole row.
  llvm::Expected<Blocking> getGroups(llvm::StringRef key) const;
  /// Blocks, given as [rows, columns] or as "ROWSxCOLUMNS".
  llvm::Expected<Blocking> getBlocks(llvm::StringRef key) const;
  /// Both are empty if the key is absent.
  llvm::Expected<Settings> getSection(llvm::StringRef key) const;
  llvm::Expected<std::vector<llvm::StringRef>>
  getTexts(llvm::StringRef key) const;
  /// The object under a layer's name, in which letter case does matter.
  std::optional<Settings> findNamed(llvm::StringRef name) const;

  /// What tells it from any other object of the config.
  const void *getIdentity() const { return object; }

private:
  llvm::Error refuseValue(llvm::StringRef key, const llvm::Twine &need) const;

  const llvm::json::Object *object;
  const llvm::json::Object *defaults = nullptr;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_SETTINGS_H
