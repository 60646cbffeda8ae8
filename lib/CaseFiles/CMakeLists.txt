qgemm_add_library(QGemmCaseFiles
  SOURCES CaseFile.cpp CaseReader.cpp EightBitCases.cpp LayerOperands.cpp
    QServeCases.cpp QuantizerCases.cpp WeightOnlyCases.cpp
  LINK QGemmCheckpoint QGemmReference)
