//===- EntryPoints.h - What libqgemm-tools exports --------------*- C++ -*-===//
//
// Each tool is a `main` that calls one of these, so that all tools share one
// copy of LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TOOLS_ENTRYPOINTS_H
#define QGEMM_TOOLS_ENTRYPOINTS_H

extern "C" {
int qgemmOptMain(int argc, char **argv);
int qgemmCompileMain(int argc, char **argv);
int qgemmRunMain(int argc, char **argv);
int qgemmBenchMain(int argc, char **argv);
}

#endif // QGEMM_TOOLS_ENTRYPOINTS_H
