qgemm_add_library(QGemmReference
  SOURCES Bound.cpp Check.cpp Drawing.cpp ElementCheck.cpp Intervals.cpp
    LiveRows.cpp Operands.cpp Quantized.cpp Quantizer.cpp RandomOperands.cpp
    Reference.cpp Routing.cpp Sample.cpp StrayBytes.cpp
  LINK QGemmCompiler)

# Only these read IR.
qgemm_add_library(QGemmInterpreter MLIR
  SOURCES Interpreter.cpp ScalarRules.cpp
  LINK QGemmReference)
target_link_libraries(QGemmReference PUBLIC QGemmInterpreter)
