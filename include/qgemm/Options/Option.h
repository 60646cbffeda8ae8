//===- Option.h - Named settings, parsed from text --------------*- C++ -*-===//
//
// The tools make these into flags, and the C API reads them from strings.
// Unlike LLVM's flags they are not global, and they print nothing.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_OPTIONS_OPTION_H
#define QGEMM_OPTIONS_OPTION_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <vector>

namespace qgemm {

class Option;

/// Options add themselves to a list when they are made.
class OptionList {
public:
  /// Takes "name=value", or the name of a switch.
  llvm::Error set(llvm::StringRef text);
  llvm::ArrayRef<Option *> getOptions() const { return options; }

private:
  friend class Option;
  std::vector<Option *> options;
};

class Option {
public:
  struct Word {
    llvm::StringRef name;
    llvm::StringRef help;
  };

  Option(const Option &) = delete;
  Option &operator=(const Option &) = delete;
  virtual ~Option() = default;

  /// The error does not name the option.
  llvm::Error set(llvm::StringRef text) {
    given = true;
    return parse(text);
  }
  bool isGiven() const { return given; }
  bool isSwitch() const { return placeholder.empty(); }
  /// As a flag, with its dashes.
  std::string spell() const { return "--" + name.str(); }
  /// The values that it takes, if they are few.
  llvm::ArrayRef<Word> getWords() const { return words; }

  const llvm::StringRef name;
  /// Stands for the value in `help`.
  const llvm::StringRef placeholder;
  const llvm::StringRef help;

protected:
  Option(OptionList &list, llvm::StringRef name, llvm::StringRef placeholder,
         llvm::StringRef help);
  llvm::Expected<size_t> findWord(llvm::StringRef text) const;

  std::vector<Word> words;

private:
  virtual llvm::Error parse(llvm::StringRef text) = 0;

  bool given = false;
};

/// Until it is given, the value is `T()`.
template <typename T>
class ValueOption : public Option {
public:
  operator const T &() const { return value; }
  const T &getValue() const { return value; }
  std::optional<T> getIfGiven() const {
    return isGiven() ? std::optional(value) : std::nullopt;
  }

protected:
  using Option::Option;

  T value{};
};

class Switch : public ValueOption<bool> {
public:
  Switch(OptionList &list, llvm::StringRef name, llvm::StringRef help)
      : ValueOption(list, name, "", help) {}

private:
  llvm::Error parse(llvm::StringRef text) override;
};

/// A decimal number.
class NumberOption : public ValueOption<int64_t> {
public:
  NumberOption(OptionList &list, llvm::StringRef name,
               llvm::StringRef placeholder, llvm::StringRef help)
      : ValueOption(list, name, placeholder, help) {}

private:
  llvm::Error parse(llvm::StringRef text) override;
};

class TextOption : public ValueOption<std::string> {
public:
  TextOption(OptionList &list, llvm::StringRef name,
             llvm::StringRef placeholder, llvm::StringRef help = "")
      : ValueOption(list, name, placeholder, help) {}

private:
  llvm::Error parse(llvm::StringRef text) override;
};

template <typename T>
class ChoiceOption : public ValueOption<T> {
public:
  struct Choice {
    T value;
    llvm::StringRef name;
    llvm::StringRef help;
  };

  ChoiceOption(OptionList &list, llvm::StringRef name, llvm::StringRef help,
               llvm::ArrayRef<Choice> choices)
      : ValueOption<T>(list, name, "value", help) {
    for (const Choice &choice : choices) {
      values.push_back(choice.value);
      this->words.push_back({choice.name, choice.help});
    }
  }

private:
  llvm::Error parse(llvm::StringRef text) override {
    llvm::Expected<size_t> index = this->findWord(text);
    if (index)
      this->value = values[*index];
    return index.takeError();
  }

  std::vector<T> values;
};

/// The first of `options` that was given, or null.
const Option *findGivenOption(llvm::ArrayRef<const Option *> options);

/// Something that a problem may have.
struct Need {
  bool isMet;
  llvm::StringRef what;
};

struct Rule {
  const Option &option;
  Need need;
  /// The rule is for these values of the option only, or else for all.
  llvm::StringRef values = "";
  bool applies = true;
};

/// Refuses the first given option whose need is not met. `scheme` is empty if
/// the problem came from none.
llvm::Error checkRules(llvm::StringRef scheme,
                       std::initializer_list<Rule> rules);

} // namespace qgemm

#endif // QGEMM_OPTIONS_OPTION_H
