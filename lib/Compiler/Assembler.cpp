//===- Assembler.cpp - From PTX to a cubin --------------------------------===//

#include "qgemm/Compiler/Assembler.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Signals.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/Signals.h"

using namespace llvm;
using namespace qgemm;

std::optional<std::string> qgemm::findPtxas() {
  if (ErrorOr<std::string> path = sys::findProgramByName("ptxas"))
    return *path;
  std::string path =
      sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") +
      "/bin/ptxas";
  if (sys::fs::can_execute(path))
    return path;
  return std::nullopt;
}

namespace {
/// A temporary file that is removed with its owner, or on a signal.
class ScratchFile {
public:
  ScratchFile() = default;
  ScratchFile(const ScratchFile &) = delete;
  ScratchFile &operator=(const ScratchFile &) = delete;
  ~ScratchFile() {
    if (!path.empty() && !sys::fs::remove(path))
      sys::DontRemoveFileOnSignal(path);
  }

  Error create(StringRef extension) {
    if (std::error_code code =
            sys::fs::createTemporaryFile("qgemm", extension, path))
      return makeRunFailure("cannot make a temporary file for ptxas: {0}",
                            code.message());
    removeOnSignal(path);
    return Error::success();
  }

  Expected<std::string> read() const {
    Expected<std::unique_ptr<MemoryBuffer>> file = readFile(path);
    if (!file)
      return makeRunFailure("{0}", toString(file.takeError()));
    return (*file)->getBuffer().str();
  }

  SmallString<128> path;
};
} // namespace

Expected<Assembly> qgemm::assemble(StringRef ptx, StringRef target) {
  std::optional<std::string> ptxas = findPtxas();
  if (!ptxas)
    return makeRunFailure("making a cubin needs ptxas, which is neither on "
                          "PATH nor under CUDA_HOME");
  if (target.empty())
    target =
        ptx.split("\n.target").second.ltrim().take_while([](char character) {
          return isAlnum(character) || character == '_';
        });

  ScratchFile input;
  ScratchFile cubin;
  ScratchFile log;
  for (auto [file, extension] :
       {std::pair{&input, "ptx"}, {&cubin, "cubin"}, {&log, "log"}})
    if (Error error = file->create(extension))
      return error;
  if (Error error = writeFile(input.path, ptx))
    return makeRunFailure("{0}", toString(std::move(error)));

  std::string reason;
  int status = sys::ExecuteAndWait(
      *ptxas,
      {*ptxas, "--verbose", "--gpu-name", target, "-o", cubin.path, input.path},
      /*Env=*/std::nullopt, {StringRef(), log.path.str(), log.path.str()},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &reason);

  Assembly assembly;
  if (Error error = log.read().moveInto(assembly.log))
    return error;
  if (status != 0)
    return makeRunFailure("{0} failed: {1}", *ptxas,
                          StringRef(assembly.log + reason).rtrim());
  if (Error error = cubin.read().moveInto(assembly.cubin))
    return error;
  if (!StringRef(assembly.cubin).starts_with("\177ELF"))
    return makeRunFailure("{0} wrote no cubin", *ptxas);
  return assembly;
}

std::string qgemm::findSlowdowns(StringRef log) {
  Regex slow("[1-9][0-9]* bytes spill|\\(C75[0-9][0-9]\\)");
  SmallVector<StringRef> lines;
  for (StringRef line : split(log, '\n'))
    if (slow.match(line))
      lines.push_back(line.trim());
  return join(lines, "; ");
}
