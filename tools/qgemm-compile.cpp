//===- qgemm-compile.cpp - Compiles a product -----------------------------===//

#include "EntryPoints.h"

int main(int argc, char **argv) { return qgemmCompileMain(argc, argv); }
