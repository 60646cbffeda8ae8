//===- Settings.cpp - One object of a config ------------------------------===//

#include "Settings.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

static const json::Value *findIn(const json::Object *object, StringRef key) {
  if (!object)
    return nullptr;
  auto entry = object->find(key);
  if (entry == object->end())
    entry = find_if(*object, [&](const auto &other) {
      return key.equals_insensitive(other.first);
    });
  return entry == object->end() || entry->second.getAsNull() ? nullptr
                                                             : &entry->second;
}

const json::Value *Settings::find(StringRef key) const {
  const json::Value *value = findIn(object, key);
  return value ? value : findIn(defaults, key);
}

bool Settings::isSet(StringRef key) const {
  return !is_contained({"", "false", "[]", "{}"}, getWord(key));
}

std::vector<StringRef> Settings::getKeys() const {
  std::vector<StringRef> keys;
  if (object)
    append_range(keys, make_first_range(*object));
  sort(keys);
  return keys;
}

std::string Settings::getWord(StringRef key, StringRef fallback) const {
  const json::Value *value = find(key);
  if (!value)
    return fallback.str();
  if (std::optional<StringRef> text = value->getAsString())
    return text->trim().lower();
  return StringRef(formatv("{0}", *value).str()).lower();
}

Error Settings::refuseValue(StringRef key, const Twine &need) const {
  if (!find(key))
    return makeInputError("the config has no {0}", quote(key));
  return makeInputError("the config's {0} = {1} is not supported: it must be "
                        "{2}",
                        quote(key), quote(getWord(key)), need.str());
}

Expected<std::string> Settings::choose(StringRef key,
                                       ArrayRef<StringRef> supported,
                                       StringRef fallback) const {
  std::string word = getWord(key, fallback);
  if (!is_contained(supported, word))
    return refuseValue(key, join(supported, " or "));
  return word;
}

Expected<bool> Settings::getFlag(StringRef key, bool fallback) const {
  Expected<std::string> word =
      choose(key, {"true", "false"}, toStringRef(fallback));
  if (!word)
    return word.takeError();
  return *word == "true";
}

Expected<int> Settings::getBits(StringRef key) const {
  int bits = 0;
  if (!to_integer(getWord(key), bits, 10) || bits < 1)
    return refuseValue(key, "from 2 to 8");
  if (bits < 2 || bits > 8)
    return makeInputError("{0}-bit codes are not supported: the config's {1} "
                          "must be from 2 to 8",
                          bits, quote(key));
  return bits;
}

/// Zero unless `text` is a size.
static int64_t parseSize(StringRef text) {
  int64_t size = 0;
  return to_integer(text.trim(" \""), size, 10) && size > 0 && size <= maxExtent
             ? size
             : 0;
}

Expected<Blocking> Settings::getGroups(StringRef key) const {
  std::string word = getWord(key);
  if (word == "-1")
    return perRow;
  if (int64_t size = parseSize(word))
    return perGroup(size);
  return refuseValue(key, "-1, or from 1 to " + Twine(maxExtent));
}

Expected<Blocking> Settings::getBlocks(StringRef key) const {
  std::string word = getWord(key);
  auto [rows, columns] =
      StringRef(word).trim("[]").split(word.starts_with('[') ? ',' : 'x');
  Blocking blocks{{parseSize(rows)}, {parseSize(columns)}};
  if (blocks.rows.size == 0 || blocks.columns.size == 0)
    return refuseValue(key, "two sizes");
  return blocks;
}

Expected<Settings> Settings::getSection(StringRef key) const {
  const json::Value *value = find(key);
  if (value && !value->getAsObject())
    return refuseValue(key, "an object");
  return Settings(value ? value->getAsObject() : nullptr);
}

Expected<std::vector<StringRef>> Settings::getTexts(StringRef key) const {
  const json::Value *value = find(key);
  std::vector<StringRef> texts;
  if (!value)
    return texts;
  const json::Array *list = value->getAsArray();
  for (const json::Value &item :
       list ? ArrayRef(list->data(), list->size()) : ArrayRef(*value)) {
    std::optional<StringRef> text = item.getAsString();
    if (!text)
      return refuseValue(key, "a list of names");
    texts.push_back(*text);
  }
  return texts;
}

std::optional<Settings> Settings::findNamed(StringRef name) const {
  const json::Object *own = object ? object->getObject(name) : nullptr;
  return own ? std::optional(Settings(own)) : std::nullopt;
}
