//===- GpuImage.cpp - A compiled kernel, ready to load --------------------===//

#include "qgemm/Compiler/GpuImage.h"

#include "qgemm/Compiler/Assembler.h"

using namespace llvm;
using namespace qgemm;

Expected<GpuImage> GpuImage::build(const Compilation &compilation) {
  Expected<std::string> ptx = compilation.emitPtx();
  if (!ptx)
    return ptx.takeError();
  const Architecture &architecture = compilation.getArchitecture();
  GpuImage image{
      {.info = compilation.getKernelInfo(), .ptx = *ptx}, {}, &architecture};
  int capability = compilation.getCard().capability;
  bool isNewer = !architecture.assemblesFor(capability);
  Expected<Assembly> assembly =
      assemble(*ptx, isNewer ? "sm_" + std::to_string(capability) : "");
  if (!assembly) {
    image.log = toString(assembly.takeError());
    return image;
  }
  image.cubin = std::move(assembly->cubin);
  image.capability = isNewer ? capability : architecture.typicalCard.capability;
  image.log = std::move(assembly->log);
  return image;
}
