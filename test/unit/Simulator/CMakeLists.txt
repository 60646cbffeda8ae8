qgemm_add_unit_test(SimulatorTests MLIR
  SOURCES
    ArithmeticTest.cpp
    ExecutionTest.cpp
    FaultTest.cpp
    ProgressTest.cpp
    Snippet.cpp
    WgmmaTest.cpp
  LINK QGemmSimulator MLIRParser)
