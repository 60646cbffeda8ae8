//===- GpuLibrary.cpp - Code that the driver has taken --------------------===//

#include "qgemm/Runtime/GpuLibrary.h"

#include "qgemm/Base/Architecture.h"

#include <bit>

using namespace qgemm;
using cuda::getDriver;

/// A driver runs the cubins of its own major release and of older ones. CUDA 13
/// raised the ABI version in their ELF header to 8.
static int getCubinRelease(std::string_view cubin) {
  constexpr size_t abiVersion = 8;
  return cubin.size() > abiVersion && cubin.starts_with("\177ELF") &&
                 cubin[abiVersion] >= 8
             ? 130
             : 0;
}

/// PTX 8.4 came with CUDA 12.4, and so on.
static int getPtxRelease(std::string_view ptx) {
  constexpr std::string_view directive = ".version ";
  size_t start = ptx.find(directive);
  if (start == std::string_view::npos)
    return 0;
  ptx.remove_prefix(start + directive.size());
  return ptx.size() < 3 ? 0 : (ptx[0] - '0' + 4) * 10 + (ptx[2] - '0');
}

static Failure refuseDriver(const char *code, int needed, int release) {
  auto spell = [](int number) {
    return std::to_string(number / 10) + "." + std::to_string(number % 10);
  };
  return refuse(std::string("a kernel's ") + code +
                " needs an NVIDIA driver for CUDA " + spell(needed) +
                ", but this one is for CUDA " + spell(release));
}

Result<std::unique_ptr<GpuLibrary>> GpuLibrary::load(Gpu &gpu,
                                                     const KernelImage &image) {
  const GpuProperties &card = gpu.getProperties();
  auto attempt = [&](const char *kind, const std::string &code,
                     int release) -> Result<std::unique_ptr<GpuLibrary>> {
    if (release > card.driverRelease)
      return refuseDriver(kind, release, card.driverRelease);
    return loadCode(gpu, code, image.info.name);
  };
  if (image.ptx.empty() ||
      (!image.cubin.empty() && runsCubin(image.capability, card.capability))) {
    auto library = attempt("cubin", image.cubin, getCubinRelease(image.cubin));
    if (!library.failed() || image.ptx.empty())
      return library;
  }
  return attempt("PTX", image.ptx, getPtxRelease(image.ptx));
}

Result<std::unique_ptr<GpuLibrary>>
GpuLibrary::loadCode(Gpu &gpu, const std::string &code,
                     const std::string &name) {
  constexpr int infoLog = 3;
  constexpr int infoLogSize = 4;
  constexpr int errorLog = 5;
  constexpr int errorLogSize = 6;
  constexpr int verbose = 12;
  std::unique_ptr<GpuLibrary> made(new GpuLibrary);
  made->options = {infoLog, infoLogSize, errorLog, errorLogSize, verbose};
  made->values = {made->notes.data(), std::bit_cast<void *>(longestLog),
                  made->errors.data(), std::bit_cast<void *>(longestLog),
                  std::bit_cast<void *>(size_t{1})};
  auto explain = [&](Failure failure) {
    if (made->errors.front() != 0)
      failure.message += std::string("\n") + made->errors.data();
    return failure;
  };
  cuda::Handle handle = nullptr;
  if (Status status = getDriver().loadLibrary(
          &handle, code.c_str(), made->options.data(), made->values.data(),
          made->options.size(), nullptr, nullptr, 0);
      status.failed())
    return explain(status.getFailure());
  made->library = gpu.own(handle, getDriver().unloadLibrary);
  // The driver keeps quiet about bad code until a function is asked for.
  if (Result<cuda::Handle> found = made->getFunction(name); found.failed())
    return explain(found.getFailure());
  return made;
}

Result<cuda::Handle> GpuLibrary::getFunction(const std::string &name) const {
  cuda::Handle kernel = nullptr;
  if (Status status =
          getDriver().getKernel(&kernel, library.get(), name.c_str());
      status.failed())
    return status.getFailure();
  cuda::Handle function = nullptr;
  if (Status status = getDriver().getFunction(&function, kernel);
      status.failed())
    return status.getFailure();
  return function;
}
