//===- qgemm-opt.cpp - Runs passes on IR ----------------------------------===//

#include "EntryPoints.h"

int main(int argc, char **argv) { return qgemmOptMain(argc, argv); }
