//===- Option.cpp - Named settings, parsed from text ----------------------===//

#include "qgemm/Options/Option.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

Error OptionList::set(StringRef text) {
  auto [name, value] = text.split('=');
  name.consume_front("--");
  auto found =
      find_if(options, [&](Option *option) { return option->name == name; });
  if (found == options.end())
    return makeInputError(
        "there is no option {0}; these are: {1}", quote(name),
        join(map_range(options, [](Option *option) { return option->name; }),
             ", "));
  if (Error error = (*found)->set(value))
    return makeInputError("option '{0}': {1}", name,
                          toString(std::move(error)));
  return Error::success();
}

Option::Option(OptionList &list, StringRef name, StringRef placeholder,
               StringRef help)
    : name(name), placeholder(placeholder), help(help) {
  list.options.push_back(this);
}

Expected<size_t> Option::findWord(StringRef text) const {
  auto names = map_range(words, [](Word word) { return word.name; });
  if (auto found = find(names, text); found != names.end())
    return std::distance(names.begin(), found);
  return makeInputError("{0} is not one of {1}", quote(text),
                        join(names, ", "));
}

Error Switch::parse(StringRef text) {
  value = text.empty() || text == "1" || text.equals_insensitive("true");
  if (!value && text != "0" && !text.equals_insensitive("false"))
    return makeInputError("{0} is neither true nor false", quote(text));
  return Error::success();
}

Error NumberOption::parse(StringRef text) {
  if (text.getAsInteger(10, value))
    return makeInputError("{0} is not a whole number in range", quote(text));
  return Error::success();
}

Error TextOption::parse(StringRef text) {
  if (text.empty())
    return makeInputError("it needs a value");
  value = text;
  return Error::success();
}

const Option *qgemm::findGivenOption(ArrayRef<const Option *> options) {
  for (const Option *option : options)
    if (option && option->isGiven())
      return option;
  return nullptr;
}

Error qgemm::checkRules(StringRef scheme, std::initializer_list<Rule> rules) {
  for (const auto &[option, need, values, applies] : rules)
    if (option.isGiven() && applies && !need.isMet)
      return makeInputError("{0}{1} needs {2}, which {3} does not have",
                            option.spell(), values, need.what,
                            scheme.empty() ? "the problem"
                                           : "scheme '" + scheme.str() + "'");
  return Error::success();
}
