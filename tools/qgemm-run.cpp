//===- qgemm-run.cpp - Runs and checks a product --------------------------===//

#include "EntryPoints.h"

int main(int argc, char **argv) { return qgemmRunMain(argc, argv); }
