//===- qgemm-bench.cpp - Times a suite of products ------------------------===//

#include "EntryPoints.h"

int main(int argc, char **argv) { return qgemmBenchMain(argc, argv); }
